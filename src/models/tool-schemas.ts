import { unescape as decodePercents } from "node:querystring";
import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../base/errors.ts";
import { isJsonObject, type JsonObject, type JsonSchema, propertiesOf } from "../base/json.ts";
import type { ToolSpec } from "./model.ts";

const COMBINATORS = ["allOf", "anyOf", "oneOf"] as const;
const SCHEMA_MAPS = new Set(["properties", "patternProperties", "$defs", "definitions"]);
const SCHEMA_HOLDERS = new Set([
  ...COMBINATORS,
  "items",
  "prefixItems",
  "additionalProperties",
  "not",
  "if",
  "then",
  "else",
]);

/** A copy of `schema` with `change` applied to each of its direct subschemas. */
export function mapSubschemas(schema: JsonSchema, change: (subschema: JsonSchema) => JsonSchema): JsonSchema {
  const each = (value: unknown): unknown =>
    Array.isArray(value) ? value.map(each) : isJsonObject(value) ? change(value) : value;
  const inside = (key: string, value: unknown): unknown => {
    if (SCHEMA_HOLDERS.has(key)) return each(value);
    if (!SCHEMA_MAPS.has(key) || !isJsonObject(value)) return value;
    return Object.fromEntries(Object.entries(value).map(([name, member]) => [name, each(member)]));
  };
  return Object.fromEntries(Object.entries(schema).map(([key, value]) => [key, inside(key, value)]));
}

/**
 * Makes the function that adapts a list of tools to what providers accept. A provider refuses the whole list for one
 * bad schema, so a tool that cannot be adapted is left out, with a warning. Each schema is adapted once.
 */
export function toolAdapter(
  warn: (message: string) => void,
  fieldNames?: RegExp,
): (tools: readonly ToolSpec[]) => ToolSpec[] {
  const adapted = new WeakMap<JsonSchema, JsonSchema | string>();
  return (tools) =>
    tools.flatMap(({ name, description, inputSchema }) => {
      const schema = adapted.get(inputSchema) ?? adaptOrExplain(inputSchema, fieldNames);
      adapted.set(inputSchema, schema);
      if (typeof schema !== "string") return [{ name, description, inputSchema: schema }];
      warn(`The tool ${name} is left out: ${schema}.`);
      return [];
    });
}

/** A tool in OpenAI's form, which LangChain's chat models all take too. */
export function functionTool({ name, description, inputSchema }: ToolSpec): {
  type: "function";
  function: { name: string; description: string; parameters: JsonSchema };
} {
  return { type: "function", function: { name, description, parameters: inputSchema } };
}

function adaptOrExplain(schema: JsonSchema, fieldNames: RegExp | undefined): JsonSchema | string {
  try {
    const flat = flatten(schema, schema, []);
    if (!flat) return "its input is not an object";
    const illegal = Object.keys(flat.properties).find((name) => fieldNames?.test(name) === false);
    if (illegal !== undefined) return `the provider does not allow a field named "${illegal}"`;
    const { $schema, $ref, allOf, anyOf, oneOf, not, enum: _, required, ...rest } = schema;
    const root: JsonSchema = { ...rest, type: "object", properties: flat.properties };
    if (flat.required.length > 0) root.required = flat.required;
    const choices = alternativesOf(schema);
    if (choices) root.description = [schema.description, choices].filter(Boolean).join(" ");
    return repair(root, root);
  } catch (error) {
    return messageOf(error);
  }
}

interface Flat {
  readonly properties: JsonObject;
  readonly required: string[];
}

/** The fields of a root, gathered from its reference and combinators. Unset if it cannot be an object. */
function flatten(schema: JsonSchema, root: JsonSchema, trail: readonly JsonSchema[]): Flat | undefined {
  if (schema.type !== undefined && ![schema.type].flat().includes("object")) return undefined;
  if (trail.includes(schema)) throw new Error("its schema is made of itself");
  const flatAll = (list: unknown): (Flat | undefined)[] =>
    (Array.isArray(list) ? list : []).filter(isJsonObject).map((member) => flatten(member, root, [...trail, schema]));
  const own = {
    properties: propertiesOf(schema),
    required: Array.isArray(schema.required) ? schema.required : [],
  };
  const members = [
    own,
    ...flatAll(typeof schema.$ref === "string" && [follow(schema.$ref, root)]),
    ...flatAll(schema.allOf),
    ...[schema.anyOf, schema.oneOf].filter(Array.isArray).map((branches) => anyOne(flatAll(branches))),
  ];
  if (!members.every((member) => member !== undefined)) return undefined;
  return { properties: gather(members, "allOf"), required: [...new Set(members.flatMap((member) => member.required))] };
}

