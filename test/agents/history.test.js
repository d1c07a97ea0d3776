import { beforeAll, expect, test } from "vitest";
import { stage } from "../fronts/mcp/stage.js";
import { connectHttp } from "../support/mcp-clients.js";
import { card } from "../support/workspace.js";

const set = stage({
  "agent-serve.yaml": "history_turns: 1",
  "agents/configured.md": card(),
  "agents/two.md": card({ history_turns: 2 }),
  "agents/none.md": card({ history_turns: 0 }),
  "agents/busy.md": card({ builtin_tools: ["ls"] }),
  "agents/strict.md": card({ tool_output_schema: { type: "object" } }),
  "agents/long.md": card({ history_turns: 100 }),
});

let server;
beforeAll(async () => {
  server = await set.serve();
});

test.each([
  ["configured", 1],
  ["two", 2],
  ["none", 0],
])("%s is sent its last %i turns, however long it goes on", async (agent, kept) => {
  const mcp = await connectHttp(server.url);
  const said = [];
  for (const word of "abcdefghi") {
    said.push(word);
    expect(await mcp.ask(agent, word)).toBe(said.slice(-kept - 1).join(" | "));
  }
});

test("a turn is kept whole, with its tool calls and our requests for a better answer", async () => {
  const mcp = await connectHttp(server.url);
  const roles = () => set.model.requests.at(-1).messages.map(({ role }) => role);
  for (const message of ["first", "call ls", "last"]) await mcp.ask("busy", message);
  expect(roles()).toEqual(["system", "user", "assistant", "tool", "assistant", "user"]);

  await mcp.ask("strict", "say {}");
  await mcp.ask("strict", "say no JSON");
  await mcp.ask("strict", "say {}");
  expect(set.model.requests.at(-1).messages[1].content).toBe("say no JSON");
});

test("a history of over 50,000 tokens is warned of once, and one that history_turns keeps short is not", async () => {
  const mcp = await connectHttp(server.url);
  const warnings = () => server.stderr().match(/The history of .*/g);
  const message = "x".repeat(30_000);
  for (let turn = 0; turn < 8; turn++) await mcp.ask("configured", `say ${message}`);
  for (let turn = 0; turn < 6; turn++) await mcp.ask("long", `say ${message}`);
  await expect.poll(warnings).toEqual([expect.stringMatching(/long.*50,000 tokens.*history_turns/)]);
});
