import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { createServer as createTlsServer } from "node:tls";
import { gzipSync } from "node:zlib";
import { expect, onTestFinished, test } from "vitest";
import { modelFile } from "../../src/models/local/model-file.ts";
import { createFetch, reasonOf } from "../../src/net/fetch.ts";
import { HttpClient } from "../../src/net/http-client.ts";
import { proxyFor } from "../../src/net/proxy.ts";
import { scriptedModel } from "../../src/testing/index.ts";
import { listenInTest } from "../support/loopback.js";
import { httpUpstream } from "../support/mock-upstream.js";
import { certificateFor, portIn, proxyTo } from "../support/proxy.js";
import { agentServe } from "../support/serve.js";
import { card, workspace } from "../support/workspace.js";

const fetchWith = (env = {}, options = {}) => createFetch(new HttpClient(env), options);
const serve = (handler) => listenInTest(createServer(handler));
const failureOf = (promise) => promise.then(() => "no failure", reasonOf);

test.each([
  ["", "https://a.test", true],
  ["", "http://localhost:11434", false],
  ["", "http://127.0.0.2", false],
  ["", "http://[::1]:80", false],
  ["*", "https://a.test", false],
  ["b.test, A.TEST", "https://x.a.test", false],
  [".a.test", "https://a.test", false],
  ["*.a.test", "https://x.a.test.", false],
  ["a.test", "https://nota.test", true],
  ["a.test:8443", "https://a.test", true],
  ["a.test:443", "https://a.test", false],
  ["192.0.2.0/24", "http://192.0.2.7", false],
  ["192.0.2.0/99,2.7", "http://192.0.3.7", true],
  ["[2001:db8::1]:80", "http://[2001:db8:0::1]", false],
])("with NO_PROXY=%j, whether %s goes through the proxy is %s", (NO_PROXY, url, proxied) => {
  const env = { http_proxy: "proxy.test:3128", HTTPS_PROXY: "http://proxy.test:3128", NO_PROXY };
  expect(proxyFor(new URL(url), env)?.href).toBe(proxied ? "http://proxy.test:3128/" : undefined);
});

