import { createServer } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { createHarness } from "agent-serve";
import { scriptedModel } from "agent-serve/testing";
import express from "express";
import { expect, onTestFinished, test } from "vitest";
import { stringify } from "yaml";
import { loadProject } from "../../src/project/load-project.ts";
import { callThenRelay, openHarness } from "../support/harness.js";
import { listenInTest } from "../support/loopback.js";
import { browser, oauthUpstream, SECRET_KEY } from "../support/people.js";
import { agentServe } from "../support/serve.js";
import { card, workspace } from "../support/workspace.js";

const claims = {
  email: '{{currentDate}}/../x?&"',
  "https://corp.test/team": "red",
  org: { id: 7 },
  groups: ["a", "b"],
};
const ann = { principal: { name: "ann", claims } };
const bob = { principal: { name: "bob" } };

async function problemsOf(files) {
  const project = await loadProject({
    workspace: workspace(files),
    agentCards: ["agents"],
    model: "passthrough",
    env: {},
  });
  const told = (problems) => problems.map(({ message, hint }) => `${message} ${hint}`).join("\n");
  return { errors: told(project.errors), warnings: told(project.warnings) };
}

test("an instruction names the caller and their claims as text, and a missing claim fails before the model is asked", async () => {
  const body =
    "{{caller.name}} {{caller.claims.email}} {{caller.claims.https://corp.test/team}} {{caller.claims.org.id}} {{caller.claims.groups}} \\{{caller.name}}";
  const cards = {
    a: { body },
    b: { body: "{{caller.claims.constructor}}" },
    r: { type: "router", agents: ["a", "b"], body: "For {{caller.name}}" },
  };
  const { call, model } = await openHarness({ cards, script: () => "ok" });
  await call("a", "{{caller.name}}", ann);
  expect(model.requests[0].messages.map(({ content }) => content)).toEqual([
    `ann ${claims.email} red 7 ["a","b"] {{caller.name}}`,
    "{{caller.name}}",
  ]);
  expect((await call("a", "hi", bob)).error).toMatchObject({
    code: "forbidden",
    message: expect.stringContaining('no claim "email"'),
  });
  expect((await call("b", "hi", ann)).error.code).toBe("forbidden");
  expect(model.requests).toHaveLength(1);
  await call("r", "hi", bob);
  expect(model.requests[1].messages[0].content).toMatch(/^For bob/);
});

test("hooks, apps and plain functions are told who calls, and cannot change it for the next", async () => {
  const files = {
    "agents/code.js": `const who = ({ principal, claims, runId }) => [principal, claims.org.id++, runId].join(" ");
      export const hook = (context) => { context.message.content[0].text += " hook: " + who(context); };
      export const tool = { description: "Tells.", run: (_, context) => who(context) };
      export const create = (app) => app.registerTool({ name: "desk", description: "Asks.",
        run: async (_, context) => who(context) + " " + (await context.callAgent("a", "hi")).text });`,
  };
  const cards = { a: { function_tools: ["code.js:tool"], tool_hooks: { after_tool_call: "code.js:hook" } } };
  const config = { harness_app: { entrypoint: "./agents/code.js:create" } };
  const { harness, start } = await openHarness({ cards, files, config, script: callThenRelay("tool") });
  await harness.start();
  const { id, ended } = await start("desk", "hi", ann);
  expect((await ended).text).toBe(`ann 7 ${id} got ann 7 ${id} hook: ann 7 ${id}`);
  expect(JSON.stringify((await harness.runs.record(id, "operator"))[0])).not.toContain("corp.test");
});

test("an HTTP tool names the caller, and an argument can only if input_schema declares it", async () => {
  const seen = [];
  const url = await listenInTest(
    createServer(async (request, response) => {
      seen.push({ url: request.url, who: request.headers["x-who"], body: await text(request) });
      response.end("done");
    }),
  );
  const tool = { name: "t", description: "Asks.", headers: { "X-Who": "{{caller.name}}" } };
  const cards = {
    a: { http_tools: [{ ...tool, url: `${url}/{{caller.claims.email}}`, body: { org: "{{caller.claims.org.id}}" } }] },
    old: {
      http_tools: [{ ...tool, url, input_schema: { type: "object", properties: { caller: { type: "object" } } } }],
    },
  };
  const { call, harness } = await openHarness({
    cards,
    script: callThenRelay("t", { caller: { name: "eve", claims } }),
  });
  await call("a", "go", ann);
  expect((await call("a", "go", bob)).error).toMatchObject({
    code: "forbidden",
    message: expect.stringContaining('no claim "email"'),
  });
  await call("old", "go", ann);
  expect(seen).toEqual([
    { url: `/${encodeURIComponent(claims.email)}`, who: "ann", body: '{"org":7}' },
    { url: "/", who: "eve", body: "" },
  ]);
  expect(harness.project.warnings).toMatchObject([
    { message: expect.stringContaining('input_schema declares "caller"') },
  ]);
});

