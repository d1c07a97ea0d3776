import fc from "fast-check";
import { expect, test } from "vitest";
import { compileSchema } from "../../src/base/json-schema.ts";
import { grammarSchema, withoutStandIns } from "../../src/models/local/grammar-schema.ts";
import { toolAdapter } from "../../src/models/tool-schemas.ts";
import { ADD, chatStream, generic } from "./support.js";

const id = { type: "integer" };
const slug = { type: "string" };
const needs = (properties) => ({ required: Object.keys(properties), properties });
const tool = (inputSchema) => ({ name: "tool", description: "", inputSchema });
const adapt = (schema) => toolAdapter(() => {})([tool(schema)])[0]?.inputSchema;

test.each([
  ["no fields", { type: "object" }, {}],
  ["nothing at all", { $schema: "http://json-schema.org/draft-07/schema#" }, {}],
  [
    "alternatives",
    { type: "object", anyOf: [needs({ id }), needs({ slug })] },
    { properties: { id, slug }, description: "Give id, or slug." },
  ],
  [
    "alternatives that share a field",
    { oneOf: [needs({ kind: { const: "a" } }), needs({ kind: { const: "b" } }), { type: "null" }] },
    needs({ kind: { anyOf: [{ const: "a" }, { const: "b" }] } }),
  ],
  ["parts", { allOf: [needs({ id }), needs({ slug })] }, needs({ id, slug })],
  [
    "a reference",
    { $ref: "#/$defs/a", $defs: { a: needs({ id }) } },
    { ...needs({ id }), $defs: { a: needs({ id }) } },
  ],
  [
    "an array of anything",
    { properties: { not: { type: "array" } } },
    { properties: { not: { type: "array", items: {} } } },
  ],
  [
    "an old tuple",
    { properties: { a: { type: "array", items: [id] } } },
    { properties: { a: { type: "array", prefixItems: [id], items: {} } } },
  ],
  ["a field that holds the whole", { properties: { child: { $ref: "#" } } }, { properties: { child: { $ref: "#" } } }],
])("a schema with %s becomes a plain object", (_, schema, expected) => {
  expect(adapt(schema)).toEqual({ type: "object", properties: {}, ...expected });
});

test.each([
  [{ type: "string" }, "not an object"],
  [{ properties: { a: { $ref: "#/$defs/gone" } } }, "#/$defs/gone"],
  [{ properties: { a: { $ref: "other.json" } } }, "other.json"],
  [{ $ref: "#" }, "made of itself"],
])("a tool with the schema %j is left out with one warning, and the others work", async (schema, cause) => {
  const ask = await generic(() => chatStream({ content: "ok" }));
  for (const _ of [1, 2]) await ask("Hi", { tools: [tool(schema), ADD] });
  expect(ask.requests[1].body.tools.map((each) => each.function.name)).toEqual(["add"]);
  expect(ask.warnings).toEqual([expect.stringContaining(cause)]);
});

test("adapting never forbids arguments that the tool accepts", async () => {
  const names = fc.constantFrom("a", "b");
  const leaf = fc
    .record({ properties: fc.dictionary(names, fc.constantFrom(id, slug), { noNullPrototype: true }) })
    .map(({ properties }) => ({ ...needs(properties), additionalProperties: false }));
  const combined = fc.tuple(fc.constantFrom("anyOf", "oneOf", "allOf"), fc.array(leaf, { minLength: 1, maxLength: 3 }));
  const values = [{}, { a: 1 }, { a: "x" }, { b: 1 }, { a: 1, b: "x" }, { a: "x", b: 1 }];
  const property = fc.asyncProperty(combined, async ([keyword, members]) => {
    const schema = { [keyword]: members };
    const [original, adapted] = await Promise.all([schema, adapt(schema)].map(compileSchema));
    for (const value of values.filter((each) => !original(each))) expect(adapted(value)).toBeUndefined();
  });
  await fc.assert(property, { seed: 2, numRuns: 25 });
});

test("for a local model's grammar, optional fields may be null, and those nulls are taken out again", () => {
  const row = {
    type: "object",
    properties: { url: { type: "string", format: "uri" }, note: { type: ["string", "null"] } },
    required: ["note"],
  };
  const schema = { ...needs({ rows: { type: "array", items: { $ref: "#/$defs/row" } } }), $defs: { row } };
  const nullable = { oneOf: [{ type: "string" }, { type: "null" }] };
  expect(grammarSchema(schema).properties.rows.items).toEqual({
    type: "object",
    properties: { url: nullable, note: nullable },
  });
  expect(withoutStandIns({ rows: [{ url: null, note: null }] }, schema)).toEqual({ rows: [{ note: null }] });
});
