import { isJsonObject, type JsonSchema } from "./json.ts";

/** The schema, and each of those that apply to the same value through a reference, a combinator or a condition. */
export function subschemasOf(schema: unknown, root: JsonSchema): JsonSchema[] {
  const found = new Set([schema].filter(isJsonObject));
  for (const { $ref, allOf, anyOf, oneOf, then, else: otherwise } of found) {
    for (const inner of [targetOf($ref, root), allOf, anyOf, oneOf, then, otherwise].flat()) {
      if (isJsonObject(inner)) found.add(inner);
    }
  }
  return [...found];
}

/** Unset for what is no reference, or one by an anchor or an id. */
export function targetOf(reference: unknown, root: JsonSchema): unknown {
  if (typeof reference !== "string" || !/^#(\/|$)/.test(reference)) return undefined;
  const steps = decodeURIComponent(reference).split("/").slice(1);
  return steps.reduce<unknown>((node, step) => Object(node)[step.replaceAll("~1", "/").replaceAll("~0", "~")], root);
}
