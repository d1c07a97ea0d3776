import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { scriptedModel } from "../../src/testing/index.ts";
import { connectA2a, textOfTask } from "../support/a2a-client.js";
import { calls, last } from "../support/harness.js";
import { call } from "../support/http-calls.js";
import { connectHttp, textOf } from "../support/mcp-clients.js";
import { agentServe, serveHttp } from "../support/serve.js";
import { card, newFolder, removeFolder, writeFiles } from "../support/workspace.js";

const LONG = Array.from({ length: 3000 }, (_, at) => at).join(" ");
const usage = { inputTokens: 1000, outputTokens: 500 };
const FILES = {
  "agent-serve.yaml": "prices:\n  generic.scripted: { input: 2, output: 10 }\n",
  "agents/reader.md": card({ function_tools: ["tools.js:look"], use_history: false }, "You read."),
  "agents/payer.md": card({ function_tools: ["tools.js:pay"], approve: ["pay"], use_history: false }),
  "agents/unpriced.md": card({ model: "generic.other", use_history: false }),
  "agents/tools.js": `
    export const look = { description: "Looks.", input: { type: "object" }, run: () => ${JSON.stringify(LONG)} };
    export const pay = { description: "Pays.", input: { type: "object" }, run: ({ to }) => "paid " + to };`,
};

function script(request) {
  const [{ role, content }, said] = [last(request), request.messages[1].content];
  if (said === "fail") return { status: 400, body: { error: { message: "Unwell." } } };
  if (role === "user" && said.startsWith("look")) return { ...calls("look", { at: LONG }), usage };
  if (role === "user" && said.startsWith("pay")) return { ...calls("pay", { to: "first-payee" }), usage };
  if (content === "paid first-payee" && said === "pay twice") return calls("pay", { to: "second-payee" });
  return { text: `answer to ${said}`, usage };
}

async function stage(...flags) {
  const cwd = newFolder();
  writeFiles(cwd, FILES);
  const model = await scriptedModel(script);
  const options = { cwd, env: model.env };
  const cards = ["--agent-cards", "agents", "--model", model.model];
  const server = await serveHttp([...cards, ...flags], { ...options, keep: true });
  const rest = async (path, body) => (await call(server.url + path, { body })).json;
  return {
    ...{ model, server, cwd, cards, rest },
    ask: (agent, prompt) => rest(`/api/agents/${agent}/runs`, { prompt }),
    command: (...words) => agentServe(words, options),
    async close() {
      await server.stop();
      await model.close();
      removeFolder(cwd);
    },
  };
}

describe("by default", () => {
  let it;
  beforeAll(async () => {
    it = await stage();
  });
  afterAll(() => it?.close());

  test("each step can be read whole, and a model's input is what it was sent", async () => {
    const { id, steps } = await it.ask("reader", "look here");
    const [tool, model] = steps.slice(-2);
    expect(tool.output.length).toBeLessThan(LONG.length);
    expect(await it.rest(`/api/runs/${id}/steps/${tool.id}`)).toMatchObject({ input: { at: LONG }, output: LONG });

    const sent = it.model.requests.at(-1);
    const { input, output } = await it.rest(`/api/runs/${id}/steps/${model.id}`);
    expect(input.instruction).toBe(sent.messages[0].content);
    expect(input.messages.map(({ role }) => role)).toEqual(["user", "assistant", "tool"]);
    expect(input.messages[2].content).toEqual([{ type: "text", text: sent.messages[3].content }]);
    expect(input.tools).toMatchObject(sent.tools.map(({ function: { name, description } }) => ({ name, description })));
    expect(output.content).toEqual([{ type: "text", text: "answer to look here" }]);

    const shown = await it.command("runs", "show", id, "--step", model.id, "--json");
    expect(JSON.parse(shown.stdout)).toMatchObject({ input, output });
    expect(await it.rest(`/api/runs/${id}/steps/9.9`)).toMatchObject({ status: 404 });
  });

  test("every result names its run and its cost, and an unknown price is absent", async () => {
    const client = await connectHttp(it.server.url);
    const { _meta } = await client.call("reader", { message: "look there" });
    expect(_meta).toMatchObject({ run_state: "completed", usage: { cost_usd: 0.014 } });
    expect((await it.rest(`/api/runs/${_meta.run_id}`)).usage.cost_usd).toBe(0.014);
    expect(textOf(await client.call("run_status", { run_id: _meta.run_id }))).toBe("answer to look there");
    expect((await it.command("runs", "show", _meta.run_id)).stdout).toContain("$0.014");

    const failed = await client.call("reader", { message: "fail" });
    expect(failed._meta).toMatchObject({ run_id: expect.any(String), run_state: "failed" });
    const { usage: unpriced } = await it.ask("unpriced", "hello");
    expect([unpriced.input_tokens, "cost_usd" in unpriced]).toEqual([1000, false]);
  });

  test("runs are filtered, searched and paged", async () => {
    const ids = [];
    for (const word of ["Zebra 100%", "zebra_b", "yak", "zebra c"]) ids.unshift((await it.ask("reader", word)).id);
    const other = await it.ask("unpriced", "zebra d");
    const listed = async (query) => (await it.rest(`/api/runs?${new URLSearchParams(query)}`)).runs.map(({ id }) => id);
    expect(await listed({ q: "ZEBRA", agent: "reader" })).toEqual([ids[0], ids[2], ids[3]]);
    expect(await listed({ q: "answer to yak" })).toEqual([ids[1]]);
    expect(await listed({ q: "a 100%" })).toEqual([ids[3]]);
    expect(await listed({ q: "zebra_" })).toEqual([ids[2]]);
    expect(await listed({ q: "zebra", state: "failed" })).toEqual([]);
    expect(await listed({ since: other.created_at })).toEqual([other.id]);

    const paged = [];
    for (let page = {}; page.next_cursor || !page.runs; paged.push(...page.runs.map(({ id }) => id))) {
      page = await it.rest(`/api/runs?limit=2${page.next_cursor ? `&cursor=${page.next_cursor}` : ""}`);
    }
    expect(paged).toEqual(await listed({ limit: 500 }));
    expect(await it.rest("/api/runs?cursor=nonsense")).toMatchObject({ status: 422 });

    const flags = ["--search", "yak", "--agent", "reader", "--state", "completed", "--since", "1h", "--json"];
    expect(JSON.parse((await it.command("runs", "list", ...flags)).stdout)).toMatchObject([{ id: ids[1] }]);
  });

  test("approving twice does not approve the next call, until that has been shown", async () => {
    const { id } = await it.ask("payer", "pay twice");
    const approve = () => call(`${it.server.url}/api/runs/${id}/approve`, { body: {} });
    expect((await approve()).status).toBe(204);
    const refusal = async () => (await approve()).json?.detail;
    await expect.poll(refusal, { timeout: 30_000 }).toContain("nobody has seen");
    expect((await it.rest(`/api/runs/${id}`)).questions).toMatchObject([{ arguments: { to: "second-payee" } }]);
    expect((await approve()).status).toBe(204);
    expect((await it.rest(`/api/runs/${id}?wait_seconds=30`)).state).toBe("completed");
  });

  test("the run command records too, and shows the cost", async () => {
    const { stderr } = await it.command("run", "reader", "from the terminal", ...it.cards);
    expect(stderr).toContain("$0.007");
    expect((await it.rest("/api/runs?q=from+the+terminal")).runs).toMatchObject([{ front: "terminal" }]);
  });
});

