import { isJsonObject, type JsonSchema, propertiesOf } from "./json.ts";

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

/** Whether following its references may lead back to one of them. One by an anchor or an id is taken to. */
export function isRecursive(root: JsonSchema): boolean {
  const open = new Set<unknown>();
  const done = new Set<unknown>();
  const loops = (node: unknown): boolean => {
    if (typeof node !== "object" || node === null || done.has(node)) return false;
    if (open.has(node) || "$dynamicRef" in node || "$recursiveRef" in node) return true;
    open.add(node);
    const { $ref } = node as JsonSchema;
    if (typeof $ref === "string" && loops(targetOf($ref, root) ?? root)) return true;
    if (Object.values(node).some(loops)) return true;
    done.add(node);
    return false;
  };
  return loops(root);
}

const CLOSING = [
  "additionalProperties",
  "unevaluatedProperties",
  "patternProperties",
  "propertyNames",
  "maxProperties",
];

/** Whether it may refuse a field that it does not name. */
export function isClosed(schema: JsonSchema): boolean {
  return subschemasOf(schema, schema).some((part) => CLOSING.some((keyword) => keyword in part));
}

/** An object schema with one more optional field, which no part of it refuses. */
export function withField(schema: JsonSchema, name: string, field: JsonSchema): JsonSchema {
  const root: JsonSchema = JSON.parse(JSON.stringify(schema));
  for (const part of subschemasOf(root, root)) {
    if (part === root || CLOSING.some((keyword) => keyword in part))
      part.properties = { ...propertiesOf(part), [name]: field };
    if (typeof part.maxProperties === "number") part.maxProperties++;
    if (isJsonObject(part.propertyNames)) part.propertyNames = { anyOf: [part.propertyNames, { const: name }] };
  }
  return root;
}
