import { setImmediate as nextTurn } from "node:timers/promises";
import fc from "fast-check";
import { afterEach, expect, test, vi } from "vitest";
import { MemoryStore } from "../../src/store/memory-store.ts";
import { expectValidHistory, openHarness } from "../support/harness.js";
import { anyStep, play } from "./interleavings/steps.js";
import { CALLERS, World } from "./interleavings/world.js";

const SEED = Number(process.env.INTERLEAVINGS_SEED ?? 1);
const RUNS = Number(process.env.INTERLEAVINGS_RUNS ?? 5);

const CARDS = { plain: { builtin_tools: ["ls"] }, guarded: { builtin_tools: ["ls"], approve: ["ls"] } };

const anySetup = fc.record({
  detach: fc.nat(2).map((value) => value === 2),
  sqlite: fc.nat(3).map((value) => value === 3),
  maxRuns: fc.constantFrom(256, 2, 1),
  introduced: fc.subarray([...CALLERS.keys()]),
  lags: fc.array(fc.nat(30), { minLength: 1 }),
});

afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

/** The memory store takes this many turns of the event loop to get a request, and to answer, as one far away would. */
function slowDownStore(nextLag) {
  const lag = async () => {
    for (let left = nextLag(); left > 0; left--) await nextTurn();
  };
  for (const method of ["getInstance", "deleteInstance", "readChanges", "commit", "createRun", "appendRun"]) {
    const real = MemoryStore.prototype[method];
    vi.spyOn(MemoryStore.prototype, method).mockImplementation(async function (...args) {
      await lag();
      return real.apply(this, args).finally(lag);
    });
  }
}

/** The table of scopes: calls share a history if this gives them the same name. */
function conversationOf({ scope, conversations }, { agent, conversation, session, tag }) {
  const byScope = { shared: "everybody", connection: session?.id ?? conversation };
  return `${agent} of ${(conversations ? conversation : byScope[scope]) ?? tag}`;
}

/** The model saw the calls that came before on the conversation and succeeded, in order, and nothing else. */
function expectOwnHistory(world, call) {
  const earlier = world.calls
    .slice(0, world.calls.indexOf(call))
    .filter((each) => conversationOf(world, each) === conversationOf(world, call))
    .filter(({ ends }) => ends[0]?.state === "completed");
  for (const request of call.requests) {
    expectValidHistory(request);
    const turns = request.messages.slice(1).filter(({ role, tool_calls }) => role !== "tool" && !tool_calls);
    const seen = turns.map(({ content }) => content);
    // A session that has been ended keeps no history for the runs that outlive it.
    const kept = earlier.filter(({ tag }) => !call.orphaned || seen.includes(tag));
    expect(seen).toEqual([...kept.flatMap(({ tag }) => [tag, `answer to ${tag}`]), call.tag]);
  }
}

async function expectOneResult(world, call) {
  const { tag, runs, ends, responses, stopped, dropped, fails } = call;
  if (call.status === 404) return expect(runs).toEqual([]);
  expect({ runs: runs.length, ends: ends.length }, JSON.stringify(responses)).toEqual({ runs: 1, ends: 1 });
  expect([fails ? "failed" : "completed", stopped && "cancelled"], ends[0].error?.message).toContain(ends[0].state);
  expect(call.requests.length).toBeLessThanOrEqual(call.usesTool ? 2 : 1);
  if (responses.length === 0 && (stopped || dropped)) return;
  expect(responses.map(({ id }) => id)).toEqual([tag]);
  const [{ result: first }] = responses;
  const result = first._meta.run_id ? await world.callTool(call.caller, "run_status", { run_id: runs[0] }) : first;
  if (ends[0].state === "completed") expect(result.content[0].text).toBe(`answer to ${tag}`);
  else expect(result.isError).toBe(true);
}

const SCOPES = ["shared", "connection", "request"].flatMap((scope) => [
  { scope, conversations: false },
  { scope, conversations: true },
]);

test.for(SCOPES)(
  "in any order of events, each call gets one result and only its own history ($scope scope, handles: $conversations)",
  { timeout: RUNS * 15_000 },
  async (serving) => {
    let world;
    let lags = [0];
    let metHistory = false;
    vi.useFakeTimers({ toFake: ["Date", "setInterval", "clearInterval"] });
    slowDownStore(() => lags[lags.push(lags.shift()) - 1]);
    const rig = await openHarness({ cards: CARDS, script: (request) => world.answerAsModel(request) });

    async function holds(setup, steps) {
      lags = [...setup.lags];
      world = new World();
      await world.open(rig, { ...serving, ...setup });
      try {
        await play(world, steps, setup.introduced);
        for (const call of world.calls) {
          expectOwnHistory(world, call);
          await expectOneResult(world, call);
          metHistory ||= call.requests.some(({ messages }) => messages[1].content !== call.tag);
        }
        expect(world.harness.stats()).toMatchObject({ running: 0, queued: 0, waiting: 0 });
        expect(world.errors).toEqual([]);
      } catch (cause) {
        throw new Error(`The calls were:\n${world.describe()}`, { cause });
      } finally {
        await world.close();
      }
    }

    const anySteps = fc.array(anyStep, { minLength: 1, maxLength: 50, size: "max" });
    const seed = SEED * SCOPES.length + SCOPES.indexOf(serving);
    // A race does not fail each time, so shrinking would mislead.
    await fc.assert(fc.asyncProperty(anySetup, anySteps, holds), {
      seed,
      numRuns: RUNS,
      unbiased: true,
      endOnFailure: true,
    });
    const remembers = serving.conversations || serving.scope !== "request";
    expect(metHistory).toBe(remembers);
  },
);
