import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { ANONYMOUS } from "../../src/harness/harness.ts";
import { textOf } from "../../src/messages/messages.ts";
import { Fold } from "../../src/run/view.ts";
import { never, openStore } from "../store/records.js";
import { openHarness } from "../support/harness.js";
import { workspace } from "../support/workspace.js";

const files = {
  "agents/tools.js": `
    const tool = (readOnlyHint, work) => ({
      description: "A tool.",
      input: { type: "object" },
      annotations: { readOnlyHint },
      run: (args) => { globalThis.toolsRun++; return work(args); },
    });
    export const look = tool(true, ({ size }) => "#".repeat(size));
    export const pay = tool(false, () => "paid");
    export const guarded = tool(false, () => "allowed");
    export const broken = tool(true, () => { throw new Error("broken"); });`,
};
const OWN_TOOLS = ["look", "pay", "guarded", "broken"];
const worker = { function_tools: OWN_TOOLS.map((name) => `tools.js:${name}`), approve: ["guarded"] };
const cards = {
  child: worker,
  parent: { ...worker, agents: ["child"] },
  both: { type: "parallel", fan_out: ["child", "parent"], body: "" },
};

// The user's message is the model's plan: for each round, the calls to make.
const ownCall = fc.record({
  name: fc.constantFrom(...OWN_TOOLS),
  arguments: fc.record({ size: fc.constantFrom(1, 300, 3000) }),
});
const roundsOf = (call, maxLength) => fc.array(fc.array(call, { minLength: 1, maxLength: 2 }), { maxLength });
const childCall = roundsOf(ownCall, 1).map((rounds) => ({
  name: "agent__child",
  arguments: { message: JSON.stringify(rounds) },
}));
const runs = fc.oneof(
  fc.record({ agent: fc.constant("parent"), plan: roundsOf(fc.oneof(ownCall, childCall), 3) }),
  fc.record({ agent: fc.constant("both"), plan: roundsOf(ownCall, 1) }),
);

function script({ messages }) {
  const toolCalls = JSON.parse(messages[1].content)[messages.filter(({ role }) => role === "assistant").length];
  return toolCalls ? { toolCalls } : "done";
}

const plain = (value) => JSON.parse(JSON.stringify(value));
const isWork = ({ type, kind, source }) =>
  type === "began" && (kind === "model" || (kind === "tool" && !source?.startsWith("agent")));

test("for any run and any crash point, the stored record gives the live view, and no finished step is repeated", async () => {
  const store = `sqlite:${join(workspace(), "store.db")}`;
  const first = await openHarness({ cards, files, script, store, scope: "request", record: "content" });
  const stored = await openStore(store);
  const approving = (harness, id) => (event) => {
    const reply = { questionId: event.question?.id, answer: { action: "accept" }, by: "person" };
    if (event.question) harness.runs.answer(id(), ANONYMOUS, reply);
  };

  await fc.assert(
    fc.asyncProperty(runs, async ({ agent, plan }) => {
      const liveViews = [];
      const approve = approving(first.harness, () => run.id);
      const onEvent = (event) => {
        liveViews.push(JSON.stringify(plain(run.view())));
        approve(event);
      };
      const run = await first.start(agent, JSON.stringify(plan), { onEvent });
      await run.detach();
      const { text, state } = await run.ended;
      expect(state).toBe("completed");
      const record = await stored.readRun(run.id, { inputs: true });
      const starts = record.map((_, at) => record.slice(0, at + 1));
      const folded = starts.map((start) => plain(new Fold(start).view()));
      for (const view of liveViews) expect(folded).toContainEqual(JSON.parse(view));

      // The process dies after each entry in turn: here is what each death leaves.
      const left = starts.slice(0, -1).map(([started, ...rest], at) => [{ ...started, id: `${run.id}${at}` }, ...rest]);
      for (const start of left) {
        const write = { record: start, from: 0, summary: new Fold(start).summary(), keepMs: 3600_000 };
        await stored.releaseRun(await stored.createRun(write));
      }
      globalThis.toolsRun = 0;
      const asked = first.model.requests.length;
      const { harness } = await first.again({ adoptRuns: true, maxQueued: 1000 });
      await harness.start();
      const expected = { model: 0, tool: 0 };
      const goOn = async (start) => {
        const { id } = start[0];
        await harness.runs.follow(
          id,
          ANONYMOUS,
          approving(harness, () => id),
          never,
        );
        const whole = await stored.readRun(id, { inputs: true });
        expect([whole.at(-1).result.state, textOf(whole.at(-1).result.content)]).toEqual(["completed", text]);
        const had = (type, step) => start.some((entry) => entry.type === type && entry.id === step.id);
        expect(whole.slice(start.length).filter((entry) => entry.type === "began" && had("ended", entry))).toEqual([]);
        const outputs = new Map(whole.map((entry) => [entry.type === "ended" && entry.id, entry.output]));
        for (const step of record.filter(isWork)) {
          // A call that may write, and that was cut off, is not made again either.
          const isUnknown = JSON.stringify(outputs.get(step.id)).includes("outcome is unknown");
          if (isUnknown) expect([had("began", step), step.name]).toEqual([true, expect.stringMatching(/pay|guarded/)]);
          else if (!had("ended", step)) expected[step.kind]++;
        }
      };
      await Promise.all(left.map(goOn));
      expect({ model: first.model.requests.length - asked, tool: globalThis.toolsRun }).toEqual(expected);
      await harness.close();
    }),
    { seed: 12, numRuns: 8, endOnFailure: true },
  );
});
