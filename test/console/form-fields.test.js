import { expect, test } from "vitest";
import { faultsIn, fieldsOf, readFields } from "../../src/console/page/form-fields.ts";

/** What a form of one field sends when this is typed, or when nothing is touched. A refusal is its text. */
function sent(property, typed) {
  const fields = fieldsOf({ properties: { x: property }, $defs: { Unit: { enum: ["c", "f"] } } });
  const { values, faults } = readFields(fields, typed === undefined ? {} : { x: typed });
  return faults.get("x") ?? values;
}

test.each([
  [{ type: "string" }, "007", "007"],
  [{ type: ["integer", "null"] }, " 7 ", 7],
  [{ type: "number" }, "-.50", -0.5],
  [{ type: "integer" }, "007", 7],
  [{ anyOf: [{ type: "string" }, { type: "null" }] }, "true", "true"],
  [{ type: "array", items: { type: "string" } }, "a b\r\n\r\nc", ["a b", "c"]],
  [{ type: "object" }, '{"a":1}', { a: 1 }],
  [{ oneOf: [{ const: "r", title: "Red" }] }, '"r"', "r"],
  [{ anyOf: [{ const: "r" }, { const: "g" }] }, '"g"', "g"],
  [{ $ref: "#/$defs/Unit" }, '"f"', "f"],
  [{ anyOf: [{ $ref: "#/$defs/Unit" }, { type: "null" }] }, '"c"', "c"],
  [{ description: "Any value." }, "plain words", "plain words"],
  [{ type: "string", default: "a" }, "", ""],
  [{ type: "array", items: { type: "string" }, default: ["a"] }, "", []],
  [{ type: ["integer", "null"], default: 3 }, "", null],
])("a field of %j turns %j into %j", (property, typed, value) => {
  expect(sent(property, typed)).toEqual({ x: value });
});

test.each([
  { type: "boolean", default: false },
  { type: "number", default: 0 },
  { enum: [1, "1"], default: "1" },
  { type: "array", items: { type: "string" }, default: ["a", "b"] },
  { type: "array", default: [1, { a: 2 }] },
])("an untouched field of %j sends its default", (property) => {
  expect(sent(property)).toEqual({ x: property.default });
});

test("an empty field with no default is left out", () => {
  expect(sent({ type: "boolean" })).toEqual({});
});

test.each([
  [{ type: "object" }, "{", "not valid JSON"],
  [{ type: "object" }, '{"id": 1234567890123456789}', "too many digits"],
  [{ type: "integer" }, "9007199254740993", "too many digits"],
  [{ type: "number" }, "0.12345678901234567890123", "too many digits"],
  [{ type: "number" }, "1e999", "too many digits"],
  [{ type: "number" }, "1,5", "Enter a number"],
  [{ type: "number" }, "0x10", "Enter a number"],
  [{ type: "boolean", default: true }, "", "Left empty, it would be true"],
])("a field of %j refuses %j", (property, typed, fault) => {
  expect(sent(property, typed)).toContain(fault);
});

test("the server's refusal is sorted by the fields that it names", () => {
  const fields = fieldsOf({ properties: { tag: {}, tags: {} } });
  const { faults, rest } = faultsIn('Invalid arguments for a: "tags.0" must be string; "other" is required.', fields);
  expect([[...faults], rest]).toEqual([[["tags", '"tags.0" must be string.']], '"other" is required.']);
  expect(faultsIn("Too many: try later.", fields).rest).toBe("Too many: try later.");
});
