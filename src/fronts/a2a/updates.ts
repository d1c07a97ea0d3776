import { randomUUID } from "node:crypto";
import { PassThrough } from "node:stream";
import { type Artifact, type StreamResponse, TaskState, type TaskStatus } from "@a2a-js/sdk";
import { textPart } from "../../messages/a2a-parts.ts";
import { describeEvent, type RunEvent, type RunView } from "../../run/view.ts";
import type { A2aRequest } from "./a2a-request.ts";
import { contextOf, findRun, messageIn, responseOf, statusOf, taskOf } from "./task.ts";

const HEARTBEAT_MS = 15_000;

/** A run's events from now on, wherever it runs, kept until they are read. */
export function listenTo({ harness, principal, signal }: A2aRequest, id: string): AsyncIterable<RunEvent> {
  // A failure reaches the reader, if there comes to be one.
  const events = new PassThrough({ objectMode: true }).on("error", () => {});
  harness.runs
    .follow(id, principal, (event) => void events.write(event), signal)
    .then(
      () => events.end(),
      (error: Error) => events.destroy(error),
    );
  return events;
}

/** The task as it stands, then its changes, until it ends or asks something new. */
export async function* updatesOf(
  call: A2aRequest,
  first: RunView,
  events: AsyncIterable<RunEvent>,
  { historyLength, endsAtOpenQuestion }: { historyLength?: number | undefined; endsAtOpenQuestion?: boolean } = {},
): AsyncGenerator<StreamResponse, void, undefined> {
  const { response } = call;
  yield { payload: { $case: "task", value: taskOf(call, first, historyLength) } };
  if (first.result || (endsAtOpenQuestion && first.state === "waiting"))
    return yield statusUpdate(first, statusOf(call, first));

  const earlier = new Map(first.steps.map(({ id, state }) => [id, state]));
  let run = first;
  /** The step whose text the caller has. Any other's replaces it. */
  let speaker: string | undefined;
  const heartbeat = setInterval(() => response.write(":\n\n"), HEARTBEAT_MS);
  try {
    for await (const event of events) {
      if (event.type === "question" || event.type === "answered" || event.type === "finished") {
        const asked = run.questions[0]?.id;
        run = await findRun(call, first.id);
        if (run.result) return yield* ending(call, run);
        if (run.questions[0]?.id === asked) continue;
        yield statusUpdate(run, statusOf(call, run));
        if (run.state === "waiting") return;
      } else if (event.type === "text") {
        if (!event.final) continue;
        yield artifactUpdate(run, responseOf([textPart(event.text)]), { append: speaker === event.stepId });
        speaker = event.stepId;
      } else if (event.type !== "step" || earlier.get(event.step.id) !== event.step.state) {
        if (event.type === "retry" && event.stepId === speaker) speaker = undefined;
        const line = describeEvent(event);
        if (line && run.state !== "waiting") yield statusUpdate(run, working(run, line));
      }
    }
  } finally {
    clearInterval(heartbeat);
  }
}

/** The whole answer takes the place of its pieces, so that each caller ends with what the stored task has. */
function* ending(call: A2aRequest, run: RunView): Generator<StreamResponse, void, undefined> {
  for (const artifact of taskOf(call, run).artifacts) yield artifactUpdate(run, artifact, { lastChunk: true });
  yield statusUpdate(run, statusOf(call, run));
}

function working(run: RunView, line: string): TaskStatus {
  const message = messageIn(run, randomUUID(), [textPart(line)]);
  return { state: TaskState.TASK_STATE_WORKING, message, timestamp: new Date().toISOString() };
}

function statusUpdate(run: RunView, status: TaskStatus): StreamResponse {
  const value = { taskId: run.id, contextId: contextOf(run), status, metadata: undefined };
  return { payload: { $case: "statusUpdate", value } };
}

function artifactUpdate(run: RunView, artifact: Artifact, { append = false, lastChunk = false }): StreamResponse {
  const value = { taskId: run.id, contextId: contextOf(run), artifact, append, lastChunk, metadata: undefined };
  return { payload: { $case: "artifactUpdate", value } };
}
