import { once } from "node:events";
import { request } from "node:http";
import { gzipSync } from "node:zlib";
import express, { Router } from "express";
import { expect, onTestFinished, test } from "vitest";
import { silentLog } from "../../src/base/log.ts";
import { guardedRoutes } from "../../src/http/guarded-routes.ts";
import { call } from "../support/http-calls.js";
import { listenWith } from "../support/loopback.js";
import { workspace } from "../support/workspace.js";
import { startServer } from "./start-server.js";

const SMALL_LIMIT = { "agent-serve.yaml": "limits:\n  request_bytes: 1000\n" };
const bodyOf = (bytes) => JSON.stringify({ a: "x".repeat(bytes - 8) });

test("a port in use is named, with the flag that picks another", async () => {
  const { port } = await startServer();
  await expect(startServer({ port: Number(port) })).rejects.toMatchObject({
    code: "start_failed",
    message: expect.stringMatching(new RegExp(`Port ${port} .* already in use.*--port`)),
  });
});

test.each([
  ["malformed", "{", {}, 400, -32700, /not valid JSON/],
  ["oversized", bodyOf(1001), {}, 413, -32600, /1000 bytes \(limits.request_bytes\)/],
  ["oversized and chunked", bodyOf(5000), { "transfer-encoding": "chunked" }, 413, -32600, /request_bytes/],
  ["oversized once inflated", gzipSync(bodyOf(100_000)), { "content-encoding": "gzip" }, 413, -32600, /request_bytes/],
  ["in an unknown charset", "{}", { "content-type": "application/json; charset=ebcdic" }, 415, -32600, /charset/],
])("a body that is %s gets a JSON error in the caller's protocol", async (_, body, headers, status, code, detail) => {
  const { url } = await startServer({ files: SMALL_LIMIT });
  const problem = await call(`${url}/echo`, { body, headers });
  expect(problem.headers["content-type"]).toContain("application/problem+json");
  expect(problem).toMatchObject({ status, json: { status, detail: expect.stringMatching(detail) } });
  for (const path of ["/mcp", "/a2a/jsonrpc"]) {
    const error = { code, message: expect.stringMatching(detail) };
    expect(await call(url + path, { body, headers })).toMatchObject({
      status,
      json: { jsonrpc: "2.0", id: null, error },
    });
  }
});

test("a body at the limit is read, and so is one with a byte order mark", async () => {
  const { url } = await startServer({ files: SMALL_LIMIT });
  expect((await call(`${url}/echo`, { body: bodyOf(1000) })).json.body.a).toHaveLength(992);
  expect((await call(`${url}/echo`, { body: '\uFEFF{"a":"é"}' })).json.body).toEqual({ a: "é" });
});

test("a body that is announced as too large is refused before it is sent", async () => {
  const { url } = await startServer();
  expect((await call(`${url}/echo`, { body: "{", headers: { "content-length": 2 ** 34 } })).status).toBe(413);
});

test("a body of unknown length is refused before its end", async () => {
  const { url } = await startServer({ files: SMALL_LIMIT });
  const sent = request(`${url}/echo`, { method: "POST", headers: { "content-type": "application/json" } });
  sent.write(bodyOf(5000));
  const [response] = await once(sent, "response");
  sent.end();
  expect(response.resume().statusCode).toBe(413);
});

test("an unknown path and a fault of ours are problems, and the cause goes only to the log", async () => {
  const { url, logged } = await startServer();
  expect((await call(`${url}/nothing`)).json).toMatchObject({ status: 404, code: "not_found" });
  const broken = await call(`${url}/broken`);
  expect(broken.json).toMatchObject({ status: 500, code: "internal" });
  expect(broken.text).not.toContain("private");
  expect(logged).toEqual(["GET /broken failed: a private cause"]);
});

test("probes need no token and no known host, and a draining server is alive but not ready", async () => {
  const { url, harness } = await startServer({ tokens: ["a:secret"] });
  const probe = async (path) => call(url + path, { headers: { host: "10.1.2.3" } });
  expect([(await probe("/healthz")).status, (await probe("/readyz")).status]).toEqual([200, 200]);
  await harness.drain(0);
  expect((await probe("/healthz")).status).toBe(200);
  expect(await probe("/readyz")).toMatchObject({ status: 503, json: { code: "shutting_down" } });
});

test("a server whose store cannot be opened is not ready, and does not tell strangers where it is", async () => {
  const folder = workspace({ "store.db": "This is not a database. ".repeat(100) });
  const { url } = await startServer({ store: `sqlite:${folder}/store.db` });
  const { status, json, text } = await call(`${url}/readyz`);
  expect([status, json.code]).toEqual([503, "store_failed"]);
  expect(text).not.toContain("store.db");
});

test("closing lets an answer on its way leave, and closes each front once", async () => {
  let closes = 0;
  let answer;
  let arrived;
  const arrival = new Promise((resolve) => {
    arrived = resolve;
  });
  const routes = Router().get("/slow", (_request, response) => {
    answer = () => response.send("whole");
    arrived();
  });
  const server = await startServer({ fronts: [{ routes, close: async () => closes++ }] });
  const pending = fetch(`${server.url}/slow`);
  await arrival;
  const closed = Promise.all([server.close(), server.close()]);
  answer();
  expect(await (await pending).text()).toBe("whole");
  await closed;
  expect(closes).toBe(1);
});

test("the guards work as middleware under a prefix of another app", async () => {
  const { harness } = await startServer();
  const front = { routes: Router().get("/who", (_request, response) => response.json(response.locals)) };
  const options = { harness, log: silentLog, host: "127.0.0.1", tokens: ["ann:secret"], fronts: [front] };
  const { url, close } = await listenWith(express().use("/agents", (await guardedRoutes(options)).routes));
  onTestFinished(close);
  expect((await call(`${url}/agents/who`)).status).toBe(401);
  expect((await call(`${url}/agents/who`, { token: "secret" })).json).toMatchObject({
    principal: { name: "ann" },
    baseUrl: `${url}/agents`,
  });
});
