import { readdirSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, expect, test } from "vitest";
import { silentLog } from "../../src/base/log.ts";
import { OPERATIONS } from "../../src/fronts/rest/api-router.ts";
import { call } from "../support/http-calls.js";
import { mockIssuer } from "../support/issuer.js";
import { connectHttp, textOf } from "../support/mcp-clients.js";
import { webStage } from "../support/web-stage.js";
import { startServer } from "./start-server.js";

const METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

/** All that may answer without a token, each with a path that tries it. */
const PUBLIC = {
  "/healthz": "/healthz",
  "/readyz": "/readyz",
  "/.well-known/oauth-protected-resource": "/.well-known/oauth-protected-resource/mcp",
  "/.well-known/agent-card.json": "/.well-known/agent-card.json",
  "/": "/",
  "/console/:file": "/console/main.js",
};

const REST_PATHS = OPERATIONS.map(({ path }) => path);
const GUARDED = [
  "/mcp",
  "/metrics",
  "/ask",
  "/api{/*rest}",
  "/openapi.json",
  ...REST_PATHS,
  "/a2a/jsonrpc",
  ...["message:send", "tasks", "tasks/{id}", "extendedAgentCard", "v1/card"].map((path) => `/a2a/rest/${path}`),
  "/unknown",
];

let stage;
let issuer;
let credentials;
let anns;

const fill = (path) =>
  path
    .replace("conversations/{id}", `conversations/${anns.conversation}`)
    .replace("{id}", anns.run)
    .replace("{agent}", "helper")
    .replace("{/*rest}", "/x");

beforeAll(async () => {
  issuer = await mockIssuer();
  const tokens = [
    "--token",
    "ann:ann-secret hr:read",
    "--token",
    "bob:bob-secret",
    "--token",
    "all:all-secret *",
    "--token",
    "root:root-secret",
    "--admins",
    "root",
  ];
  const fronts = ["--transport", "http,a2a", "--instance-scope", "connection"];
  stage = await webStage([...tokens, "--oauth-issuer", issuer.url, ...fronts]);
  const aud = `${stage.url}/mcp`;
  const ask = async (prompt) => (await call(`${stage.url}/ask`, { token: "ann-secret", body: { prompt } })).json;
  anns = { conversation: (await ask("hello")).conversation_id, run: (await ask("erase")).id };
  credentials = {
    "no token": undefined,
    "a wrong token": "ann-secret2",
    "an expired token": await issuer.sign({ aud, exp: 1 }),
    "a token for another audience": await issuer.sign({ aud: "https://other.test/mcp" }),
    "another token's name": "bob-secret",
    "every scope": "all-secret",
    "an OAuth subject of an admin's name": await issuer.sign({ aud, sub: "root" }),
    "an OAuth subject of the same name": await issuer.sign({ aud, sub: "ann" }),
  };
});

afterAll(async () => {
  await stage?.close();
  await issuer?.close();
});