test.for([
  ["metadata", 2],
  ["off", 1],
])("--record %s leaves no text in the store, not even of a run that waited", async ([level, stored]) => {
  const it = await stage("--record", level);
  onTestFinished(() => it.close());
  const client = await connectHttp(it.server.url);
  const { _meta } = await client.call("reader", { message: "look private-words" });
  expect(textOf(await client.call("run_status", { run_id: _meta.run_id }))).toBe("answer to look private-words");
  const { id } = await it.ask("payer", "pay private-words");
  await it.rest(`/api/runs/${id}/approve`, {});
  expect((await it.rest(`/api/runs/${id}?wait_seconds=30`)).result.answer).toBe("answer to pay private-words");
  await client.close();
  await it.server.stop();

  const runs = JSON.parse((await it.command("runs", "list", "--json")).stdout);
  expect(runs).toHaveLength(stored);
  expect(runs.at(-1)).toMatchObject({ state: "completed", usage: { costUsd: 0.014, toolCalls: 1 } });
  expect(runs.at(-1).steps.map(({ kind }) => kind)).toEqual(["agent", "model", "tool", "model"]);
  const home = join(it.cwd, ".agent-serve");
  const paths = readdirSync(home).map((name) => join(home, name));
  const bytes = paths.map((path) => (statSync(path).isFile() ? readFileSync(path, "latin1") : "")).join("");
  expect(bytes).toContain(id);
  expect(["private-words", "first-payee", LONG.slice(0, 99)].filter((text) => bytes.includes(text))).toEqual([]);
});

test("an A2A task whose answer was not kept has no artifact that could pass for it", async () => {
  const flags = ["--record", "metadata", "--transport", "a2a"];
  const it = await stage(...flags);
  onTestFinished(() => it.close());
  const { id, artifacts } = await (await connectA2a(it.server.url)).send("hi", { agent: "reader" });
  expect(artifacts).toHaveLength(1);
  await it.server.stop();
  const next = await serveHttp([...it.cards, ...flags], { cwd: it.cwd, env: it.model.env });
  const task = await (await connectA2a(next.url)).get(id);
  expect([task.artifacts, textOfTask(task)]).toEqual([undefined, expect.stringContaining("did not keep its text")]);
});

test("a store that cannot be written fails no answer that needs none", async () => {
  const it = await stage();
  onTestFinished(() => it.close());
  writeFiles(it.cwd, { ".agent-serve/store.db": "This is not a database, and it is long enough to be read as one." });
  expect((await it.ask("reader", "hello")).result.answer).toBe("answer to hello");
  await it.server.waitForStderr(/answered, but not recorded/);
});
