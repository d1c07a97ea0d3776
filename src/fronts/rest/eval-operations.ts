import { join } from "node:path";
import pLimit from "p-limit";
import { AgentServeError, unknownAgent } from "../../base/errors.ts";
import type { StoredRun } from "../../evals/stored-run.ts";
import type { Started } from "../../run/record.ts";
import { askerOf } from "./admin-operations.ts";
import { hangUpSignal } from "./event-stream.ts";
import { type Json, runJson } from "./json.ts";
import { type Operation, operation, type RestCall } from "./operation.ts";
import * as schemas from "./schemas.ts";

/** Each builds the agents anew, outside `--max-runs`, and anybody may ask for one. */
const making = pLimit(1);
const MOST_WAITING = 8;

export const EVAL_OPERATIONS: readonly Operation[] = [
  operation({
    id: "replayRun",
    method: "post",
    path: "/api/evals/{id}/replay",
    summary: "For admins: run a stored run's input on today's cards, with a real model and the recorded tool results.",
    json: schemas.Replay,
    async handle(call): Promise<Json<"Replay">> {
      await call.harness.runs.peek(call.target, await askerOf(call, "read_run"));
      if (!isOperator(call)) call.harness.admin.authorize(call.principal, "replay_run", { run_id: call.target });
      const { after, unrecorded } = await (await import("../../evals/stored-run.ts")).rerun(await storedRun(call));
      const calls = unrecorded.map(({ tool = "", arguments: given }) => ({ tool, arguments: given }));
      return { run: runJson(after), unrecorded: calls };
    },
  }),
  operation({
    id: "makeTest",
    method: "post",
    path: "/api/evals/{id}/test",
    summary: "Turn a stored run into a test and its recording. No model or tool is called.",
    body: schemas.TestRequest,
    json: schemas.TestFiles,
    async handle(call): Promise<Json<"TestFiles">> {
      const run = await storedRun(call);
      if (call.body.save && !maySaveTests(call)) {
        const reason = "Files are written only for an admin on loopback, or where loopback has no authentication.";
        throw new AgentServeError("forbidden", reason, { hint: 'Leave "save" out, and keep the files yourself.' });
      }
      if (!mayReplay(call)) refuseUnlessHarmless(call, run);
      if (making.pendingCount >= MOST_WAITING)
        throw new AgentServeError("overloaded", "Too many tests are being made.");
      return making(async () => {
        const test = await (await import("../../evals/stored-run.ts")).testFromRun(run);
        for (const { path, text } of call.body.save ? test.files : []) {
          await (await import("atomically")).writeFile(join(run.project.workspace, path), text);
        }
        return test;
      });
    },
  }),
];

/** Making a test goes through the run again on today's cards, with every scope, and with no line in the audit log. */
function refuseUnlessHarmless({ harness, principal }: RestCall, { record, project }: StoredRun): void {
  const { agent } = record[0] as Started;
  const names = harness.agents(principal).map(({ name }) => name);
  if (!names.includes(agent)) throw unknownAgent(agent, names);
  const ran = new Set(record.flatMap((entry) => (entry.type === "began" ? entry.agent : [])));
  const hasHooks = project.cards.some(
    (card) => card.type === "agent" && ran.has(card.name) && Object.values(card.hooks).some(Boolean),
  );
  if (!hasHooks && !project.config.harnessApp) return;
  const reason = "Only an admin may make a test of this run, as its hooks or its app would run again.";
  throw new AgentServeError("forbidden", reason, { hint: "The setting is --admins." });
}

/** A replay is paid for outside every limit. */
export function mayReplay(call: RestCall): boolean {
  return isOperator(call) || call.harness.admin.includes(call.principal);
}

export function maySaveTests(call: RestCall): boolean {
  return isOnThisMachine(call) && mayReplay(call);
}

function isOperator(call: RestCall): boolean {
  return isOnThisMachine(call) && !call.response.locals.needsToken;
}

function isOnThisMachine({ isLocal, request }: RestCall): boolean {
  return isLocal === true && !Object.keys(request.headers).some((name) => /^(x-)?(forwarded|real-ip)|^via$/.test(name));
}

async function storedRun(call: RestCall): Promise<StoredRun> {
  const { harness, log, target, response } = call;
  const record = await harness.runs.record(target, await askerOf(call, "read_run"));
  // Modules belong to the process: a second `on_shutdown` would close what the served agents are using.
  const cards = harness.project.cards.map((card) => {
    if (card.type !== "agent") return card;
    const { on_start: _, on_shutdown: __, ...hooks } = card.hooks;
    return { ...card, hooks };
  });
  return { record, project: { ...harness.project, cards }, log, signal: hangUpSignal(response) };
}
