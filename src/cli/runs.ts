import type { Writable } from "node:stream";
import { isDeepStrictEqual } from "node:util";
import type { Runs } from "../harness/harness.ts";
import type { RunSummary, RunView } from "../run/view.ts";
import { printable } from "../telemetry/terminal-text.ts";
import { runStory, runsTable, stepStory } from "./describe-runs.ts";
import { choose, usageError } from "./flag-values.ts";
import { longName } from "./flags.ts";
import type { Invocation } from "./invocation.ts";
import { printJson, written } from "./standard-streams.ts";
import { withStoreOnly } from "./with-harness.ts";

/** Each gives the words for what it did. */
const CHANGES = {
  async cancel(runs: Runs, run: RunView): Promise<string> {
    if (run.result) return `Run ${run.id} had already ended: ${run.state}.`;
    await runs.cancel(run.id, "operator");
    return `Cancelled run ${run.id}.`;
  },
  approve: async (runs: Runs, run: RunView, only?: string) => `Approved ${await decide(runs, run, "accept", only)}`,
  deny: async (runs: Runs, run: RunView, only?: string) => `Denied ${await decide(runs, run, "decline", only)}`,
};

const LISTED = 20;
const FLAGS_OF = { list: ["agent", "state", "since", "principal", "search"], show: ["step"] } as const;

export async function runs(invocation: Invocation): Promise<number> {
  const { flags, log, stdout } = invocation;
  const [named = "list", id, questionId] = invocation.operands;
  const action = choose(named, "runs", ["list", "show", "replay", "cancel", "approve", "deny"]);
  if (action === "list" && id !== undefined) throw usageError("runs list", "It takes no id.", "Use runs show.");
  if (questionId !== undefined && action !== "approve" && action !== "deny")
    throw usageError(`runs ${action}`, "It takes only a run's id.");
  if (action !== "list" && id === undefined) throw usageError(`runs ${action}`, "It needs a run's id.");
  for (const [owner, keys] of Object.entries(FLAGS_OF)) {
    const stray = owner === action ? undefined : keys.find((key) => flags[key] !== undefined);
    if (stray) throw usageError(longName(stray), `It is for runs ${owner}.`);
  }

  if (action === "replay") return (await import("./eval/stored-runs.ts")).replayRun(invocation, String(id));

  return withStoreOnly(invocation, async (harness) => {
    if (action === "list" || id === undefined) {
      const { agent, state, since, principal, search: text, limit = LISTED } = flags;
      const found = await harness.runs.list("operator", { agent, state, since, principal, text, limit, shows: true });
      if (flags.json) await printRuns(stdout, harness.runs, found.runs);
      else if (found.runs.length > 0) stdout.write(runsTable(found.runs));
      else stdout.write(FLAGS_OF.list.some((key) => key in flags) ? "No runs match.\n" : "No runs are stored.\n");
      if (found.nextCursor) log.info("There are older ones. Raise --limit, or narrow the list.");
      return 0;
    }
    if (flags.step !== undefined) {
      const step = await harness.runs.step(id, flags.step, "operator");
      if (flags.json) printJson(stdout, step);
      else stdout.write(`${stepStory(step)}\n`);
      return 0;
    }
    const run = await harness.runs[action === "show" ? "get" : "peek"](id, "operator");
    if (action === "cancel" && !run.result)
      harness.admin.authorize("operator", "cancel_run", { subject: run.principal, run_id: id });
    const words = action === "show" ? runStory(run) : await CHANGES[action](harness.runs, run, questionId);
    const now = action === "show" ? run : await harness.runs[flags.json ? "get" : "peek"](id, "operator");
    if (action !== "show" && !now.result && isDeepStrictEqual(now.questions, run.questions)) {
      log.warn("No server has acted on this yet. It is stored, and takes effect when one that has the agent runs.");
    }
    if (flags.json) printJson(stdout, now);
    else stdout.write(`${words}\n`);
    return 0;
  });
}

/** Scripts get whole runs, with steps and results. They are read one at a time, so that a long list takes no more memory. */
async function printRuns(stdout: Writable, runs: Runs, listed: readonly RunSummary[]): Promise<void> {
  for (const [at, { id }] of listed.entries()) {
    const json = JSON.stringify(await runs.get(id, "operator"), null, 2).replaceAll("\n", "\n  ");
    await written(stdout, `${at === 0 ? "[" : ","}\n  ${json}`);
  }
  stdout.write(listed.length > 0 ? "\n]\n" : "[]\n");
}

/** Answers one approval. With `only`, a call that has since replaced the one the person saw is left alone. */
async function decide(runs: Runs, run: RunView, action: "accept" | "decline", only?: string): Promise<string> {
  const which = { kind: "approval", questionId: only } as const;
  const question = await runs.answer(run.id, "operator", { ...which, answer: { action }, by: "person" });
  const others = run.questions.length - 1;
  const call = printable(question.kind === "approval" ? `${question.tool} ${JSON.stringify(question.arguments)}` : "");
  return `${call}${others > 0 ? `\nThe run has ${others} more waiting.` : ""}`;
}
