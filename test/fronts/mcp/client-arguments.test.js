import { beforeAll, expect, test } from "vitest";
import { connectHttp, textOf } from "../../support/mcp-clients.js";
import { card } from "../../support/workspace.js";
import { stage } from "./stage.js";

const text = { type: "string" };
const ENERGY = 4.262988004198836e16;
const takes = (schema) => card({ use_history: false, tool_input_schema: { type: "object", ...schema } });

const set = stage({
  "agents/query.md": takes({
    properties: {
      filter: { type: "object", properties: { open: { type: "boolean" } } },
      tags: { type: "array", items: text },
      limit: { type: "integer" },
      note: text,
      rows: { type: "array", items: { $ref: "#/$defs/row" } },
      level: { enum: [1, 2] },
      since: { anyOf: [{ type: "number" }, { type: "null" }] },
      id: { type: ["string", "integer"] },
    },
    $defs: { row: { type: "object", properties: { size: { type: "number" }, code: text } } },
    additionalProperties: false,
  }),
  "agents/open.md": takes({ properties: { city: text }, required: ["city"] }),
  "agents/waits.md": takes({ properties: { wait_for_previous: { type: "boolean" } } }),
});

let url;
beforeAll(async () => {
  ({ url } = await set.serve());
});

test.each([
  [
    "query",
    { filter: '{"open":true}', tags: '["a","b"]', limit: "5", note: "[1]" },
    { filter: { open: true }, tags: ["a", "b"], limit: 5, note: "[1]" },
  ],
  ["query", { filter: { open: "False" }, level: "2", since: "1.5" }, { filter: { open: false }, level: 2, since: 1.5 }],
  ["query", { rows: ['{"size":"2","code":"7"}'], id: "7" }, { rows: [{ size: 2, code: "7" }], id: "7" }],
  ["query", { limit: null, tags: "", note: "", since: null }, { note: "", since: null }],
  ["query", { limit: 1e18, since: 6.02214076e23 }, { limit: 1e18, since: 6.02214076e23 }],
  ["query", { since: ENERGY, rows: [{ size: ENERGY }] }, { since: ENERGY, rows: [{ size: ENERGY }] }],
  ["query", { note: "a", wait_for_previous: true }, { note: "a" }],
  ["open", { city: "Oslo", wait_for_previous: true, more: "5" }, { city: "Oslo", more: "5" }],
  ["waits", { wait_for_previous: true }, { wait_for_previous: true }],
])("%s, sent %j, gets %j", async (agent, sent, got) => {
  expect(JSON.parse(textOf(await (await connectHttp(url)).call(agent, sent)))).toEqual(got);
});

test.each([
  ["query", { limit: "ten" }, '"limit" must be integer'],
  ["query", { limit: "1.5" }, '"limit" must be integer'],
  ["query", { limit: "1234567890123456789" }, '"limit" must be integer'],
  ["query", { filter: { id: 2 ** 60 } }, "would lose digits"],
  ["query", { limit: 2 ** 60, since: ENERGY }, "would lose digits"],
  ["query", { tags: "a,b" }, '"tags" must be array'],
  ["query", { filter: "[1]" }, '"filter" must be object'],
  ["query", { other: 1 }, '"other" is not a known field'],
  ["open", { city: null }, '"city" must be string'],
])("%s refuses %j", async (agent, sent, fault) => {
  const result = await (await connectHttp(url)).call(agent, sent);
  expect([result.isError, textOf(result)]).toEqual([true, expect.stringContaining(fault)]);
});
