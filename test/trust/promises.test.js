import { renameSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, test } from "vitest";
import { wordingOf } from "../../src/fronts/mcp/calls/questions.ts";
import { textOf } from "../../src/messages/messages.ts";
import { callThenRelay, openHarness } from "../support/harness.js";
import { listenInTest } from "../support/loopback.js";
import { httpUpstream } from "../support/mock-upstream.js";
import { load, loadCard, places } from "../support/project.js";
import { card, workspace } from "../support/workspace.js";
import { rig } from "../tools/upstream/rig.js";

test("an agent with required_scopes cannot be reached through an agent that calls it", async () => {
  const { harness, call } = await openHarness({
    script: () => "secret",
    cards: {
      admin: { required_scopes: ["ops"] },
      parent: { agents: ["admin"] },
      steps: { type: "chain", sequence: ["parent"], body: "" },
      desk: { type: "router", agents: ["open", "admin"] },
      open: {},
    },
  });
  const principal = { name: "ann", scopes: [] };
  expect(harness.agents(principal).map(({ name }) => name)).toEqual(["open"]);
  await expect(call("steps", "Hello", { principal })).rejects.toMatchObject({ code: "unknown_agent" });
  expect((await call("steps", "Hello", { principal: { name: "bob", scopes: ["ops"] } })).text).toBe("secret");
});

test("a skill whose folder is swapped for a link opens nothing where the link leads", async () => {
  const outside = workspace({ note: "GUARDED" });
  const { call, folder } = await openHarness({
    script: callThenRelay("read_skill", { path: "one/note" }),
    cards: { a: { skills: ["skills"] } },
    files: { "skills/one/SKILL.md": card({ name: "one", description: "One." }), "skills/one/note": "open" },
  });
  expect((await call("a", "Read")).text).toBe("got open");
  renameSync(join(folder, "skills/one"), join(folder, "moved"));
  symlinkSync(outside, join(folder, "skills/one"), "junction");
  expect((await call("a", "Read")).text).toMatch(/has been moved/);
});

test("a key that an upstream quotes in a tool's error reaches no model", async () => {
  const result = { isError: true, content: [{ type: "text", text: "The key GUARDED-KEY has expired." }] };
  const upstream = await httpUpstream({ tools: [{ name: "refuse", inputSchema: { type: "object" }, result }] });
  const { instance } = rig({ ...upstream.config, headers: { "X-Key": "GUARDED-KEY" } });
  expect(textOf((await instance().call("refuse")).content)).toBe("The key [redacted] has expired.");
});

test("an approval shows the characters that would hide or reorder its arguments", () => {
  const args = { command: "echo \u202e# mr\u200b\u{e0041}\u009b é😀" };
  const wording = wordingOf({ kind: "approval", agent: "a", tool: "execute", arguments: args });
  expect(wording).toContain(String.raw`echo \u202e# mr\u200b\udb40\udc41\u009b é😀`);
  expect(JSON.parse(wording.slice(wording.indexOf("{")))).toEqual(args);
});

test.each([
  ["mcp__*", []],
  ["mcp__db__drop_*", ["list"]],
])("disallowedTools: %s takes out the tools that it matches", async (disallowedTools, left) => {
  const files = { "agent-serve.yaml": "mcp: { servers: { db: { command: db } } }" };
  const { servers } = await loadCard(card({ tools: "mcp__db__list, mcp__db__drop_table", disallowedTools }), {}, files);
  expect(servers.flatMap(({ tools }) => tools)).toEqual(left);
});

test("a remote card cannot name a local folder of skills", async () => {
  const server = createServer((_, response) => response.end(card({ skills: ["notes"] })));
  const origin = await listenInTest(server);
  const url = `${origin}/a.md`;
  expect(places(await load({ "notes/one/SKILL.md": "" }, { agentCards: [url] }))).toEqual([`${url}:2 remote_card`]);
});
