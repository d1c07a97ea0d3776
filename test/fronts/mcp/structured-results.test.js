import { afterAll, beforeAll, expect, test } from "vitest";
import { compileSchema } from "../../../src/base/json-schema.ts";
import { scriptedModel } from "../../../src/testing/index.ts";
import { calls } from "../../support/harness.js";
import { connectHttp } from "../../support/mcp-clients.js";
import { serveHttp } from "../../support/serve.js";
import { card, newFolder, removeFolder, writeFiles } from "../../support/workspace.js";

const OPEN = { type: "object", properties: { n: { type: "integer" } }, required: ["n"] };
const CLOSED = { ...OPEN, additionalProperties: false };
const TAKEN = { ...CLOSED, properties: { ...OPEN.properties, sources: { type: "string" } } };
const BOTH = { use_history: false, knowledge: ["docs"], builtin_tools: ["write_file"] };
const DRAWS = { use_history: false, function_tools: ["tools.js:draw"] };
const STEPS = {
  both: [
    calls("search_knowledge", { query: "leave" }),
    calls("write_file", { file_path: "/outputs/a.csv", content: "a" }),
  ],
  draw: [calls("draw")],
};
const SOURCES = [{ file: "docs/a.md", line: 1, heading: "Leave" }];
const FILES = [{ name: "a.csv", mime_type: "text/csv", size: 1, uri: expect.stringMatching(/files\/a\.csv$/) }];

let model, server, cwd;

beforeAll(async () => {
  model = await scriptedModel(
    ({ messages }) => STEPS[messages[1].content][messages.filter(({ role }) => role === "tool").length] ?? '{"n":1}',
  );
  cwd = newFolder();
  writeFiles(cwd, {
    "docs/a.md": "# Leave\nYou have 25 days of leave.",
    "agents/open.md": card({ ...BOTH, tool_output_schema: OPEN }),
    "agents/closed.md": card({ ...BOTH, tool_output_schema: CLOSED }),
    "agents/taken.md": card({ ...BOTH, tool_output_schema: TAKEN }),
    "agents/line.md": card({ type: "chain", sequence: ["open"], tool_output_schema: CLOSED }, ""),
    "agents/painter.md": card({ ...DRAWS, tool_output_schema: CLOSED }),
    "agents/tools.js": 'export function draw() { return new File([new Uint8Array(9)], "a.bin"); }',
  });
  server = await serveHttp(["--agent-cards", "agents", "--model", model.model], { cwd, env: model.env, keep: true });
});

afterAll(async () => {
  await Promise.all([server?.stop(), model?.close()]);
  removeFolder(cwd);
});

async function ask(name, message) {
  const { client } = await connectHttp(server.url);
  const { outputSchema } = (await client.listTools()).tools.find((tool) => tool.name === name);
  return { outputSchema, ...(await client.callTool({ name, arguments: { message } })) };
}

test.each([
  ["open", "sources"],
  ["closed", "sources"],
  ["line", "sources"],
  ["taken", "agent_serve_sources"],
])("the structured result of %s has its files and %s, and fits the published schema", async (name, field) => {
  const { structuredContent, outputSchema, content } = await ask(name, "both");
  expect(structuredContent).toEqual({ n: 1, [field]: SOURCES, files: FILES });
  expect(await (await compileSchema(outputSchema))(structuredContent)).toBeUndefined();
  expect(content[0].text).toBe('{"n":1}');
});

test("a closed schema of a card that has no knowledge and writes no files holds as it is written", async () => {
  const { structuredContent, outputSchema, content } = await ask("painter", "draw");
  expect([structuredContent, outputSchema]).toEqual([{ n: 1 }, CLOSED]);
  expect(content.at(-1)).toMatchObject({ type: "resource_link", name: "a.bin" });
});
