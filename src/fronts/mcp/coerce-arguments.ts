import { excessIn, isJsonObject, type JsonObject, type JsonSchema, propertiesOf } from "../../base/json.ts";
import { isRecursive, subschemasOf, targetOf } from "../../base/subschemas.ts";

/** Gemini CLI adds this to every tool's schema for its own scheduler, and then sends it on. */
const GEMINI_FIELD = "wait_for_previous";
const MOST_DEPTH = 16;

const COERCERS = new WeakMap<JsonSchema, (value: unknown) => unknown>();

/**
 * Arguments as clients send them, made into what the schema asks for wherever that is plain: JSON inside a string is
 * parsed, and a null or an empty string that stands for "none" is left out. A value of a type that fits is never changed.
 */
export function coerceArguments(given: JsonObject, root: JsonSchema): JsonObject {
  /** What to do with the values at one place in the arguments. It is worked out once, however many there are. */
  function coercerFor(schema: unknown, depth: number): (value: unknown) => unknown {
    const types = typesOf(schema, root);
    const parts = subschemasOf(schema, root);
    const fields = new Set(parts.flatMap((part) => Object.keys(propertiesOf(part))));
    const required = new Set(parts.flatMap((part) => part.required));
    const inner = new Map<string, { types: readonly string[]; coerce: (value: unknown) => unknown }>();
    const below = (key: string, pick: (part: JsonSchema) => unknown): NonNullable<ReturnType<typeof inner.get>> => {
      const known = inner.get(key);
      if (known) return known;
      const anyOf = parts.map(pick).filter(isJsonObject);
      const child = anyOf.length > 0 ? { anyOf } : {};
      const made = { types: typesOf(child, root), coerce: coercerFor(child, depth + 1) };
      inner.set(key, made);
      return made;
    };

    const coerceField = ([name, value]: [string, unknown]): [string, unknown][] => {
      if (!fields.has(name)) {
        if (depth === 0 && name === GEMINI_FIELD) return [];
        return [[name, below("others", (part) => !part.patternProperties && part.additionalProperties).coerce(value)]];
      }
      const field = below(`.${name}`, (part) => propertiesOf(part)[name]);
      const isNone = (value === null || value === "") && !field.types.includes(typeOf(value));
      return isNone && !required.has(name) ? [] : [[name, field.coerce(value)]];
    };

    return (sent) => {
      const parsed = typeof sent === "string" && !types.includes("string") ? parseWhole(sent) : undefined;
      const value = parsed !== undefined && types.includes(typeOf(parsed)) ? parsed : sent;
      if (depth > MOST_DEPTH || typeof value !== "object" || value === null) return value;
      if (Array.isArray(value)) return value.map(below("items", (part) => !part.prefixItems && part.items).coerce);
      return Object.fromEntries(Object.entries(value).flatMap(coerceField));
    };
  }
  // Such arguments are refused next.
  if (excessIn(given)) return given;
  const known = COERCERS.get(root);
  const coerce = known ?? coercerFor(root, 0);
  // A schema that refers to itself has as many places as callers care to make.
  if (!known && !isRecursive(root)) COERCERS.set(root, coerce);
  return coerce(given) as JsonObject;
}

/** Here `number` is one with a fraction. */
const TYPES = ["string", "number", "integer", "boolean", "object", "array", "null"];

function typeOf(value: unknown): string {
  if (value === null) return "null";
  return Array.isArray(value) ? "array" : Number.isInteger(value) ? "integer" : typeof value;
}

/** The types of value that the schema may accept. */
function typesOf(schema: unknown, root: JsonSchema, above: readonly unknown[] = []): string[] {
  if (!isJsonObject(schema) || above.includes(schema)) return TYPES;
  const of = (inner: unknown): string[] => typesOf(inner, root, [...above, schema]);
  const named = [schema.type, schema.nullable && "null"].flat();
  const limits = [
    schema.type !== undefined && (named.includes("number") ? [...named, "integer"] : named),
    Array.isArray(schema.enum) && schema.enum.map(typeOf),
    "const" in schema && [typeOf(schema.const)],
    ...[schema.anyOf, schema.oneOf].map((choices) => Array.isArray(choices) && choices.flatMap(of)),
    ...[schema.allOf, targetOf(schema.$ref, root)].flat().map(of),
  ];
  return TYPES.filter((type) => limits.every((limit) => !limit || limit.includes(type)));
}

/** Unset if it is not JSON, or has a whole number that would lose digits. */
function parseWhole(text: string): unknown {
  // Python writes its booleans with a capital.
  if (/^(true|false)$/i.test(text)) return text.toLowerCase() === "true";
  try {
    return JSON.parse(text, (_key, value: unknown) => {
      if (typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER) throw new RangeError();
      return value;
    });
  } catch {
    return undefined;
  }
}
