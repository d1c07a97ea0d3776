import { expect, test, vi } from "vitest";
import { ANONYMOUS } from "../../src/harness/harness.ts";
import { textOf } from "../../src/messages/messages.ts";
import { eventually } from "../store/records.js";
import { asker, callThenRelay, heldScript, last, openHarness, said } from "../support/harness.js";

const files = { "agents/tools.js": `export const pay = () => "paid";` };
const payer = { function_tools: ["tools.js:pay"], approve: ["pay"] };
const payOrEcho = (request) =>
  last(request).role === "tool" || last(request).content === "pay"
    ? callThenRelay("pay")(request)
    : last(request).content;
const yes = { answer: { action: "accept" }, by: "person" };
const on = (key) => ({ instance: { key } });

async function resultOf(harness, id) {
  await eventually(async () => expect((await harness.runs.get(id, ANONYMOUS)).result).toBeDefined());
  return textOf((await harness.runs.get(id, ANONYMOUS)).result.content);
}

async function successorOf(before) {
  const after = await before.again({ adoptRuns: true });
  await after.harness.start();
  await after.harness.ready();
  return after;
}

test("calls that wait for each other's process hold no slot, so two full pools do not deadlock", async () => {
  const one = await openHarness({ cards: { a: payer }, files, script: payOrEcho, store: undefined, maxRuns: 1 });
  const two = await one.again();
  const x = await one.start("a", "pay", on("x"));
  await x.question;
  const y = await two.start("a", "pay", on("y"));
  await y.question;
  const behind = [await one.start("a", "after y", on("y")), await two.start("a", "after x", on("x"))];
  for (const { harness } of [one, two])
    await eventually(() => expect(harness.stats()).toMatchObject({ running: 0, queued: 1, waiting: 1 }));
  await one.harness.runs.answer(x.id, ANONYMOUS, yes);
  await two.harness.runs.answer(y.id, ANONYMOUS, yes);
  const texts = await Promise.all([x, y, ...behind].map(async ({ ended }) => (await ended).text));
  expect(texts).toEqual(["got paid", "got paid", "after y", "after x"]);
});

test("a run with one of two questions answered still holds no slot", async () => {
  const cards = { both: { type: "parallel", fan_out: ["a", "b"], body: "" }, a: payer, b: payer };
  const { start, harness, model } = await openHarness({ cards, files, script: payOrEcho });
  const run = await start("both", "pay");
  await eventually(() => expect(run.events.filter(({ type }) => type === "question")).toHaveLength(2));
  await harness.runs.answer(run.id, ANONYMOUS, yes);
  await eventually(() => expect(model.requests).toHaveLength(3));
  expect(harness.stats()).toMatchObject({ running: 0, waiting: 1 });
  await harness.runs.answer(run.id, ANONYMOUS, yes);
  expect((await run.ended).state).toBe("completed");
});

test("a drain lets one member finish its work while another waits for a person", async () => {
  const cards = { both: { type: "parallel", fan_out: ["a", "b"], body: "" }, a: payer, b: {} };
  const { script, asked, release } = heldScript(
    (request) => (asker(request) === "b" ? "done" : payOrEcho(request)),
    (request) => asker(request) === "b",
  );
  const { start, harness } = await openHarness({ cards, files, script, store: undefined });
  const run = await start("both", "pay");
  await Promise.all([run.question, asked]);
  const drained = harness.drain(600);
  release();
  await drained;
  const { steps, state } = await harness.runs.get(run.id, ANONYMOUS);
  expect(state).toBe("waiting");
  expect(steps.find(({ agent, kind }) => agent === "b" && kind === "model").output).toBe("done");
});

test.for([
  ["a cancel", (runs, id) => runs.cancel(id, ANONYMOUS), "The run was cancelled."],
  ["an approval", (runs, id) => runs.answer(id, ANONYMOUS, yes), "got paid"],
])("%s that comes while a run is handed over reaches its successor", async ([, act, expected]) => {
  const before = await openHarness({ cards: { a: payer }, files, script: payOrEcho, store: undefined });
  const run = await before.start("a", "pay");
  await run.question;
  const after = await successorOf(before);
  await Promise.all([before.harness.drain(0), act(before.harness.runs, run.id)]);
  expect(await resultOf(after.harness, run.id)).toBe(expected);
});

test("a model call that is made again after a hand-over counts once against the budget", async () => {
  const { script, asked, release } = heldScript(() => "done");
  const before = await openHarness({ cards: { a: { budget: { model_calls: 1 } } }, script, store: undefined });
  const run = await before.start("a", "go");
  await asked;
  await run.detach();
  await before.harness.close();
  release();
  expect(await resultOf((await successorOf(before)).harness, run.id)).toBe("done");
});

test("retention spares a conversation whose next turn is under way", async ({ onTestFinished }) => {
  const DAY = 24 * 3600_000;
  vi.useFakeTimers({ toFake: ["Date"], shouldAdvanceTime: true });
  onTestFinished(() => vi.useRealTimers());
  const server = await openHarness({ cards: { a: payer }, files, script: payOrEcho, store: undefined });
  await server.call("a", "first");
  vi.setSystemTime(Date.now() + 6 * DAY);
  const run = await server.start("a", "pay");
  await run.question;
  vi.setSystemTime(Date.now() + 2 * DAY);
  const pruner = await successorOf(server);
  await pruner.harness.close();
  await server.harness.runs.answer(run.id, ANONYMOUS, yes);
  await run.ended;
  await server.call("a", "third");
  expect(said(server.model.requests.at(-1)).filter(Boolean)).toEqual([
    "first",
    "first",
    "pay",
    "paid",
    "got paid",
    "third",
  ]);
});
