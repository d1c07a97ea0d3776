import { parseExact, stringifyExact } from "../../base/exact-json.ts";
import { isJsonObject, type JsonObject, type JsonSchema, parseJson, propertiesOf } from "../../base/json.ts";
import { exactArguments, lostDigits } from "../../messages/call-arguments.ts";
import type { ToolCall } from "../../messages/messages.ts";
import { toolCall } from "../reply-parts.ts";
import { variantsOf } from "../tool-schemas.ts";
import { MOST_CHARACTERS, readLooseJson } from "./loose-json.ts";

/** The names under which a call holds its arguments. */
export const ARGUMENT_KEYS = ["arguments", "parameters", "args", "params", "input", "tool_input", "action_input"];

const MOST_ENCODINGS = 3;

/** The call with the arguments that the model plainly meant. It stays `malformed` if they could be more than one thing. */
export function mendArguments(given: ToolCall, schema: JsonSchema | undefined): ToolCall {
  const json = given.malformed === undefined ? undefined : objectIn(given.malformed);
  const call = json === undefined ? given : toolCall(given.id, given.name, json);
  if (!schema || call.malformed !== undefined || lostDigits(call)) return call;
  const written = exactArguments(call);
  const meant = asDeclared(unwrapped(written, call.name, schema), [schema], schema);
  return meant === written ? call : toolCall(call.id, call.name, stringifyExact(meant as JsonObject));
}

/** The one object in a text that may be fenced, encoded again as a string, loosely written, or sent more than once. */
function objectIn(written: string): string | undefined {
  if (written.length > MOST_CHARACTERS) return undefined;
  let text = written;
  for (let round = 0; round < MOST_ENCODINGS; round++) {
    const inner = parseJson(text);
    if (typeof inner === "string") text = inner;
  }
  text = text.trim().replace(/^```(json)?/i, "");
  if (text === "" || text === "[]") return "{}";
  const objects = new Set<string>();
  let end = 0;
  for (let read = readLooseJson(text); read; read = readLooseJson(text, end)) {
    if (!read.json.startsWith("{")) return undefined;
    if (read.json !== "{ }") objects.add(read.json);
    end = read.end;
  }
  const rest = text.slice(end).replace(/<\/?[\w|:]{1,30}>|[\s`}\]]/g, "");
  return end > 0 && objects.size <= 1 && rest === "" ? ([...objects][0] ?? "{}") : undefined;
}

/** Small models put the whole call, or its `arguments` key, where only the arguments belong. */
function unwrapped(given: JsonObject, tool: string, schema: JsonSchema): JsonObject {
  const { name, ...rest } = given;
  const [key = "", ...others] = Object.keys(name === tool ? rest : given);
  if (others.length > 0 || !ARGUMENT_KEYS.includes(key)) return given;
  const declared = new Set(variantsOf(schema, schema).flatMap((variant) => Object.keys(propertiesOf(variant))));
  const inner = typeof given[key] === "string" ? decoded(given[key]) : given[key];
  if (declared.has(key) || !isJsonObject(inner)) return given;
  return Object.keys(inner).every((field) => declared.has(field)) ? inner : given;
}

/**
 * Decodes text where the schema allows no text, and allows what it decodes to. A null that stands for an optional field
 * is left out. The same value if nothing changes.
 */
function asDeclared(value: unknown, schemas: readonly unknown[], root: JsonSchema): unknown {
  // Without the set, each level of a schema that refers to itself would multiply them.
  const variants = [...new Set(schemas.flatMap((schema) => variantsOf(schema, root)))];
  if (variants.length === 0) return value;
  if (typeof value === "object" && value !== null) {
    const given = Object.entries(value);
    const entries = given.flatMap(([key, member]): [string, unknown][] => {
      const inner = variants.map((variant) => (Array.isArray(value) ? variant.items : propertiesOf(variant)[key]));
      const isOptional = member === null && !Array.isArray(value) && !variants.some((each) => requires(each, key));
      return isOptional && refusesNull(inner, root) ? [] : [[key, asDeclared(member, inner, root)]];
    });
    if (entries.length === given.length && entries.every(([key, member]) => member === Object(value)[key]))
      return value;
    return Array.isArray(value) ? entries.map(([, member]) => member) : Object.fromEntries(entries);
  }
  const types = new Set(variants.flatMap(typesAllowed));
  const fits = (candidate: unknown): boolean => types.has("any") || typesOf(candidate).some((type) => types.has(type));
  if (fits(value)) return value;
  // The digits of an integer have one spelling as text. Those of 1.10 do not.
  if (typeof value === "bigint") return types.has("string") ? String(value) : value;
  const meant = typeof value === "string" ? decoded(value) : undefined;
  return meant !== undefined && fits(meant) ? asDeclared(meant, schemas, root) : value;
}

function requires({ required }: JsonSchema, key: string): boolean {
  return Array.isArray(required) && required.includes(key);
}

function refusesNull(schemas: readonly unknown[], root: JsonSchema): boolean {
  const variants = schemas.flatMap((schema) => variantsOf(schema, root));
  const types = variants.flatMap((variant) => (variant.nullable ? ["null"] : typesAllowed(variant)));
  return types.length > 0 && !types.includes("null") && !types.includes("any");
}

function decoded(text: string): unknown {
  const list = `[${text}]`;
  const read = text.length <= MOST_CHARACTERS ? readLooseJson(list) : undefined;
  const values = read?.end === list.length ? (parseExact(read.json) as unknown[]) : [];
  return values.length === 1 && values[0] !== Number.POSITIVE_INFINITY ? values[0] : undefined;
}

function typesAllowed(schema: JsonSchema): unknown[] {
  if (schema.type !== undefined) return [schema.type].flat();
  if (Array.isArray(schema.enum)) return schema.enum.flatMap(typesOf);
  if ("const" in schema) return typesOf(schema.const);
  return ["$ref", "anyOf", "oneOf", "allOf"].some((key) => key in schema) ? [] : ["any"];
}

function typesOf(value: unknown): string[] {
  if (typeof value === "bigint" || Number.isInteger(value)) return ["integer", "number"];
  return [value === null ? "null" : Array.isArray(value) ? "array" : typeof value];
}
