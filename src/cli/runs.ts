import { isDeepStrictEqual } from "node:util";
import { AgentServeError } from "../base/errors.ts";
import type { Runs } from "../harness/harness.ts";
import { loadProject } from "../project/load-project.ts";
import type { RunView } from "../run/view.ts";
import { printable } from "../telemetry/terminal-text.ts";
import { runStory, runsTable } from "./describe-runs.ts";
import { choose, usageError } from "./flag-values.ts";
import type { Invocation } from "./invocation.ts";
import { projectOptions } from "./open-project.ts";
import { printJson } from "./standard-streams.ts";
import { namedStore, withHarness } from "./with-harness.ts";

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

export async function runs(invocation: Invocation): Promise<number> {
  const { flags, log, stdout } = invocation;
  const [named = "list", id, questionId] = invocation.operands;
  const action = choose(named, "runs", ["list", "show", "cancel", "approve", "deny"]);
  if (action === "list" && id !== undefined) throw usageError("runs list", "It takes no id.", "Use runs show.");
  if (questionId !== undefined && action !== "approve" && action !== "deny")
    throw usageError(`runs ${action}`, "It takes only a run's id.");
  if (action !== "list" && id === undefined) throw usageError(`runs ${action}`, "It needs a run's id.");

  // Only the place of the store matters here, so a broken card is no obstacle.
  const project = await loadProject(projectOptions(invocation));
  process.chdir(project.workspace);
  return withHarness({ project, log, store: namedStore(flags, project) }, async (harness) => {
    if (action === "list" || id === undefined) {
      const found = await harness.runs.list("operator", { limit: flags.limit ?? LISTED });
      if (flags.json) printJson(stdout, found);
      else stdout.write(runsTable(found));
      return 0;
    }
    const run = await harness.runs.get(id, "operator");
    const words = action === "show" ? runStory(run) : await CHANGES[action](harness.runs, run, questionId);
    const now = await harness.runs.get(id, "operator");
    if (action !== "show" && !now.result && isDeepStrictEqual(now.questions, run.questions)) {
      log.warn("No server has acted on this yet. It is stored, and takes effect when one that has the agent runs.");
    }
    if (flags.json) printJson(stdout, now);
    else stdout.write(`${words}\n`);
    return 0;
  });
}

/** Answers one approval. With `only`, a call that has since replaced the one the person saw is left alone. */
async function decide(runs: Runs, run: RunView, action: "accept" | "decline", only?: string): Promise<string> {
  const question = run.questions.find(({ kind, id }) => kind === "approval" && id === (only ?? id));
  if (question?.kind !== "approval") {
    const which = only === undefined ? "an" : "that";
    throw new AgentServeError("not_waiting", `Run ${run.id} is not waiting for ${which} approval. It is ${run.state}.`);
  }
  await runs.answer(run.id, "operator", { questionId: question.id, answer: { action }, by: "person" });
  const others = run.questions.length - 1;
  const call = printable(`${question.tool} ${JSON.stringify(question.arguments)}`);
  return `${call}${others > 0 ? `\nThe run has ${others} more waiting.` : ""}`;
}
