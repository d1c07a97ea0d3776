import { choiceHint, messageOf } from "../../base/errors.ts";
import { isJsonObject, type JsonSchema, propertiesOf } from "../../base/json.ts";
import { compileSchema } from "../../base/json-schema.ts";
import type { Path, Report } from "../files/problem.ts";

const TYPES = ["string", "number", "integer", "boolean", "object", "array", "null"];

type Test = (value: unknown) => boolean;

const isText: Test = (value) => typeof value === "string";
const isType: Test = (value) => TYPES.some((type) => type === value);
const listOf =
  (test: Test): Test =>
  (value) =>
    Array.isArray(value) && value.length > 0 && value.every(test);
const each = (keywords: string, test: Test): [string, Test][] => keywords.split(" ").map((word) => [word, test]);

/** Keywords, and the values with which they are sure to compile. */
const PLAIN = new Map<string, Test>([
  ...each("title description $schema $comment", isText),
  ...each("minimum maximum exclusiveMinimum exclusiveMaximum minLength maxLength minItems maxItems", Number.isFinite),
  ...each("default const", () => true),
  ...each("items additionalProperties", (value) => typeof value === "boolean" || isPlain(value)),
  ...each("anyOf oneOf allOf", listOf(isPlain)),
  ["type", (value) => isType(value) || listOf(isType)(value)],
  ["format", isText],
  ["uniqueItems", (value) => typeof value === "boolean"],
  ["enum", listOf(() => true)],
  ["examples", listOf((example) => typeof example !== "object")],
  ["required", (value) => Array.isArray(value) && value.every(isText)],
  ["properties", (value) => isJsonObject(value) && Object.values(value).every(isPlain)],
]);

const ROOT_KEYWORDS =
  /^(\$.*|x-.*|id|type|title|description|default|examples?|enum|const|deprecated|nullable|readOnly|writeOnly|definitions|required|properties|(additional|pattern|unevaluated|min|max)Properties|propertyNames|dependen(cies|tRequired|tSchemas)|(all|any|one)Of|not|if|then|else|discriminator)$/;

/** Whether a schema is sure to compile. Most are, which spares the start the cost of loading a compiler. */
export function isPlain(schema: unknown): boolean {
  return isJsonObject(schema) && Object.entries(schema).every(([keyword, value]) => PLAIN.get(keyword)?.(value));
}

/** Reports what would stop `schema` from describing a tool's arguments or result, and gives it back unchanged. */
export async function checkSchema(
  schema: JsonSchema | undefined,
  at: Path,
  report: Report,
): Promise<JsonSchema | undefined> {
  if (!schema) return undefined;
  const refuse = (inner: Path, fault: string, hint?: string): void =>
    report.error([...at, ...inner], "invalid_schema", `"${at.join(".")}" ${fault}.`, hint);
  if (schema.type !== "object") refuse(["type"], 'must have "type: object"', 'Put its fields under "properties".');
  const properties = propertiesOf(schema);
  const faults = faultsIn(schema, []);
  for (const fault of faults) refuse(...fault);
  for (const keyword of Object.keys(schema).filter((key) => !ROOT_KEYWORDS.test(key))) {
    const nearest = choiceHint(keyword, ["properties", "required", "additionalProperties", "description"]);
    const hint = nearest.startsWith("Did") ? nearest : 'Put fields under "properties".';
    const message = `"${keyword}" is no keyword of JSON Schema, so it checks nothing.`;
    if (schema.type === "object") report.warn([...at, keyword], "unknown_field", message, hint);
  }
  const isComposed = ["allOf", "anyOf", "oneOf", "$ref", "patternProperties"].some((keyword) => keyword in schema);
  for (const name of Array.isArray(schema.required) && !isComposed
    ? schema.required.filter((name) => typeof name === "string")
    : []) {
    if (Object.hasOwn(properties, name)) continue;
    refuse(
      ["required"],
      `requires "${name}", which is not among its properties`,
      choiceHint(name, Object.keys(properties)),
    );
  }
  if (faults.length === 0 && !isPlain(schema)) {
    await compileSchema(schema).catch((thrown) => refuse([], `is not a valid JSON Schema: ${messageOf(thrown)}`));
  }
  return schema;
}

type Fault = readonly [at: Path, fault: string, hint: string];

/** The usual slips, which a compiler reports with no place, or not at all. `path` leads to `schema`. */
function faultsIn(schema: JsonSchema, path: Path): Fault[] {
  const members = Object.entries(propertiesOf(schema)).map(
    ([name, member]) => [name, [...path, "properties", name], member] as const,
  );
  const items = isJsonObject(schema.items) ? [["items", [...path, "items"], schema.items] as const] : [];
  return [...members, ...items].flatMap(([name, at, member]): Fault[] => {
    if (name === "required" && Array.isArray(member))
      return [[at, 'has "required" among its properties', 'Indent it as far as "properties".']];
    // A schema may be `true`, but MCP wants an object for each field of the root.
    if (typeof member === "boolean" && path.length > 0) return [];
    if (!isJsonObject(member)) return [[at, `has no schema for "${name}"`, `Write "${name}: { type: string }".`]];
    const { type, required } = member;
    if (typeof type === "string" && !isType(type))
      return [[[...at, "type"], `gives "${name}" the unknown type "${type}"`, choiceHint(type, TYPES)]];
    if (typeof required === "boolean") {
      const hint = `List required fields beside "properties", as in "required: [${name}]".`;
      return [[[...at, "required"], `has "required: ${required}" on "${name}"`, hint]];
    }
    const isScalar = (value: unknown): boolean => typeof value === "number" || typeof value === "boolean";
    if (type === "string" && Array.isArray(member.enum) && member.enum.some(isScalar))
      return [[[...at, "enum"], `gives the string "${name}" a choice that is no string`, "Put it in quotes."]];
    if (type === "string" && isScalar(member.default))
      return [[[...at, "default"], `gives the string "${name}" a default that is no string`, "Put it in quotes."]];
    return faultsIn(member, at);
  });
}
