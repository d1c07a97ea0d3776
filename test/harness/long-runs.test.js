import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { ANONYMOUS } from "../../src/harness/harness.ts";
import { textOf } from "../../src/messages/messages.ts";
import { asker, calls, callThenRelay, gate, heldScript, last, never, openHarness, said } from "../support/harness.js";

const files = {
  "agents/tools.js": `
    import { appendFileSync } from "node:fs";
    const note = (line) => appendFileSync(new URL("../effects", import.meta.url), line + "\\n");
    /** @param {string} to */
    export function pay(to) { note("paid " + to); return "paid " + to; }
    export function stall() { note("stalled"); return new Promise(() => {}); }`,
};
const function_tools = ["tools.js:pay", "tools.js:stall"];
const effects = (folder) =>
  existsSync(join(folder, "effects")) ? readFileSync(join(folder, "effects"), "utf8").trim().split("\n") : [];
const payer = (options) =>
  openHarness({
    cards: { a: { function_tools, approve: ["pay*"] } },
    files,
    script: callThenRelay("pay", { to: "x" }),
    ...options,
  });
const reply = (action, by = "person", content = undefined) => ({ answer: { action, content }, by });

async function restart(before, options) {
  await before.harness.close();
  const after = await before.again({ adoptRuns: true, ...options });
  await after.harness.start();
  return after;
}

async function resultOf(harness, id) {
  let result;
  await harness.runs.follow(id, ANONYMOUS, (event) => (result = event.result), new AbortController().signal);
  return textOf(result.content);
}

test("a tool that needs approval waits for a person, and the calling model cannot be that person", async () => {
  const { start, harness, folder } = await payer();
  const run = await start("a", "go");
  expect(await run.question).toMatchObject({ kind: "approval", tool: "pay", arguments: { to: "x" } });
  expect(harness.stats()).toMatchObject({ running: 0, waiting: 1 });
  await expect(harness.runs.answer(run.id, ANONYMOUS, reply("accept", "model"))).rejects.toMatchObject({
    code: "forbidden",
  });
  await expect(harness.runs.answer(run.id, { name: "eve" }, reply("accept"))).rejects.toMatchObject({
    code: "unknown_run",
  });
  expect(effects(folder)).toEqual([]);
  await harness.runs.answer(run.id, ANONYMOUS, reply("accept"));
  expect((await run.ended).text).toBe("got paid x");
  await expect(harness.runs.answer(run.id, ANONYMOUS, reply("accept"))).rejects.toMatchObject({ code: "not_waiting" });
});

test.for(["decline", "cancel"])("after a %s the tool does not run, and the model is told", async (action) => {
  const { start, harness, folder } = await payer();
  const run = await start("a", "go");
  await run.question;
  await harness.runs.answer(run.id, ANONYMOUS, reply(action));
  expect((await run.ended).text).toContain("did not approve");
  expect(effects(folder)).toEqual([]);
});

test("each call is approved by itself", async () => {
  const script = [{ toolCalls: ["x", "y"].map((to) => ({ name: "pay", arguments: { to }, id: "same" })) }, "ok"];
  const { start, harness, folder } = await payer({ script });
  const onEvent = ({ question }) =>
    question && harness.runs.answer(run.id, ANONYMOUS, reply(question.arguments.to === "y" ? "accept" : "decline"));
  const run = await start("a", "go", { onEvent });
  await run.ended;
  expect(effects(folder)).toEqual(["paid y"]);
});

test("a call behind a waiting run is told why, and is refused once that run has been ignored for long", async () => {
  const { start, call } = await payer();
  const holder = await start("a", "go");
  await holder.question;
  const told = gate();
  await start("a", "next", { principal: { name: "bob" }, onEvent: ({ message }) => told.open(message) });
  expect(await told.opened).toBe("This conversation is held by another run, which waits for a person.");
  vi.setSystemTime(Date.now() + 601_000);
  onTestFinished(() => vi.useRealTimers());
  await expect(call("a", "later")).rejects.toThrow(`agent-serve runs cancel ${holder.id}`);
});

test("nobody answering approves nothing", async () => {
  const { call, folder } = await payer({ retentionSeconds: 0.2 });
  expect((await call("a", "go")).state).toBe("cancelled");
  expect(effects(folder)).toEqual([]);
});

