import type { InputRequests } from "@modelcontextprotocol/server";
import type { DetailedTask, Task, TaskStore } from "@modelcontextprotocol/server/ext/tasks";
import { hasCode } from "../../base/errors.ts";
import type { Harness, Principal } from "../../harness/harness.ts";
import type { RunView } from "../../run/view.ts";
import type { AgentCalls } from "./calls/agent-calls.ts";
import { storedFeatures } from "./calls/call.ts";
import { canAsk } from "./calls/questions.ts";
import { finishedResult, stepLines, type Vocabulary, waitingText } from "./calls/results.ts";
import { requestsOf } from "./calls/run-relay.ts";

const POLL_MS = { least: 250, most: 5000 };

/** A principal's runs as the tasks extension sees them. A task is a stored run, under the same id. */
export function runsAsTasks(
  harness: Harness,
  calls: AgentCalls,
  principal: Principal,
  words: () => Vocabulary,
): TaskStore {
  const { runs } = harness;
  const ifFound = <T>(attempt: Promise<T>): Promise<T | undefined> =>
    attempt.catch((error: unknown) => (hasCode(error, "unknown_run") ? undefined : Promise.reject(error)));
  return {
    create: () => Promise.reject(new Error("A task is made by starting a run.")),
    get: (id) => ifFound(runs.get(id, principal).then((view) => detailedTask(view, harness, calls, words()))),
    update: async (id, responses) => (await ifFound(calls.respond(id, principal, responses))) !== undefined,
    cancel: async (id) => (await ifFound(runs.cancel(id, principal).then(() => true))) ?? false,
  };
}

export function workingTask({ id, createdAt, updatedAt }: RunView, harness: Harness): Task & { status: "working" } {
  return {
    taskId: id,
    status: "working",
    createdAt: new Date(createdAt).toISOString(),
    lastUpdatedAt: new Date(updatedAt).toISOString(),
    // It counts from the creation, and retention from the last change.
    ttlMs: Math.round(updatedAt - createdAt + harness.retentionSeconds * 1000),
    // A tenth of its age, so that polling adds little to a short run's time and little to a long run's load.
    pollIntervalMs: Math.min(POLL_MS.most, Math.max(POLL_MS.least, Math.round((Date.now() - createdAt) / 10))),
  };
}

function detailedTask(view: RunView, harness: Harness, calls: AgentCalls, words: Vocabulary): DetailedTask {
  const task = workingTask(view, harness);
  if (view.state === "cancelled") return { ...task, status: "cancelled" };
  // `failed` is for protocol errors. A failed run is a tool result like any other.
  if (view.result) return { ...task, status: "completed", result: finishedResult(view, view.result, words) };
  const client = storedFeatures(view.data?.client);
  const askable = view.questions.filter((question) => canAsk(client, question));
  const requests = requestsOf(askable, client, calls.samplesOf(view.id));
  if (Object.keys(requests).length > 0) {
    return { ...task, status: "input_required", inputRequests: requests as InputRequests };
  }
  const [question] = view.questions;
  return { ...task, statusMessage: question ? waitingText(question, view.id, words) : stepLines(view).at(-1) };
}
