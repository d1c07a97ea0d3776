import { choiceHint } from "../../base/errors.ts";
import type { Path, Report } from "../files/problem.ts";

/** The models of `model_references`, keyed `$namespace.key`. */
export type References = ReadonlyMap<string, string>;

export function toReferences(namespaces: Readonly<Record<string, Readonly<Record<string, string>>>>): References {
  return new Map(
    Object.entries(namespaces).flatMap(([namespace, models]) =>
      Object.entries(models).map(([key, model]) => [`$${namespace}.${key}`, model.trim()] as const),
    ),
  );
}

/** Follows references to a model string. One that leads nowhere warns, so that the next choice is used. */
export function resolveModel(
  model: string | undefined,
  references: References,
  report: Report,
  at: Path,
): string | undefined {
  const trail = new Set<string>();
  let current = model;
  while (current?.startsWith("$") && !trail.has(current)) {
    trail.add(current);
    current = references.get(current);
  }
  if (trail.size === 0 || (current && !current.startsWith("$"))) return current || undefined;
  const last = [...trail].at(-1) ?? "";
  // It only says "the usual model", and an unset variable has had its own warning.
  if (!current && (last === "$system.default" || last.startsWith("${"))) return undefined;
  const fault = current ? `goes round in a circle (${[...trail, current].join(" -> ")})` : "is not defined";
  const hint = references.size > 0 && !current ? choiceHint(last, [...references.keys()]) : "See model_references.";
  report.warn(at, "unknown_model_reference", `The model ${last} ${fault}, so the next choice is used.`, hint);
  return undefined;
}
