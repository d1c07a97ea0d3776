import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { call, openEvents } from "../support/http-calls.js";
import { webStage } from "../support/web-stage.js";
import { card } from "../support/workspace.js";

const files = {
  "agents/hooked.md": card({ lifecycle_hooks: { on_shutdown: "stop.js:stop" } }),
  "agents/watched.md": card({ tool_hooks: { before_llm_call: "watch.js:watch" } }),
  "agents/watch.js": "export const watch = () => {};",
  "agents/reader.md": card({ attachments: true, tool_input_schema: { type: "object", properties: { n: {} } } }),
  "notes.txt": "For the operator alone.",
  "agents/stop.js": 'import { writeFileSync } from "node:fs"; export const stop = () => writeFileSync("stopped", "");',
};

let stage;
beforeAll(async () => {
  const tokens = ["--token", "ann:ann-secret", "--token", "bob:bob-secret"];
  stage = await webStage([...tokens, "--admins", "ann", "--max-runs", "1"], { files });
});
afterAll(() => stage?.close());

const as = (name, path, body, headers) => call(`${stage.url}/api${path}`, { token: `${name}-secret`, body, headers });
const run = async (name, agent, prompt, more) => (await as(name, `/agents/${agent}/runs`, { prompt, ...more })).json;

test("only an admin replays, and only an admin on loopback writes a test, with no hook run a second time", async () => {
  const { id } = await run("bob", "hooked", "hello");
  const refusals = [
    as("bob", `/evals/${id}/replay`, {}),
    as("bob", `/evals/${id}/test`, { save: true }),
    as("ann", `/evals/${id}/test`, { save: true }, { "x-forwarded-for": "192.0.2.1" }),
  ];
  expect((await Promise.all(refusals)).map(({ status }) => status)).toEqual([403, 403, 403]);
  expect((await as("bob", `/evals/${id}/test`, {})).json.files).toHaveLength(2);
  expect(existsSync(join(stage.folder, "evals"))).toBe(false);

  expect((await as("ann", `/evals/${id}/replay`, {})).json.run.result.answer).toBe("Message 1: hello");
  expect((await as("ann", `/evals/${id}/test`, { save: true })).status).toBe(200);
  expect(readdirSync(join(stage.folder, "evals"))).toHaveLength(2);
  expect(existsSync(join(stage.folder, "stopped"))).toBe(false);
  expect((await as("ann", "/audit?kind=admin")).json.entries).toContainEqual(
    expect.objectContaining({ action: "replay_run", run_id: id }),
  );
});

test("making a test gives a caller no file of the workspace, and no way to run a hook", async () => {
  const prompt = '{"attachments": ["notes.txt"], "n": 1}';
  for (const text of [prompt, prompt.replaceAll(" ", "")]) {
    const { json } = await as("bob", `/evals/${(await run("bob", "reader", text)).id}/test`, {});
    expect([json.stale, json.files[0].text]).toEqual([undefined, expect.stringContaining("message:")]);
    expect(JSON.stringify(json)).not.toContain(files["notes.txt"]);
  }
  const { id } = await run("bob", "watched", "hello");
  const replies = [await as("bob", `/evals/${id}/test`, {}), await as("ann", `/evals/${id}/test`, {})];
  expect(replies.map(({ status }) => status)).toEqual([403, 200]);
});

test("a retry sends the whole message again, for its caller alone", async () => {
  const prompt = "word ".repeat(1000);
  const { id } = await run("bob", "plain", prompt, { conversation_id: "new" });
  const { json } = await as("bob", `/runs/${id}/retry`, { conversation_id: "new" });
  expect([json.id === id, json.result.answer]).toEqual([false, `Message 1: ${prompt}`]);
  expect((await as("ann", `/runs/${id}/retry`, {})).status).toBe(404);
});

test("one's own usage has nobody else's, whatever is asked", async () => {
  await Promise.all([run("ann", "plain", "hello"), run("bob", "plain", "hello")]);
  const { usage } = (await as("bob", "/usage/me?principal=ann")).json;
  expect(usage.map(({ principal }) => principal)).toEqual(["bob"]);
});

test("the feed has tokens only if asked, and only the caller's", async () => {
  const feedOf = (name, query) => openEvents(`${stage.url}/api/events${query}`, { token: `${name}-secret` });
  const feeds = await Promise.all([feedOf("bob", "?deltas=true"), feedOf("bob", ""), feedOf("ann", "?deltas=true")]);
  for (const name of ["bob", "ann"]) {
    const body = { prompt: name, conversation_id: "new" };
    await (await openEvents(`${stage.url}/api/agents/plain/runs`, { token: `${name}-secret`, body })).until("finished");
  }
  const texts = [];
  for (const feed of feeds) {
    while ((await feed.until("run")).run.state !== "completed");
    texts.push(feed.seen.flatMap(({ event }) => event?.text ?? []).join(""));
    feed.leave();
  }
  expect(texts).toEqual(["Message 1: bob", "", "Message 1: ann"]);
});

test("a queued run says what it waits for, and does not name another's run", async () => {
  const queueOf = async ({ id }) => (await as("bob", `/runs/${id}`)).json.queue;
  await run("ann", "helper", "erase");
  expect(await queueOf(await run("bob", "helper", "hello", { background: true }))).toEqual({
    reason: "Another caller's run holds this conversation, and waits for a person.",
  });
  const apart = { background: true, conversation_id: "new" };
  await run("bob", "plain", "hang", apart);
  const last = await run("bob", "plain", "hello", apart);
  await expect.poll(async () => (await queueOf(last))?.reason, { timeout: 30_000 }).toContain("--max-runs");
  for (const { id } of (await as("bob", "/runs")).json.runs) await as("bob", `/runs/${id}/cancel`, {});
});