test("every route of every front is in the tables of this file", async () => {
  const { harness } = await startServer();
  const source = fileURLToPath(new URL("../../src/", import.meta.url));
  const pathsOf = (router) => (router?.stack ?? []).flatMap((layer) => layer.route?.path ?? "(middleware)");
  const found = { public: [], guarded: [] };
  for (const file of readdirSync(source, { recursive: true }).filter((name) => name.endsWith(".ts"))) {
    const name = /export (?:async )?function (\w+OverHttp)\(/.exec(readFileSync(source + file, "utf8"))?.[1];
    if (!name) continue;
    const front = await (await import(source + file))[name]({ harness, log: silentLog, name: "test" });
    found.public.push(...pathsOf(front.publicRoutes));
    found.guarded.push(...pathsOf(front.routes));
    await front.close();
  }
  expect(found.guarded).toContain("/mcp");
  expect(Object.keys(PUBLIC)).toEqual(expect.arrayContaining(found.public));
  // Middleware among the guarded routes cannot be reached without a token, as "/unknown" shows.
  expect([...GUARDED, "(middleware)"]).toEqual(expect.arrayContaining(found.guarded));
});

test.each(["no token", "a wrong token", "an expired token", "a token for another audience"])(
  "with %s, every method of every route is refused, but for reading the public ones",
  async (kind) => {
    const asked = stage.model.requests.length;
    const open = Object.values(PUBLIC);
    for (const path of [...GUARDED.map(fill), ...open]) {
      const statusOf = async (method) => {
        const body = method === "POST" ? { prompt: "hello" } : undefined;
        return (await call(stage.url + path, { method, body, token: credentials[kind] })).status;
      };
      const expected = METHODS.map((method) => (open.includes(path) && ["GET", "HEAD"].includes(method) ? 200 : 401));
      expect({ path, statuses: await Promise.all(METHODS.map(statusOf)) }).toEqual({ path, statuses: expected });
    }
    expect(stage.model.requests).toHaveLength(asked);
  },
);

const STRANGERS = ["another token's name", "an OAuth subject of the same name"];

test.each(STRANGERS)("to %s, a principal's runs, conversations and agents do not exist over REST", async (kind) => {
  const send = (path, options) => call(stage.url + path, { token: credentials[kind], ...options });
  for (const { method, path } of OPERATIONS.filter(({ path }) => path.includes("{"))) {
    const body = method !== "post" ? undefined : path.includes("{agent}") ? { prompt: "hello" } : {};
    const { json } = await send(fill(path.replace("{agent}", "payroll")), { body, method });
    expect({ path, ...json }).toMatchObject({
      path,
      status: 404,
      code: expect.stringMatching(/^unknown_(run|agent|conversation|upstream)$/),
    });
  }
  for (const path of ["/ask", "/api/agents/helper/runs"]) {
    const { json } = await send(path, { body: { prompt: "hello", conversation_id: anns.conversation } });
    expect(json).toMatchObject({ status: 404, code: "unknown_conversation" });
  }
  expect((await send("/api/runs")).json.runs).toEqual([]);
  expect((await send("/api/conversations")).json.conversations).toEqual([]);
  for (const path of ["/api/agents", "/openapi.json"]) {
    expect((await send(path)).text).not.toContain("payroll");
    expect((await send(path, { token: "ann-secret" })).text).toContain("payroll");
  }
  expect((await send(`/api/runs/${anns.run}`, { token: "ann-secret" })).json.state).toBe("waiting");
});

test.each(STRANGERS)("to %s, a principal's sessions, runs, tasks and agents do not exist over MCP", async (kind) => {
  const token = credentials[kind];
  const ann = await connectHttp(stage.url, { token: "ann-secret" });
  const headers = { accept: "application/json, text/event-stream", "mcp-session-id": ann.transport.sessionId };
  for (const method of ["POST", "GET", "DELETE"]) {
    const body = method === "POST" ? { jsonrpc: "2.0", id: 1, method: "tools/list" } : undefined;
    expect([method, (await call(`${stage.url}/mcp`, { method, body, headers, token })).status]).toEqual([method, 404]);
  }
  expect((await ann.tools()).map(({ name }) => name)).toContain("payroll");

  const stranger = await connectHttp(stage.url, { token, client: "modern", tasks: true });
  expect((await stranger.tools()).map(({ name }) => name)).not.toContain("payroll");
  for (const tool of ["run_status", "run_cancel", "run_reply"]) {
    expect(textOf(await stranger.call(tool, { run_id: anns.run }))).toContain("There is no run");
  }
  expect((await stranger.call("plain", { message: "hello", conversation_id: anns.conversation })).isError).toBe(true);
  await expect(stranger.tasks.get(anns.run)).rejects.toThrow(/not found|unknown/i);
  await expect(stranger.tasks.cancel(anns.run)).rejects.toThrow(/not found|unknown/i);
  expect((await call(`${stage.url}/api/runs/${anns.run}`, { token: "ann-secret" })).json.state).toBe("waiting");
});

/** The routes with no id in their path, by what they give. A new one has to be put here. */
const FOR_ADMINS = ["/api/usage", "/api/audit"];
const OF_THE_CALLER = [
  "/api",
  "/api/agents",
  "/api/runs",
  "/api/approvals",
  "/api/clients",
  "/api/usage/me",
  "/api/conversations",
  "/api/connections",
  "/api/events",
  "/openapi.json",
];

test.each([...STRANGERS, "every scope", "an OAuth subject of an admin's name"])(
  "to %s, the admins' routes are refused, and no list has anything of another's",
  async (kind) => {
    const lists = OPERATIONS.filter(({ method, path }) => method === "get" && !path.includes("{"));
    expect([...FOR_ADMINS, ...OF_THE_CALLER]).toEqual(expect.arrayContaining(lists.map(({ path }) => path)));
    for (const path of [...FOR_ADMINS, "/api/runs?principal=ann", "/api/runs?principal="]) {
      const statuses = [credentials[kind], "root-secret"].map(
        async (token) => (await call(stage.url + path, { token })).status,
      );
      expect([path, ...(await Promise.all(statuses))]).toEqual([path, 403, 200]);
    }
    for (const path of OF_THE_CALLER) {
      const { status, text } = await call(stage.url + path, { token: credentials[kind] });
      expect([path, status, text.includes(anns.run), text.includes(anns.conversation)]).toEqual([
        path,
        200,
        false,
        false,
      ]);
    }
    for (const verb of ["approve", "deny", "cancel"]) {
      expect(
        (await call(`${stage.url}/api/runs/${anns.run}/${verb}`, { token: credentials[kind], body: {} })).status,
      ).toBe(404);
    }
    expect((await call(`${stage.url}/api/approvals`, { token: "ann-secret" })).text).toContain(anns.run);
  },
);

test("with a token, /metrics is Prometheus text", async () => {
  const { headers, text } = await call(`${stage.url}/metrics`, { token: "bob-secret" });
  expect(headers["content-type"]).toContain("version=0.0.4");
  expect(text).toMatch(/^# TYPE /m);
});
