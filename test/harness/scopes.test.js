import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { ANONYMOUS } from "../../src/harness/harness.ts";
import { calls, heldScript, last, openHarness, said } from "../support/harness.js";
import { card, writeFiles } from "../support/workspace.js";

const userMessages = (request) =>
  request.messages
    .filter(({ role }) => role === "user")
    .map(({ content }) => content)
    .join(" ");
const open = (options) => openHarness({ cards: { a: {} }, script: userMessages, ...options });
const [ann, bob] = [{ name: "ann" }, { name: "bob" }];

test.for([
  ["shared", ["1", "1 2", "1 2 3", "1 2 3 4"]],
  ["connection", ["1", "1 2", "3", "4"]],
  ["request", ["1", "2", "3", "4"]],
])("%s scope decides who shares a history", async ([scope, expected]) => {
  const { call, harness } = await open({ scope });
  const [one, two] = [await harness.sessions.open(ANONYMOUS, {}), await harness.sessions.open(ANONYMOUS, {})];
  const answers = [];
  for (const [index, session] of [one, one, two, undefined].entries()) {
    answers.push((await call("a", `${index + 1}`, { instance: { session } })).text);
  }
  expect(answers).toEqual(expected);
});

test.for(["memory", undefined])(
  "calls on one conversation take turns in order of arrival (store: %s)",
  async (store) => {
    const { call } = await open({ store });
    await call("a", "0");
    const answers = await Promise.all(["1", "2", "3", "4"].map((message) => call("a", message)));
    expect(answers.at(-1).text).toBe("0 1 2 3 4");
  },
);

test("a call that gives up in the queue lets nobody overtake, and other conversations do not wait", async () => {
  const { script, release } = heldScript(userMessages, (request) => last(request).content === "1");
  const { start, call, harness } = await open({ cards: { a: {}, b: {} }, script });
  const [, second, third] = [await start("a", "1"), await start("a", "2"), await start("a", "3")];
  await harness.runs.cancel(second.id, ANONYMOUS);
  expect((await call("b", "other")).text).toBe("other");
  release();
  expect((await third.ended).text).toBe("1 3");
});

test("a conversation goes on after a restart with its scratch files, for its own principal only", async () => {
  const script = [
    calls("write_file", { file_path: "/n", content: "41" }),
    "saved",
    calls("read_file", { file_path: "/n" }),
    "read",
  ];
  const first = await open({
    cards: { a: { builtin_tools: ["write_file", "read_file"] } },
    script,
    scope: "request",
    store: undefined,
  });
  const run = await first.start("a", "save", { principal: ann, instance: { conversation: true } });
  await run.ended;
  await first.harness.close();

  const { call, model } = await first.again();
  const instance = { conversation: run.conversationId };
  await expect(call("a", "x", { principal: bob, instance })).rejects.toMatchObject({ code: "unknown_conversation" });
  await expect(call("a", "x", { principal: ann, instance: { conversation: "made-up" } })).rejects.toThrow(
    'no conversation "made-up"',
  );
  await call("a", "load", { principal: ann, instance });
  expect(said(model.requests[3])[0]).toBe("save");
  expect(last(model.requests[3]).content).toContain("41");
});

test("a key names one conversation for each principal", async () => {
  const { call } = await open({ scope: "request" });
  const say = async (message, principal) => (await call("a", message, { principal, instance: { key: "k" } })).text;
  expect([await say("1", ann), await say("2", bob), await say("3", ann)]).toEqual(["1", "2", "1 3"]);
});

test("shared history starts empty unless it is resumed", async () => {
  const { call, again } = await open({ store: undefined });
  await call("a", "1");
  expect((await (await again({ resume: true })).call("a", "2")).text).toBe("1 2");
  expect((await (await again()).call("a", "3")).text).toBe("3");
});

test("a call that needs nothing kept writes nothing, even one that could have been detached", async () => {
  const { call, folder } = await open({ scope: "request", store: undefined });
  expect((await call("a", "1")).state).toBe("completed");
  expect(existsSync(join(folder, ".agent-serve"))).toBe(false);
});

test("idle sessions end, a busy one does not, and shared history outlives its idle instance", async () => {
  const { script, release } = heldScript(userMessages);
  const { harness, start, again } = await open({ scope: "connection", idleTimeoutSeconds: 0.1, script });
  const shared = await again({ scope: "shared" });
  const busy = await harness.sessions.open(ANONYMOUS, {});
  const run = await start("a", "1", { instance: { session: busy } });
  const idle = await harness.sessions.open(ANONYMOUS, {});
  expect(await new Promise((resolve) => harness.sessions.onEnd(resolve))).toBe(idle);
  expect(await harness.sessions.find(idle, ANONYMOUS)).toBeUndefined();
  release();
  expect((await run.ended).text).toBe("1");

  await shared.call("a", "1");
  await shared.harness.sessions.open(ANONYMOUS, {});
  await vi.waitFor(() => expect(shared.harness.stats().sessions).toBe(0), { timeout: 20_000 });
  expect((await shared.call("a", "2")).text).toBe("1 2");
});

test("sessions have a limit, and belong to their principal", async () => {
  const { harness } = await open({ config: { limits: { max_sessions: 2 } } });
  const session = await harness.sessions.open(ann, { client: "x" });
  await harness.sessions.open(ann, {});
  await expect(harness.sessions.open(ann, {})).rejects.toThrow("limits.max_sessions");
  await harness.sessions.close(session, bob);
  expect([await harness.sessions.find(session, bob), await harness.sessions.find(session, ann)]).toEqual([
    undefined,
    { client: "x" },
  ]);
  await harness.sessions.close(session, ann);
  expect(await harness.sessions.open(ann, {})).not.toBe(session);
});

test("an agent with required_scopes does not exist for a caller without them", async () => {
  const { harness, call } = await open({ cards: { a: {}, admin: { required_scopes: ["ops"] } } });
  const [plain, operator] = [
    { name: "ann", scopes: [] },
    { name: "bob", scopes: ["ops"] },
  ];
  expect([plain, operator].map((principal) => harness.agents(principal).map(({ name }) => name))).toEqual([
    ["a"],
    ["a", "admin"],
  ]);
  await expect(call("admin", "x", { principal: plain })).rejects.toThrow(
    /^There is no agent "admin". Choose from: a.$/,
  );
  await expect(harness.describe("admin", plain)).rejects.toMatchObject({ code: "unknown_agent" });
  expect((await call("admin", "x", { principal: operator })).text).toBe("x");
});

test("after a reload, a running call finishes on the old card and the history stays", async () => {
  const { script, asked, release } = heldScript(
    (request) => `${request.messages[0].content}: ${userMessages(request)}`,
  );
  const { harness, start, call, folder, load } = await open({ script });
  const run = await start("a", "1");
  await asked;
  writeFiles(folder, { "agents/a.md": card({}, "new") });
  harness.reload(await load());
  release();
  expect([(await run.ended).text, (await call("a", "2")).text]).toEqual(["a: 1", "new: 1 2"]);
});

test("the newest data that a front keeps with a conversation is there after a restart", async () => {
  const { harness, call, again } = await open({ store: undefined });
  const id = await harness.conversations.create(ann, {});
  for (const mode of ["first", "second"]) {
    await harness.conversations.keep(id, ann, { mode });
    await call("a", mode, { principal: ann, instance: { conversation: id } });
  }
  await harness.close();
  expect((await (await again()).harness.conversations.read(id, ann)).data).toEqual({ mode: "second" });
});