function anyOne(candidates: readonly (Flat | undefined)[]): Flat | undefined {
  const branches = candidates.filter((branch) => branch !== undefined);
  const required = branches[0]?.required.filter((name) => branches.every((branch) => branch.required.includes(name)));
  return required && { properties: gather(branches, "anyOf"), required };
}

function gather(members: readonly Flat[], combinator: "allOf" | "anyOf"): JsonObject {
  const variants = new Map<string, Map<string, unknown>>();
  for (const [name, schema] of members.flatMap((member) => Object.entries(member.properties))) {
    variants.set(name, (variants.get(name) ?? new Map()).set(JSON.stringify(schema), schema));
  }
  return Object.fromEntries(
    [...variants].map(([name, distinct]) => {
      const schemas = [...distinct.values()];
      return [name, schemas.length === 1 ? schemas[0] : { [combinator]: schemas }];
    }),
  );
}

/** What flattening loses, in words. */
function alternativesOf({ anyOf, oneOf }: JsonSchema): string | undefined {
  const branches = [anyOf ?? oneOf].flat().filter(isJsonObject);
  const sets = branches.map(({ required }) => (Array.isArray(required) ? required.join(" and ") : ""));
  return sets.length > 1 && sets.every(Boolean) ? `Give ${[...new Set(sets)].join(", or ")}.` : undefined;
}

function lookUp(reference: string, root: JsonSchema): unknown {
  const steps = /^#(\/|$)/.test(reference) ? decodePercents(reference).split("/").slice(1) : undefined;
  return steps?.reduce<unknown>((node, step) => Object(node)[step.replaceAll("~1", "/").replaceAll("~0", "~")], root);
}

export function follow(reference: string, root: JsonSchema): unknown {
  const found = lookUp(reference, root);
  if (found === undefined) throw new Error(`its schema refers to "${reference}", which it does not contain`);
  return found;
}

/** A schema, and all that it refers to or combines. A reference that leads nowhere adds nothing. */
export function variantsOf(schema: unknown, root: JsonSchema, found = new Set<JsonSchema>()): JsonSchema[] {
  if (!isJsonObject(schema) || found.has(schema)) return [];
  found.add(schema);
  const members = [
    typeof schema.$ref === "string" && lookUp(schema.$ref, root),
    ...COMBINATORS.map((key) => schema[key]),
  ];
  for (const member of members.flat()) variantsOf(member, root, found);
  return [...found];
}

/** What servers that compile a schema to a grammar stumble on: most patterns, and any large bound. */
const CONSTRAINTS = ["pattern", "format", "minLength", "maxLength", "minItems", "maxItems", "minimum", "maximum"];
const UNCOMPILED = ["patternProperties", "propertyNames", "not"];
const TYPING = ["type", "enum", "const", "$ref", "properties", ...COMBINATORS];
const unconstrained = new WeakMap<JsonSchema, JsonSchema>();

/** The schema with its constraints put into words. It allows all that it did. The same object if it has none. */
export function withoutConstraints(root: JsonSchema): JsonSchema {
  const loosen = (schema: JsonSchema): JsonSchema => {
    const loose = mapSubschemas(schema, loosen);
    const words = CONSTRAINTS.filter((key) => key in loose).map((key) => `${key}: ${loose[key]}`);
    if (loose.patternProperties) delete loose.additionalProperties;
    for (const key of [...CONSTRAINTS, ...UNCOMPILED]) delete loose[key];
    if (words.length > 0) loose.description = `${loose.description ?? ""} (${words.join(", ")})`.trim();
    const isUntyped = schema !== root && Object.keys(loose).length > 0 && !TYPING.some((key) => key in loose);
    return isUntyped ? { ...loose, type: ["string", "number", "boolean", "object", "array", "null"] } : loose;
  };
  const loose = unconstrained.get(root) ?? loosen(root);
  if (!unconstrained.has(root)) unconstrained.set(root, isDeepStrictEqual(loose, root) ? root : loose);
  return unconstrained.get(root) ?? root;
}

/** Providers want `items` on every array, and the 2020-12 spelling of tuples and of `required`. */
function repair(schema: JsonSchema, root: JsonSchema): JsonSchema {
  if (typeof schema.$ref === "string") follow(schema.$ref, root);
  const { additionalItems, ...repaired } = mapSubschemas(schema, (subschema) => repair(subschema, root));
  if (!Array.isArray(repaired.required)) delete repaired.required;
  if (Array.isArray(repaired.items)) return { ...repaired, prefixItems: repaired.items, items: {} };
  return [schema.type].flat().includes("array") && !("items" in repaired) ? { ...repaired, items: {} } : repaired;
}
