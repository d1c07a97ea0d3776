import fc from "fast-check";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { compileRequest } from "../../src/project/cards/http/request-template.ts";

const RUNS = { seed: 4, numRuns: 1000 };
const inputSchema = { type: "object", properties: { a: {}, b: {} } };
const compile = (spec) =>
  compileRequest({ method: "GET", url: "https://api.test/", headers: {}, inputSchema, ...spec });

const PIECES = [..."/\\?#&=@:.%\"' \r\n\t\0é😀", "..", "%2e", "%2F", "//other.test", "{{b}}", "$&", "X-Extra: 1"];
const text = fc.oneof(fc.string({ unit: fc.constantFrom(...PIECES), maxLength: 6 }), fc.string({ unit: "binary" }));

test("any arguments arrive as exactly one path segment and one query value, at the card's host", () => {
  const fill = compile({ url: "https://api.test:8443/v1/{{a}}/items?q={{b}}&fixed=1" });
  const property = fc.property(text, text, (a, b) => {
    if (["", ".", ".."].includes(a))
      return expect(() => fill({ a, b })).toThrow(/"a" is part of the URL's path/) && true;
    const { url } = fill({ a, b });
    expect([url.origin, url.username, url.hash]).toEqual(["https://api.test:8443", "", ""]);
    expect(url.pathname.split("/").map(decodeURIComponent)).toEqual(["", "v1", a, "items"]);
    expect([...url.searchParams].flat()).toEqual(["q", b, "fixed", "1"]);
  });
  fc.assert(property, RUNS);
});

test("two arguments cannot make a dot segment between them", () => {
  expect(() => compile({ url: "https://api.test/v1/{{a}}{{b}}/x" })({ a: ".", b: "." })).toThrow(/cannot be/);
});

test("an argument in a header is its value or is refused, and never adds a header", () => {
  const fill = compile({ headers: { "X-Name": "n={{a}}" } });
  const property = fc.property(text, (a) => {
    if (/[^\t -~]/.test(a)) expect(() => fill({ a })).toThrow(/"a" goes in a header/);
    else expect(fill({ a }).headers).toEqual({ "x-name": `n=${a}` });
  });
  fc.assert(property, RUNS);
});

test.each([
  ["a map", { one: "{{a}}", all: "{{input}}", said: "<{{b}}>" }],
  ["JSON text", '{"one": {{a}}, "all": {{ input }}, "said": "<{{b}}>"}'],
  ["YAML with no quotes", parse('one: {{a}}\nall: {{input}}\nsaid: "<{{b}}>"', { logLevel: "error" })],
])("a body written as %s carries any arguments as JSON values", (_, body) => {
  const fill = compile({ method: "POST", body });
  const property = fc.property(fc.oneof(text, fc.jsonValue()), text, (a, b) => {
    expect(fill({ a, b }).body).toBe(JSON.stringify({ one: a, all: { a, b }, said: `<${b}>` }));
  });
  fc.assert(property, { ...RUNS, numRuns: 300 });
});

test("a missing argument leaves out its query pair, header and field, and a list repeats its pair", () => {
  const spec = { url: "https://api.test/?a={{a}}&b={{b}}", headers: { "x-a": "{{a}}" }, body: { a: "{{a}}" } };
  const { url, headers, body } = compile({ method: "post", ...spec })({ b: [1, "x y"] });
  expect([url.search, headers, body]).toEqual(["?b=1&b=x%20y", { "content-type": "application/json" }, "{}"]);
});

test("a form body is encoded as a form, and a POST with no body sends the arguments", () => {
  const headers = { "Content-Type": "application/x-www-form-urlencoded" };
  expect(compile({ method: "POST", headers, body: "q={{a}}&n=1" })({ a: "x&n=2" }).body).toBe("q=x%26n%3D2&n=1");
  expect(compile({ method: "POST" })({ a: 1 }).body).toBe('{"a":1}');
});

test.each([
  [{ url: "https://{{a}}.api.test/" }, "not in its host"],
  [{ url: "https://api.test{{a}}" }, "not in its host"],
  [{ url: "{{a}}" }, "must start with http"],
  [{ url: "file:///notes.txt" }, "must start with http"],
  [{ url: "https://me:pw@api.test/" }, "Authorization header"],
  [{ url: "https://api.test/{{aa}}" }, 'Did you mean "a"?'],
  [{ headers: { Host: "{{a}}" } }, "No argument may set the header host"],
  [{ headers: { "{{a}}": "1" } }, "not a valid name"],
  [{ body: {} }, "GET request cannot have a body"],
  [{ method: "POST", body: "{ broken" }, "not JSON"],
])("the template %j is refused", (spec, message) => {
  expect(() => compile(spec)).toThrow(message);
});
