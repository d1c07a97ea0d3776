import { once } from "node:events";
import { cpSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { Agent, request } from "node:http";
import { join, resolve } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { compileSchema } from "../../src/base/json-schema.ts";
import { loadProject } from "../../src/project/load-project.ts";
import { openHarness } from "../support/harness.js";
import { call } from "../support/http-calls.js";
import { serveHttp } from "../support/serve.js";
import { card, workspace } from "../support/workspace.js";

const FLAGS = ["--agent-cards", "agents", "--model", "passthrough", "--store", "memory"];
const pattern = String.raw`^\w+([.-]?\w+)*@\w+([.-]?\w+)*(\.\w{2,3})+$`;
const FILES = {
  "agents/mail.md": card({
    use_history: false,
    tool_input_schema: { type: "object", properties: { to: { type: "string", pattern } } },
  }),
  // Takes or frees every descriptor of the server's process. A first run starts chores that load parts of their own, and
  // a part that is starved halfway is lost for good, so this waits until no file is being read.
  "hog.cjs": `const fs = require("node:fs");
    const held = [];
    process.on("SIGUSR2", function toggle() {
      if (process.getActiveResourcesInfo().some((kind) => /^(FSReq|CloseReq)/.test(kind))) return setTimeout(toggle, 5);
      if (held.length > 0) for (const each of held.splice(0)) fs.closeSync(each);
      else try { for (;;) held.push(fs.openSync("/dev/null")); } catch {}
      console.error(held.length > 0 ? "descriptors taken" : "descriptors freed");
    });`,
};

test("calls whose argument would keep a pattern busy for ever are refused, while others are served", async () => {
  const { url } = await serveHttp(FLAGS, { cwd: workspace(FILES) });
  const mail = (to) => call(`${url}/api/agents/mail/runs`, { body: { input: { to } } });
  const endless = Array.from({ length: 4 }, () => mail("a".repeat(40)));
  expect((await call(`${url}/healthz`)).status).toBe(200);
  expect((await mail("ann@example.com")).text).toContain("ann@example.com");
  for (const { status, json } of await Promise.all(endless)) {
    expect([status, json.detail]).toEqual([422, expect.stringContaining('"to" takes too long to check')]);
  }
});

test("a schema whose references double at each step is not checked to its end", async () => {
  const twice = (at) => ({ allOf: Array(2).fill({ $ref: `#/$defs/${at + 1}` }) });
  const $defs = { ...Array.from({ length: 60 }, (_, at) => twice(at)), 60: { type: "object" } };
  const check = await compileSchema({ $defs, $ref: "#/$defs/0" });
  expect(await check({})).toBe("the value takes too long to check against its schema");
});

test("only the first of a card's misspelt placeholders are reported", async () => {
  const body = Array.from({ length: 1000 }, (_, at) => `{{caller.x${at}}}`).join("\n");
  const folder = workspace({ "a.md": card({}, body) });
  const { warnings } = await loadProject({ workspace: folder, agentCards: ["a.md"], env: {} });
  expect(warnings.filter(({ code }) => code === "unknown_placeholder")).toHaveLength(50);
});

test("workflows that multiply end at the limit of calls of agents", async () => {
  const wide = (member) => ({ type: "parallel", fan_out: Array(101).fill(member) });
  const { call } = await openHarness({
    cards: { outer: wide("inner"), inner: wide("worker"), worker: { model: "passthrough" } },
    script: [],
  });
  expect((await call("outer", "Go.")).text).toContain("limit of 10000 calls of agents");
});

test.skipIf(process.platform === "win32")("what is asked while no descriptor is free works once some are", async () => {
  const env = { NODE_OPTIONS: "--require ./hog.cjs" };
  const server = await serveHttp(FLAGS, { cwd: workspace(FILES), env, openFiles: 128 });
  const agent = new Agent({ keepAlive: true, maxSockets: 1 });
  onTestFinished(() => agent.destroy());
  const statusOf = async (path, body) => {
    const options = { agent, method: body ? "POST" : "GET", headers: { "content-type": "application/json" } };
    const [response] = await once(request(server.url + path, options).end(body && JSON.stringify(body)), "response");
    await once(response.resume(), "end");
    return response.statusCode;
  };
  let turns = 0;
  const toggle = () => {
    server.child.kill("SIGUSR2");
    return server.waitForStderr(new RegExp(`(descriptors (taken|freed).*){${++turns}}`, "s"));
  };
  const mail = () => statusOf("/api/agents/mail/runs", { input: { to: "ann@example.com" } });

  await statusOf("/healthz");
  // The API is loaded in the first round and the agent in the second. In the third, only a pattern is timed.
  for (const [starved, fed] of [
    [mail, () => statusOf("/api")],
    [mail, mail],
    [mail, mail],
  ]) {
    await toggle();
    expect(await starved()).toBe(503);
    await toggle();
    expect(await fed()).toBe(200);
  }
  expect(await statusOf("/readyz")).toBe(200);
});

test("a server that cannot load a part of itself says so to its probes", async () => {
  const cwd = workspace(FILES);
  for (const part of ["bin", "dist", "package.json"]) cpSync(part, join(cwd, "copy", part), { recursive: true });
  symlinkSync(resolve("node_modules"), join(cwd, "copy/node_modules"), "junction");
  const { url } = await serveHttp(FLAGS, { cwd, launcher: join(cwd, "copy/bin/agent-serve.js") });
  const dist = join(cwd, "copy/dist");
  for (const name of readdirSync(dist)) if (name.startsWith("api-router")) rmSync(join(dist, name));
  expect((await call(`${url}/readyz`)).status).toBe(200);
  expect((await call(`${url}/api`)).status).toBe(500);
  for (const probe of ["readyz", "healthz"]) expect((await call(`${url}/${probe}`)).status).toBe(503);
});

test("hundreds of tool calls in one reply are each answered in order, and over 10,000 end the run", async () => {
  const script = ({ messages }) => {
    const ids = messages.flatMap(({ tool_call_id }) => tool_call_id ?? []);
    const call = (_, at) => ({ id: `c${at}`, name: "ls", arguments: {} });
    return ids.length > 0 ? ids.join() : { toolCalls: Array.from({ length: Number(messages[1].content) }, call) };
  };
  const { call } = await openHarness({ cards: { a: { builtin_tools: ["ls"], use_history: false } }, script });
  expect((await call("a", "600")).text).toBe(Array.from({ length: 600 }, (_, at) => `c${at}`).join());
  expect((await call("a", "10001")).error.message).toContain("the limit is 10000");
  const deep = JSON.parse("[".repeat(500) + "]".repeat(500));
  await expect(call("a", { message: "1", deep })).rejects.toThrow("over 500 levels");
  await expect(call("a", { message: "1", wide: Array(1e6).fill(0) })).rejects.toThrow("1000000 values");
});
