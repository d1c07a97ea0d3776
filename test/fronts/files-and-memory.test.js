import { cpSync, existsSync, mkdirSync, readFileSync, symlinkSync, utimesSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, expect, test } from "vitest";
import { defineAgent } from "../../src/index.ts";
import { scriptedModel } from "../../src/testing/index.ts";
import { eventually } from "../store/records.js";
import { acpClient } from "../support/acp-client.js";
import { calls, last } from "../support/harness.js";
import { call } from "../support/http-calls.js";
import { openLibrary } from "../support/library.js";
import { CLIENTS, connectHttp, connectStdio, textOf } from "../support/mcp-clients.js";
import { agentServe, serveHttp } from "../support/serve.js";
import { card, newFolder, removeFolder, workspace, writeFiles } from "../support/workspace.js";

const CSV = "region,sold\nNörth,120\n";
const [ANN, BOB] = ["ann-secret-0123456789", "bob-secret-0123456789"];

/** The message is the path to write the CSV to. */
const script = (request) =>
  last(request).role === "tool" ? "Done." : calls("write_file", { file_path: last(request).content, content: CSV });

let model;
let server;
let cwd;
const options = () => ({ cwd, env: model.env });
const cards = () => ["--agent-cards", "reporter.md", "--agent-cards", "keeper.md", "--model", model.model];

beforeAll(async () => {
  model = await scriptedModel(script);
  cwd = newFolder();
  cpSync(fileURLToPath(new URL("../../examples/report-writer", import.meta.url)), cwd, { recursive: true });
  writeFiles(cwd, { "keeper.md": card({ memory: true, use_history: false }) });
  const tokens = ["--token", `ann:${ANN}`, "--token", `bob:${BOB}`];
  server = await serveHttp([...cards(), ...tokens, "--transport", "http,a2a"], { ...options(), keep: true });
});

afterAll(async () => {
  await Promise.all([server?.stop(), model?.close()]);
  removeFolder(cwd);
});

const ask = async (agent, prompt, token = ANN) =>
  (await call(`${server.url}/ask`, { body: { agent, prompt }, token })).json;

test.each(CLIENTS)("the report writer's CSV is read with resources/read by its %s caller alone", async (client) => {
  const [ann, bob] = await Promise.all([ANN, BOB].map((token) => connectHttp(server.url, { client, token })));
  const result = await ann.client.callTool({ name: "reporter", arguments: { message: "/outputs/report.csv" } });
  const [, link, ...rest] = result.content;
  expect(link).toMatchObject({ type: "resource_link", name: "report.csv", mimeType: "text/csv", size: 23 });
  expect(rest).toEqual([]);
  const { uri } = link;
  expect((await ann.client.readResource({ uri })).contents).toEqual([{ uri, mimeType: "text/csv", text: CSV }]);
  await expect(bob.client.readResource({ uri })).rejects.toThrow(/not found/i);
});

test("REST gives a file as a download that cannot run as a page", async () => {
  const { files, run_id } = await ask("reporter", '/outputs/sub/a "b".html');
  const { status, headers, text } = await call(server.url + files[0].url, { token: ANN });
  expect([status, text]).toEqual([200, CSV]);
  expect(headers).toMatchObject({
    "content-type": "application/octet-stream",
    "content-disposition": 'attachment; filename="a \\"b\\".html"',
    "content-security-policy": expect.stringContaining("sandbox"),
    "x-content-type-options": "nosniff",
  });
  const statusOf = async (name, token) =>
    (await call(`${server.url}/api/runs/${run_id}/files/${name}`, { token })).status;
  expect(await statusOf("sub/a%20%22b%22.html", ANN)).toBe(200);
  expect(await statusOf("sub/a%20%22b%22.html", BOB)).toBe(404);
  expect(await statusOf("other.csv", ANN)).toBe(404);
});

