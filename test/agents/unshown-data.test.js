import { expect, test } from "vitest";
import { unshownData } from "../../src/agents/plain/unshown-data.ts";

const text = (value) => ({ type: "text", text: value });
const T = 'line "one"\nline two';
const LONG = "A sentence of the file. ".repeat(10);
const IMAGE = { type: "image", mimeType: "image/png", data: "iVBORw0KGgo=" };
const BLOB = { type: "resource", resource: { uri: "file:///a.bin", blob: "AAECAw==" } };

test.each([
  ["a text under any one name", [text(T)], { content: T }],
  ["a text that is JSON", [text('{"a": 1}')], { content: '{"a": 1}' }],
  ["the same JSON, spaced otherwise", [text('{ "b": 2, "a": [1] }')], { a: [1], b: 2 }],
  ["JSON with a label and a fence", [text('Found:\n```json\n[{"a":1}]\n```')], { rows: [{ a: 1 }] }],
  ["FastMCP's wrapped number", [text("7")], { result: 7 }],
  [
    "FastMCP's list, a block for each item",
    [text('{"a":1}'), text("two"), text("3")],
    { result: [{ a: 1 }, "two", 3] },
  ],
  ["a copy of the blocks", [IMAGE, BLOB], { content: [IMAGE, BLOB] }],
  ["a long text under a heading", [text(`# a.txt\n${LONG}`)], { content: LONG }],
  ["the same large integer", [text('{"id":1234567890123456789}')], { id: 1234567890123456789n }],
])("structured data adds nothing if it is %s", (_, blocks, data) => expect(unshownData(data, blocks)).toBeUndefined());

test.each([
  [[text(T)], { content: T, lines: 2 }, { content: "[as above]", lines: 2 }],
  [[text("Shot."), IMAGE], { png: IMAGE.data, width: 9 }, { png: "[part 2 above]", width: 9 }],
  [[text("7")], { stock: 7 }, { stock: 7 }],
  [[text("Found 2 files: a, b")], { files: ["a", "b"] }, { files: ["a", "b"] }],
  [[text('{"id":1234567890123456789}')], { id: 1234567890123456788n }, { id: 1234567890123456788n }],
  [[], { content: "" }, { content: "" }],
])("what the blocks lack is kept, and what they hold is not repeated: %#", (blocks, data, shown) =>
  expect(unshownData(data, blocks)).toEqual(shown),
);