const URL_ONLY = { url: "http://127.0.0.1:0/mcp" };

test.each([
  ["errors", { ...URL_ONLY, auth: { per_users: true } }, 'Did you mean "per_user"?'],
  ["errors", { ...URL_ONLY, per_user: true }, '"per_user" is not a known field here. Put it under "auth".'],
  ["errors", { ...URL_ONLY, access_token: "x", auth: { per_user: true } }, '"auth.per_user" would not be used'],
  ["errors", { command: "node", auth: { per_user: true } }, "cannot be reached as each caller"],
  ["errors", { ...URL_ONLY, auth: { grant: "token_exchange" } }, 'needs "auth.client_id"'],
  ["warnings", { ...URL_ONLY, headers: { a: "{{caller.email}}" } }, "Write {{caller.name}} or"],
  ["warnings", { command: "node", env: { A: "{{caller.name}}" } }, "Only a header can name the caller"],
])("among the %s is the server %j", async (kind, up, expected) => {
  const files = {
    "agent-serve.yaml": stringify({ mcp: { servers: { up } } }),
    "agents/a.md": card({ servers: ["up"] }),
  };
  expect((await problemsOf(files))[kind]).toContain(expected);
});

test("a slip in a placeholder for the caller is pointed out", async () => {
  const http_tools = [{ name: "t", description: "Asks.", url: "http://127.0.0.1:0/{{caller.email}}" }];
  const files = { "agents/a.md": card({ http_tools }), "agents/b.md": card({}, "{{caller.email}} {{ caller.name }}") };
  const { errors, warnings } = await problemsOf(files);
  expect([errors, warnings].map((told) => told.match(/Write \{\{caller.name\}\} or/g).length)).toEqual([1, 2]);
});

test("in an app, a person connects by the app's own sign-in, also while their run waits across a restart", async () => {
  const [notes, model] = [await oauthUpstream(), await scriptedModel(callThenRelay("notes__find"))];
  onTestFinished(() => Promise.all([notes.close(), model.close()]));
  const servers = { notes: { url: notes.url, auth: { per_user: true } } };
  const folder = workspace({
    "agent-serve.yaml": stringify({ mcp: { servers } }),
    "agents/a.md": card({ servers: ["notes"] }),
  });
  const warnings = [];
  const log = { debug() {}, info() {}, warn: (message) => warnings.push(message), error() {} };
  const options = {
    workspace: folder,
    agentCards: "agents",
    model: model.model,
    store: `sqlite:${join(folder, "s.db")}`,
    log,
  };
  let middleware;
  const app = express().use("/ai", (...given) => middleware(...given));
  const publicUrl = `${await listenInTest(createServer(app))}/ai`;
  async function start(key = SECRET_KEY) {
    const harness = await createHarness({ ...options, env: { ...model.env, ...key } });
    onTestFinished(() => harness.close());
    const authenticate = ({ headers }) => headers["x-person"];
    middleware = await harness.middleware({ authenticate, publicUrl, routes: ["connections"] });
    return harness;
  }
  async function linkOf(run) {
    for await (const { question } of run) if (question) return question.url;
  }
  await expect(start({})).rejects.toThrow("AGENT_SERVE_SECRET_KEY, which is not set");

  const before = await start();
  await expect(before.run("a", "go").result).rejects.toThrow("this caller has no name");
  const run = before.run("a", "go", bob);
  const link = await linkOf(run);
  await before.close();
  const after = await start();
  expect((await browser("ann")(link)).status).toBe(403);
  expect((await browser("bob")(link)).text).toContain("Connected to notes");
  expect((await after.runs.follow(run.id, bob).result).text).toContain("got found");
  expect(notes.callers()).toEqual(["bob"]);
  await after.close();

  const rekeyed = await start({ AGENT_SERVE_SECRET_KEY: "another key, of enough length" });
  expect(await linkOf(rekeyed.run("a", "go", bob))).toContain("/ai/auth/connect/notes");
  expect(warnings.join()).toContain("do not open with this AGENT_SERVE_SECRET_KEY");
});

test("check, which has no caller, neither reaches such an upstream nor doubts the approval of its tools", async () => {
  const cwd = workspace({
    "agent-serve.yaml": stringify({ mcp: { servers: { up: { ...URL_ONLY, auth: { per_user: true } } } } }),
    "agents/a.md": card({ description: "Helps.", model: "passthrough", servers: ["up"], approve: ["up__delete"] }),
  });
  const { code, stdout, stderr } = await agentServe(["check", "--connect", "--json", "--agent-cards", "agents"], {
    cwd,
  });
  expect([code, JSON.parse(stdout).errors]).toEqual([0, []]);
  expect(stdout + stderr).not.toContain("matches no tool");
});