test("A2A gives each file as an artifact", async () => {
  const message = { messageId: "m", role: "ROLE_USER", parts: [{ text: "/outputs/report.csv" }] };
  const body = { jsonrpc: "2.0", id: 1, method: "SendMessage", params: { message } };
  const { json } = await call(`${server.url}/a2a/jsonrpc`, { body, token: ANN, headers: { "A2A-Version": "1.0" } });
  const raw = Buffer.from(CSV).toString("base64");
  expect(json.result.task.artifacts).toMatchObject([
    { name: "response", parts: [{ text: "Done." }] },
    { name: "report.csv", parts: [{ raw, filename: "report.csv", mediaType: "text/csv" }] },
  ]);
});

test("on stdio the text gives a real path, which goes once the store has no such run", async () => {
  const stale = join(cwd, ".agent-serve", "outputs", "run_gone");
  mkdirSync(stale, { recursive: true });
  utimesSync(stale, 1, 1);
  const { client } = await connectStdio(cards(), options());
  const result = await client.callTool({ name: "reporter", arguments: { message: "/outputs/report.csv" } });
  const path = textOf(result).split("\n").at(-1);
  expect(dirname(dirname(path))).toBe(dirname(stale));
  expect((await client.readResource({ uri: result.content[1].uri })).contents[0].text).toBe(CSV);
  await eventually(() => expect(existsSync(stale)).toBe(false));
  expect(readFileSync(path, "utf8")).toBe(CSV);
});

test("an editor gets a link to a real file", async () => {
  const editor = await acpClient([...cards(), "--no-home"], options());
  const { updates } = await (await editor.newSession()).prompt("/outputs/report.csv");
  const link = updates.find(({ content }) => content?.type === "resource_link").content;
  expect(readFileSync(new URL(link.uri), "utf8")).toBe(CSV);
});

test("the library gives the bytes", async () => {
  const agent = defineAgent({ name: "writer", card: { builtin_tools: ["write_file"] } });
  const { harness } = await openLibrary([agent], script);
  const { files } = await harness.run(agent, "/outputs/report.csv").result;
  expect(files).toEqual([{ name: "report.csv", mimeType: "text/csv", bytes: Buffer.from(CSV) }]);
});

test("run --output-dir saves the files, and follows no link out of the folder", async () => {
  const run = (path, ...more) =>
    agentServe(["run", "reporter", path, ...cards(), "--output-dir", "out", ...more], options());
  expect(await run("/outputs/.git/report.csv", "--record", "off")).toMatchObject({ code: 0, stdout: "Done.\n" });
  expect(readFileSync(join(cwd, "out", "_.git", "report.csv"), "utf8")).toBe(CSV);
  const outside = workspace();
  symlinkSync(outside, join(cwd, "out", "link"));
  expect(await run("/outputs/link/report.csv")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("is a link"),
  });
  expect(existsSync(join(outside, "report.csv"))).toBe(false);
});

test("a caller reads and clears their own memory over REST, and the operator anybody's", async () => {
  expect(server.stderr()).toMatch(/In shared scope, what keeper takes from one caller's memory/);
  const url = `${server.url}/api/agents/keeper/memory`;
  const memory = (...words) => agentServe(["memory", ...words], options());
  await ask("keeper", "/memories/ann.md");
  await ask("keeper", "/memories/bob.md", BOB);
  await agentServe(["run", "keeper", "/memories/mine.md", ...cards()], options());
  expect((await call(url, { token: BOB })).json).toEqual({
    scope: "user",
    files: [{ path: "/memories/bob.md", text: CSV }],
  });
  expect((await call(url, { token: BOB, method: "DELETE" })).status).toBe(204);
  expect((await call(url.replace("keeper", "nobody"), { token: BOB })).status).toBe(404);

  const [listed, shown, unclear] = await Promise.all([
    memory("list", "--json"),
    memory("show", "keeper", "--principal", "ann"),
    memory("clear", "keeper"),
  ]);
  expect(JSON.parse(listed.stdout).map(({ principal }) => principal)).toEqual(["ann", "anonymous"]);
  expect(shown.stdout).toBe(`==> keeper for ann: /memories/ann.md\n${CSV}\n`);
  expect(unclear).toMatchObject({ code: 2, stderr: expect.stringContaining("--principal") });
  expect((await memory("clear", "keeper", "--principal", "ann")).stdout).toBe(
    "Cleared the memory of keeper for ann.\n",
  );
  expect((await call(url, { token: ANN })).json.files).toEqual([]);
});
