import { type Channel, channel } from "node:diagnostics_channel";
import { isJsonObject } from "../../base/json.ts";
import type { Path, Report } from "../files/problem.ts";
import { fold } from "../files/yaml-document.ts";
import type { Env } from "./config.ts";

const VARIABLE = /\$\{([A-Za-z_]\w*)(?::(-?)([^{}]*(?:(?<=\$)\{[^{}]*\}[^{}]*)*))?\}/g;

/** A variable that a card, the config or a flag names. It never holds the value. */
export interface VariableUse {
  readonly name: string;
  readonly isSet: boolean;
  /** The field in which it stands. Empty where it is named in some other way than `${NAME}`. */
  readonly field: string;
  readonly fallback?: string | undefined;
  /** Whether the field's text starts with it. */
  readonly isFirst?: boolean;
}

/** Tells whoever listens of each `VariableUse`, in whichever dialect it was written. */
export const VARIABLE_USES: Channel = channel("agent-serve:variable");

export function variableOf(env: Env, name: string, use: Partial<VariableUse> = {}): string | undefined {
  const isSame = (key: string): boolean => key.toUpperCase() === name.toUpperCase();
  const key = Object.hasOwn(env, name) ? name : process.platform === "win32" && Object.keys(env).find(isSame);
  const value = key ? env[key] : undefined;
  VARIABLE_USES.publish({ name, isSet: value !== undefined, field: "", ...use });
  return value;
}

/** The variable that stands in for the answer to an editor's `${input:id}`. */
export function inputVariable(id: string): string {
  return `INPUT_${id.replace(/[^A-Za-z0-9]+/g, "_").toUpperCase()}`;
}

/**
 * Fills in `${NAME}`, `${NAME:default}` and `${NAME:-default}`; the last also replaces an empty value, as in a shell.
 * An editor's `${env:NAME}` and `${input:id}` name a variable, and are no default. A default may name a variable. An
 * unset variable with no default stays as written. What is filled in is not read again.
 */
export function expandText(
  text: string,
  env: Env,
  onUnset?: (name: string, written: string) => void,
  field = "a flag",
): string {
  return text.replace(
    VARIABLE,
    (written, first: string, dash: string | undefined, rest: string | undefined, at: number) => {
      let [name, fallback] = [first, rest];
      if (first === "env" && !dash && rest) [, name = "", dash, fallback] = /^([^:]*)(?::(-?)(.*))?$/s.exec(rest) ?? [];
      if (first === "input" && !dash && rest) [name, fallback] = [inputVariable(rest), undefined];
      const value = variableOf(env, name, { field, fallback, isFirst: at === 0 });
      if (value !== undefined && !(dash && value === "")) return value;
      if (fallback !== undefined) return expandText(fallback, env, onUnset, field);
      onUnset?.(name, written);
      return written;
    },
  );
}

/** Expands every text in `value`. An `api_key` that needs an unset variable is left out, as it is no key. */
export function expandVariables(value: unknown, env: Env, report?: Report, path: Path = []): unknown {
  if (Array.isArray(value)) return value.map((item, at) => expandVariables(item, env, report, [...path, at]));
  if (isJsonObject(value)) {
    const entries = Object.entries(value);
    return Object.fromEntries(entries.map(([key, item]) => [key, expandVariables(item, env, report, [...path, key])]));
  }
  if (typeof value !== "string") return value;
  let complete = true;
  const onUnset = (name: string, written: string): void => {
    complete = false;
    if (written.startsWith("${input:")) {
      report?.error(path, "unset_variable", `${written} has no value.`, `Set ${name} in the environment or in .env.`);
    } else {
      const hint = `Set it in the environment or in .env, or write \${${name}:default}.`;
      report?.warn(path, "unset_variable", `The variable ${name} is not set.`, hint);
    }
  };
  const expanded = expandText(value, env, onUnset, String(path.findLast((key) => typeof key === "string") ?? "target"));
  return complete || fold(path.at(-1) ?? "") !== "apikey" ? expanded : undefined;
}
