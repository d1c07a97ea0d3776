import { fullFormats } from "ajv-formats/dist/formats.js";
import { expect, test } from "vitest";
import * as z from "zod";
import { compileSchema } from "../../src/base/json-schema.ts";

test("a small value has each of its faults named, and a large one only the first", async () => {
  const check = await compileSchema({ type: "array", items: { type: "string" } });
  expect(check([0, 0])).toBe('"0" must be string; "1" must be string');
  expect(check(Array(100_000).fill(0))).toBe('"0" must be string');
});

test("a long list is checked for duplicates, whatever the order of their keys", async () => {
  const check = await compileSchema({ type: "array", uniqueItems: true });
  const items = Array.from({ length: 50_000 }, (_, a) => ({ a, b: 1 }));
  expect(check(items)).toBeUndefined();
  expect(check([...items, { b: 1, a: 0 }])).toBe("the value must not have duplicate items");
  expect(check([1, "1"])).toBeUndefined();
});

test("a long text is checked for being a URL", async () => {
  const check = await compileSchema({ type: "string", format: "url" });
  expect(check("https://example.com/a")).toBeUndefined();
  expect(check(`http://${"a:".repeat(1_000_000)} `)).toBe('the value must match format "url"');
});

const EMAIL = String.raw`^\w+([.-]?\w+)*@\w+([.-]?\w+)*(\.\w{2,3})+$`;
const LETTERS = "a".repeat(60);
const field = (schema) => compileSchema({ type: "object", properties: { to: schema } });

test.each([
  ["nested repeats", EMAIL, "ann@example.com"],
  ["a lookahead", String.raw`^(?=(a+)+\d)\w+$`, "aa1"],
  ["a backreference", String.raw`^(a+)+(b)\2$`, "aabb"],
])("a pattern with %s refuses a text on which it would never end, and takes a good one", async (_, pattern, good) => {
  const check = await field({ type: "string", pattern });
  expect(await Promise.all([check({ to: LETTERS }), check({ to: good }), check({ to: "?" })])).toEqual([
    `"to" takes too long to check against pattern "${pattern}"`,
    undefined,
    `"to" must match pattern "${pattern}"`,
  ]);
});

test("so do patterns for names of fields", async () => {
  for (const schema of [
    { patternProperties: { [EMAIL]: true }, additionalProperties: false },
    { propertyNames: { pattern: EMAIL } },
  ]) {
    const check = await compileSchema(schema);
    expect(await check({ [LETTERS]: 1 })).toMatch(/takes too long to check against pattern/);
    expect(await check({ "ann@example.com": 1 })).toBeUndefined();
  }
});

test("two patterns of one schema are not taken for each other, and defaults are filled in", async () => {
  const check = await compileSchema({ properties: { a: { pattern: "^a$" }, b: { pattern: "^b$", default: "b" } } });
  const value = { a: "a" };
  expect(await check(value)).toBeUndefined();
  expect(value).toEqual({ a: "a", b: "b" });
  expect(await check({ a: "b", b: "a" })).toBe('"a" must match pattern "^a$"; "b" must match pattern "^b$"');
});

test("a schema that refers to itself cannot be made to take exponential time", async () => {
  const branch = (op) => ({ type: "object", properties: { of: { $ref: "#" }, op: { const: op } } });
  const check = await compileSchema({ anyOf: [branch("and"), branch("or")] });
  const nested = (depth) => (depth > 0 ? { op: "or", of: nested(depth - 1) } : {});
  expect(await check(nested(4))).toBeUndefined();
  expect(await check(nested(60))).toBe("the value takes too long to check against its schema");
});

test("megabytes of base64 are taken, and what is not base64 is refused", async () => {
  const big = Buffer.alloc(6e6, 251).toString("base64");
  const check = await field({ type: "string", format: "byte" });
  for (const to of [big, "", "YQ==", "YWJj\r\nYWI=\n"]) expect(check({ to })).toBeUndefined();
  for (const to of [`${big}!!!!`, "YQ=", "Y===", "YQ==YQ==", "not base64\n"]) expect(check({ to })).toMatch(/"byte"/);

  const uri = await field({ type: "string", format: "uri" });
  expect(uri({ to: `data:application/pdf;base64,${big}${big}` })).toBeUndefined();
  expect(uri({ to: `data:,${big} ` })).toMatch(/"uri"/);

  const zods = await field({ type: "string", pattern: z.toJSONSchema(z.base64()).pattern });
  expect(await zods({ to: big })).toBeUndefined();
  expect(await zods({ to: "YQ=" })).toMatch(/must match pattern/);
});

test("no format runs out of stack on a long text", async () => {
  for (const format of Object.keys(fullFormats)) {
    const check = await field({ type: "string", format });
    for (const to of ["/a".repeat(4e6), "a.".repeat(4e6)]) expect(() => check({ to }), format).not.toThrow();
  }
});