test("a model, upstreams, an HTTP tool and a card are reached through the proxy and the certificate that .env names", async () => {
  const tls = await certificateFor("model.test", "notes.test");
  const behindTls = async (url) => {
    const server = createTlsServer(tls, (socket) => {
      const plain = connect(portIn(url), "127.0.0.1").on("error", () => {});
      socket
        .on("error", () => {})
        .pipe(plain)
        .pipe(socket);
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void server.close());
    return server.address().port;
  };
  const toolCalls = [
    { name: "plain__echo", arguments: { text: "one" } },
    { name: "secure__echo", arguments: { text: "two" } },
    { name: "ping", arguments: {} },
  ];
  const model = await scriptedModel(({ messages }) =>
    messages.at(-1).role === "tool"
      ? messages
          .slice(-3)
          .map(({ content }) => content)
          .join(" ")
      : { toolCalls },
  );
  onTestFinished(() => model.close());
  const notes = await httpUpstream();
  const fields = {
    name: "far",
    mcp_connect: [
      { name: "plain", target: "http://notes.test/mcp" },
      { name: "secure", target: "https://notes.test/mcp" },
    ],
    http_tools: [{ name: "ping", description: "Pings.", url: "http://api.test/ping" }],
  };
  const api = await serve(({ url }, response) => response.end(url === "/ping" ? "three" : card(fields)));
  const proxy = await proxyTo({
    "model.test:443": await behindTls(model.env.GENERIC_BASE_URL),
    "notes.test:443": await behindTls(notes.url),
    "notes.test:80": portIn(notes.url),
    "api.test:80": portIn(api),
  });
  const address = proxy.url.replace("//", "//me:p%40ss@");
  const cwd = workspace({
    "ca.pem": tls.cert,
    ".env": `HTTP_PROXY=${address}\nhttps_proxy=${address}\nNODE_EXTRA_CA_CERTS=ca.pem`,
  });
  const args = ["run", "far", "--agent-cards", "http://api.test/far.md", "--model", model.model, "Go"];
  const { stdout, stderr } = await agentServe(args, { cwd, env: { GENERIC_BASE_URL: "https://model.test/v1" } });
  expect(stdout.trim(), stderr).toBe("one two three");
  expect(new Set(proxy.logins)).toEqual(new Set([`Basic ${btoa("me:p@ss")}`]));
});

test("a proxy that refuses, one of another kind, and an unknown issuer are each named", async () => {
  const secure = await listenInTest(
    createSecureServer(await certificateFor("a.test"), (_, response) => response.end()),
  );
  const proxy = await proxyTo({ "a.test:443": portIn(secure) });
  const fetch = fetchWith({ HTTPS_PROXY: proxy.url });
  expect(await failureOf(fetch("https://b.test"))).toMatch(/the proxy 127.0.0.1:\d+ answered HTTP 403 for b.test:443/);
  expect(await failureOf(fetch("https://a.test"))).toMatch(/self.signed.*NODE_EXTRA_CA_CERTS/);
  const socks = fetchWith({ HTTPS_PROXY: "socks5://me:secret@127.0.0.1:0" });
  expect(await failureOf(socks("https://a.test"))).toBe("HTTPS_PROXY is not an http:// or https:// URL");
});

test("fetch follows redirects as the standard says, keeps credentials from another origin, and unpacks the body", async () => {
  const other = await serve(async (request, response) => {
    const { authorization, "content-type": type } = request.headers;
    const seen = JSON.stringify({ method: request.method, authorization, type, body: await text(request) });
    response.writeHead(200, { "content-encoding": "gzip" }).end(gzipSync(seen));
  });
  const first = await serve(({ url }, response) => response.writeHead(Number(url.slice(1)), { location: other }).end());
  const init = { method: "POST", headers: { Authorization: "Bearer k" }, body: new URLSearchParams({ a: "é" }) };
  const post = async (status) => (await fetchWith()(`${first}/${status}`, init)).json();
  expect(await post(302)).toEqual({ method: "GET", body: "" });
  expect(await post(307)).toEqual({ method: "POST", type: expect.stringMatching("form-urlencoded"), body: "a=%C3%A9" });
  expect((await fetchWith()(`${first}/302`, { redirect: "manual" })).status).toBe(302);
});

test("a body fails with the signal's reason, on silence, when it is cut, and past its limit once unpacked", async () => {
  const closed = [];
  const url = await serve((request, response) => {
    closed.push(once(response, "close"));
    if (request.url === "/large")
      return response.writeHead(200, { "content-encoding": "gzip" }).end(gzipSync("x".repeat(1e6)));
    response.write("start", () => request.url === "/cut" && response.destroy());
  });
  const read = async (path, options) => (await fetchWith({}, options)(url + path)).text();
  expect(await failureOf(read("/", { silenceSeconds: 0.05 }))).toBe("nothing came for 0.05 s");
  expect(await failureOf(read("/cut"))).toBe("aborted");
  expect(await failureOf(read("/large", { mostBytes: 5000 }))).toBe("the response is over 5000 bytes");
  const stop = new AbortController();
  const reading = (await fetchWith()(url, { signal: stop.signal })).text();
  stop.abort(new Error("Enough."));
  await expect(reading).rejects.toBe(stop.signal.reason);
  await (await fetchWith()(url)).body.cancel();
  expect(await Promise.all(closed)).toHaveLength(5);
});

test("a local model's file is downloaded through the proxy, and the global fetch is left as it was", async () => {
  const file = Buffer.alloc(300_000, "GGUF");
  const hub = await serve((_, response) => response.writeHead(200, { "content-length": file.length }).end(file));
  const proxy = await proxyTo({ "hub.test:80": portIn(hub) });
  const usual = globalThis.fetch;
  const options = { env: { HTTP_PROXY: proxy.url, XDG_CACHE_HOME: workspace() } };
  const path = await modelFile("http://hub.test/tiny.gguf", options, new AbortController().signal, () => {});
  expect(readFileSync(path).equals(file)).toBe(true);
  expect(globalThis.fetch).toBe(usual);
});
