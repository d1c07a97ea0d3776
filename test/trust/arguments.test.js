import { expect, test } from "vitest";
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
