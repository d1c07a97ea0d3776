import { once } from "node:events";
import { cpSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { Agent, request } from "node:http";
import { join, resolve } from "node:path";
import { expect, onTestFinished, test } from "vitest";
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
  // Takes or frees every descriptor of the server's process.
  "hog.cjs": `const fs = require("node:fs");
    const held = [];
    process.on("SIGUSR2", () => {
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