test("an agent's question takes only an answer that fits", async () => {
  const script = callThenRelay("__human_input", { question: "Colour?", choices: ["red", "blue"] });
  const { start, harness } = await openHarness({ cards: { a: { human_input: true } }, script });
  const run = await start("a", "go");
  expect((await harness.runs.wait(run.id, ANONYMOUS, { seconds: 50 })).questions).toMatchObject([
    { kind: "form", message: "Colour?" },
  ]);
  await expect(harness.runs.answer(run.id, ANONYMOUS, reply("accept", "model", { answer: "green" }))).rejects.toThrow(
    '"answer" must be one of',
  );
  await harness.runs.answer(run.id, ANONYMOUS, reply("accept", "model", { answer: "red" }));
  expect((await run.ended).text).toBe("got red");
});

test("a run that waits inside a workflow survives a restart, and is approved from another process", async () => {
  const cards = {
    first: {},
    a: { function_tools, approve: ["pay"] },
    flow: { type: "chain", sequence: ["first", "a"], body: "" },
  };
  const script = (request) => (asker(request) === "first" ? "step one" : callThenRelay("pay", { to: "x" })(request));
  const before = await payer({ cards, script, store: undefined });
  const run = await before.start("flow", "go", { instance: { conversation: true } });
  await run.question;
  const { harness, model, folder, again, call } = await restart(before);
  const operator = await again();
  await operator.harness.runs.answer(run.id, "operator", reply("accept"));
  expect(await resultOf(harness, run.id)).toBe("got paid x");
  expect(model.requests.map(asker)).toEqual(["first", "a", "a"]);
  expect(effects(folder)).toEqual(["paid x"]);
  await call("first", "more", { instance: { conversation: run.conversationId } });
  expect(said(model.requests[3])).toEqual(["go", "step one", "more"]);
});

test("after a restart a finished call is not repeated, and one in flight is reported as unknown", async () => {
  const script = [{ toolCalls: [{ name: "pay", arguments: { to: "x" } }, { name: "stall" }] }, "checked"];
  const before = await openHarness({ cards: { a: { function_tools } }, files, script, store: undefined });
  const paid = gate();
  const run = await before.start("a", "go", {
    onEvent: ({ step }) => step?.output === "paid x" && paid.open(),
  });
  await paid.opened;
  await run.detach();
  const { harness, model, folder } = await restart(before);
  expect(await resultOf(harness, run.id)).toBe("checked");
  expect(effects(folder)).toEqual(["paid x", "stalled"]);
  expect(said(model.requests[1]).slice(-2)).toEqual(["paid x", expect.stringContaining("outcome is unknown")]);
  expect((await harness.runs.get(run.id, ANONYMOUS)).usage).toMatchObject({ modelCalls: 2, toolCalls: 2 });
});

test("a child that was at work goes on from its own checkpoint", async () => {
  const replies = [calls("agent__a", { message: "job" }), calls("pay", { to: "x" }), null, "child done", "parent done"];
  const { script, asked: stuck } = heldScript(
    () => replies.shift(),
    () => replies[0] === null && replies.shift() === null,
  );
  const before = await openHarness({
    cards: { parent: { agents: ["a"] }, a: { function_tools } },
    files,
    script,
    store: undefined,
  });
  const run = await before.start("parent", "go");
  await run.detach();
  await stuck;
  const { harness, model, folder } = await restart(before);
  expect(await resultOf(harness, run.id)).toBe("parent done");
  expect(effects(folder)).toEqual(["paid x"]);
  expect(last(model.requests[4]).content).toBe("child done");
});

test("a detached run ignores its caller's signal, and can be cancelled from another process", async () => {
  const { start, again } = await openHarness({ cards: { a: {} }, script: never, store: undefined });
  const controller = new AbortController();
  const run = await start("a", "go", { signal: controller.signal });
  await run.detach();
  controller.abort();
  const { harness: other } = await again();
  expect((await other.runs.wait(run.id, ANONYMOUS, { seconds: 0.1 })).result).toBeUndefined();
  await other.runs.cancel(run.id, ANONYMOUS);
  expect((await run.ended).state).toBe("cancelled");
  expect((await other.runs.list({ name: "eve" })).runs).toEqual([]);
  expect((await other.runs.list("operator")).runs).toMatchObject([{ id: run.id, state: "cancelled" }]);
});

test("a run that is detached just as it ends is still stored", async () => {
  const { start, again } = await openHarness({
    cards: { a: {} },
    script: ["quick"],
    store: undefined,
    scope: "request",
  });
  const run = await start("a", "go");
  await run.ended;
  await run.detach();
  expect(await resultOf((await again()).harness, run.id)).toBe("quick");
});
