import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";
import { McpServer as OldMcpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { McpServer } from "@modelcontextprotocol/server";
import { expect, test } from "vitest";
import { forwardedToken, huggingFaceHeaders } from "../../../src/tools/upstream/hugging-face.ts";
import { launchOf } from "../../../src/tools/upstream/stdio-transport.ts";
import { httpUpstream, STDIO_MOCK, stdioUpstream } from "../../support/mock-upstream.js";
import { workspace } from "../../support/workspace.js";
import { rig, serverOf } from "./rig.js";

test.each([
  ["as written", { path: "/api" }, "/api"],
  ["with /mcp", { path: "/api/mcp", era: "modern" }, "/api/"],
  ["as SSE", { path: "/events", era: "sse" }, "/events"],
])("a URL is reached %s, with its headers", async (_how, options, path) => {
  const mock = await httpUpstream(options);
  const up = rig({ url: `${mock.origin}${path}`, headers: { "X-Team": "a" } });
  expect(await up.text("echo", { text: "hi" })).toBe("hi");
  expect(new Set(mock.events().map(({ headers }) => headers["x-team"]))).toEqual(new Set(["a"]));
});

test("a page at the URL does not hide the server at /mcp, and no server at all is reported by the URL", async () => {
  const guard = ({ url }, response) =>
    url === "/" && response.writeHead(200, { "content-type": "text/html" }).end("<p>");
  const mock = await httpUpstream({ guard });
  expect(await rig({ url: mock.origin }).text("echo", { text: "hi" })).toBe("hi");
  await expect(rig({ url: `${mock.origin}/wrong` }).list()).rejects.toThrow(`${mock.origin}/wrong: HTTP 404`);
});

test("a password in the URL becomes a header, and no credential is quoted in an error", async () => {
  const guard = ({ headers, url }, response) => response.writeHead(400).end(`Bad: ${headers["x-key"]} ${url}`);
  const refusing = await httpUpstream({ guard });
  const up = rig({ url: `${refusing.url}?key=query-secret`, headers: { "x-key": "header-secret" } });
  await expect(up.list()).rejects.toThrow("Bad: [redacted] /mcp?key=[redacted]");

  const mock = await httpUpstream();
  await expect(rig({ ...mock.config, headers: { "x-key": "a\nb" } }).list()).rejects.toThrow('"x-key" has a character');
  await rig({ url: mock.url.replace("//", "//ada:p%40ss@") }).list();
  expect(mock.events("initialize")[0].headers.authorization).toBe(`Basic ${btoa("ada:p@ss")}`);
});

test("protocol_mode chooses the era", async () => {
  const mock = await httpUpstream({ era: "both" });
  await rig({ ...mock.config, protocolMode: "legacy" }).list();
  expect([mock.events("server/discover").length, mock.events("initialize").length]).toEqual([0, 1]);
  await rig(mock.config).list();
  expect([mock.events("server/discover").length, mock.events("initialize").length]).toEqual([1, 1]);
  const old = await httpUpstream();
  await expect(rig({ ...old.config, protocolMode: "modern" }).list()).rejects.toThrow("2026-07-28");
});

test("a server that exits on the probe is reached without it, and is not probed again", async () => {
  const mock = stdioUpstream({ era: "legacy", exitOn: ["server/discover"] });
  const up = rig(mock.config);
  await up.call("echo");
  await up.instance().call("echo");
  expect(mock.events("server/discover")).toHaveLength(1);
});

test("a server gets its own variables and no others, and its stray output does no harm", async () => {
  const env = { ...process.env, OPENAI_API_KEY: "k1", CRM_TOKEN: "k2", OTHER_TOKEN: "k3" };
  const up = rig({ ...stdioUpstream({ noisy: true }).config, env: { CRM_TOKEN: "k2" } }, { env });
  const seen = await up.json("env");
  expect(seen).toMatchObject({ CRM_TOKEN: "k2", PATH: expect.any(String) });
  expect(Object.values(seen).filter((value) => /^k\d$/.test(value))).toEqual(["k2"]);
  expect((await up.text("big", { length: 12_000_000 })).length).toBe(12_000_000);
});

test("a server that cannot start says why, without its secrets", async () => {
  const missing = /upstream "up": The program "no-such-program" was not found on PATH \(.+\).*absolute path/;
  await expect(rig({ command: "no-such-program" }).list()).rejects.toThrow(missing);
  await expect(rig({ command: "./gone.py" }).list()).rejects.toThrow(/The script .*gone.py does not exist/);
  await expect(rig({ command: "https://example.com/server.js" }).list()).rejects.toThrow("Its command is a URL");
  const args = ["-e", "console.error('Bad key', process.env.API_KEY); process.exit(2)"];
  const crashing = rig({ command: "node", args, env: { API_KEY: "very-secret" } });
  await expect(crashing.list()).rejects.toThrow("exited with code 2. It printed:\nBad key [redacted]");
  const deep = "Error.stackTraceLimit = 50; (function down(n) { n ? down(n - 1) : require('not-installed'); })(50)";
  await expect(rig({ command: "node", args: ["-e", deep] }).list()).rejects.toThrow("Cannot find module");
});

test.each([
  ["server.mjs", `import ${JSON.stringify(pathToFileURL(STDIO_MOCK))};`],
  [
    "server.ts",
    `import { McpServer } from ${JSON.stringify(createRequire(import.meta.url).resolve("@modelcontextprotocol/server"))};
     import { serveStdio } from ${JSON.stringify(createRequire(import.meta.url).resolve("@modelcontextprotocol/server/stdio"))};
     enum Kind { Text = "text" }
     serveStdio((): McpServer => {
       const server = new McpServer({ name: "typed", version: "1" });
       server.registerTool("argv", {}, () => ({ content: [{ type: Kind.Text, text: JSON.stringify(process.argv.slice(3)) }] }));
       return server;
     });`,
  ],
])("the script %s runs with no build step, and gets its arguments", async (name, source) => {
  const up = rig(
    { command: `./my servers/${name}`, args: ["{}", "a b"] },
    { workspace: workspace({ [`my servers/${name}`]: source }) },
  );
  expect(await up.json("argv")).toEqual(["a b"]);
});

test("a Python script runs with uv if it declares its needs, else in its virtual environment", () => {
  const python = process.platform === "win32" ? ".venv/Scripts/python.exe" : ".venv/bin/python";
  const folder = workspace({ "a.py": "# /// script\r\n# ///\r\n", "b.py": "", "app/c.py": "", [`app/${python}`]: "" });
  const commandOf = (command) =>
    launchOf({ server: serverOf({ command }), project: { workspace: folder, env: {} } }).command;
  expect(commandOf("a.py")).toBe("uv");
  expect(commandOf("b.py")).toMatch(/^python3?$/);
  expect(commandOf("app/c.py")).toContain(".venv");
});

test.each([
  ["2", McpServer],
  ["1", OldMcpServer],
])("an in-process server of SDK version %s is made once for each instance", async (_version, Server) => {
  const up = rig({
    create() {
      let count = 0;
      const server = new Server({ name: "own", version: "1" });
      server.registerTool("count", {}, () => ({ content: [{ type: "text", text: String(++count) }] }));
      return server;
    },
  });
  expect([await up.text("count"), await up.text("count"), await up.instance().text("count")]).toEqual(["1", "2", "1"]);
});

test("a function that gives no server is reported", async () => {
  await expect(rig({ create: () => ({}) }).list()).rejects.toThrow("must return a new McpServer");
});

test.each([
  ["https://huggingface.co/mcp", {}, { authorization: "Bearer operator" }],
  ["https://a-b.hf.space/mcp", {}, { "x-hf-authorization": "Bearer operator" }],
  ["https://hf.co/mcp", { auth: { forward: "huggingface" } }, { authorization: "Bearer caller" }],
  ["https://hf.co/mcp", { auth: { forward: "huggingface" }, anonymous: true }, {}],
  ["https://hf.co/mcp", { headers: { Authorization: "Bearer own" } }, {}],
  ["http://hf.co/mcp", {}, {}],
  ["https://hf.co.example.com/mcp", { auth: { forward: "huggingface" } }, {}],
  ["https://hf.co@example.com/mcp", {}, {}],
  ["https://nothf.space/mcp", {}, {}],
])("the Hugging Face headers for %s with %j are %j", (url, { anonymous, ...settings }, headers) => {
  const server = serverOf({ url, ...settings });
  const callerToken = forwardedToken(server, anonymous ? undefined : { huggingFaceToken: "caller" });
  expect(huggingFaceHeaders({ server, callerToken, project: { env: { HF_TOKEN: "operator" } } })).toEqual(headers);
});

test("a tool's target is the same at each start, and changes with where its server is", async () => {
  const upstream = await httpUpstream();
  const targetWith = async (headers) => (await rig({ url: upstream.url, headers }).list()).tools[0].target;
  const staging = await targetWith({ "x-stage": "staging", "x-key": "k" });
  expect(await targetWith({ "x-key": "k", "x-stage": "staging" })).toBe(staging);
  expect(await targetWith({ "x-stage": "prod", "x-key": "k" })).not.toBe(staging);
});
