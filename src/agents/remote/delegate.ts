import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { type Part, SendMessageRequest, TaskState } from "@a2a-js/sdk";
import type { Client, RequestOptions } from "@a2a-js/sdk/client";
import { AgentServeError } from "../../base/errors.ts";
import { isJsonObject, type JsonObject } from "../../base/json.ts";
import { dataIn, dataPart, textPart } from "../../messages/a2a-parts.ts";
import { TOO_LONG } from "../../net/fetch.ts";
import { SILENT } from "../../net/http-client.ts";
import type { A2aCard } from "../../project/cards/card.ts";
import type { Call } from "../agent.ts";
import { ANSWER_FORM } from "../answer-form.ts";
import { RemoteTask } from "./remote-task.ts";

const FIRST_POLL_MS = 100;
const SLOWEST_POLL_MS = 2000;
const CANCEL_MS = 5000;

/** How a task can end with no answer. */
const FAILURES: Partial<Record<TaskState, string>> = {
  [TaskState.TASK_STATE_FAILED]: "its task failed",
  [TaskState.TASK_STATE_REJECTED]: "it rejected the task",
  [TaskState.TASK_STATE_CANCELED]: "its task was cancelled there",
};

interface Delegation {
  readonly card: A2aCard;
  readonly client: Client;
  readonly call: Call;
  readonly task: RemoteTask;
  readonly options: RequestOptions;
}

/** Takes one message to a completed task. A task that is left unfinished, for whatever reason, is cancelled. */
export async function delegate(
  card: A2aCard,
  client: Client,
  call: Call,
  { parts, contextId }: { parts: Part[]; contextId: string },
): Promise<RemoteTask> {
  const task = new RemoteTask(call, contextId);
  const options = { signal: call.signal, serviceParameters: { ...call.run.keeper.traceOf(call.stepId) } };
  const state: Delegation = { card, client, call, task, options };
  try {
    await send(state, parts);
    for (let asked = 0; task.needsInput; asked++) {
      await send(state, await ask(state, asked));
    }
    if (task.state === TaskState.TASK_STATE_COMPLETED) return task;
    const cause = FAILURES[task.state] ?? "it needs authorization";
    throw new Error(task.remarkText ? `${cause}: ${task.remarkText}` : cause);
  } finally {
    if (task.id && task.state !== TaskState.TASK_STATE_COMPLETED && !FAILURES[task.state]) {
      const signal = AbortSignal.timeout(CANCEL_MS);
      client.cancelTask({ id: task.id, tenant: "", metadata: undefined }, { signal }).catch(() => {
        call.roster.log.warn(`The remote task of "${card.name}" could not be cancelled.`, { run: call.run.id });
      });
    }
  }
}

/** Resolves when the task has ended, or waits for us. */
async function send(state: Delegation, parts: Part[]): Promise<void> {
  const { card, client, task, options } = state;
  const { id: taskId, contextId } = task;
  const request = SendMessageRequest.fromJSON({
    message: { messageId: randomUUID(), role: "ROLE_USER", taskId, contextId },
    configuration: { acceptedOutputModes: card.acceptedOutputModes, returnImmediately: card.polling },
  });
  request.message &&= { ...request.message, parts };
  task.state = TaskState.TASK_STATE_UNSPECIFIED;
  // The SDK drops `append` from the events of this one binding, and with it all but the last piece of an answer.
  const losesText = client.protocolVersion === "0.3" && client.transport.protocolName === "HTTP+JSON";
  if (card.streaming && !card.polling && !losesText) {
    await stream(state, request);
  } else {
    const value = await client.sendMessage(request, options);
    task.take("messageId" in value ? { $case: "message", value } : { $case: "task", value });
  }
  // An agent that returns at once may still show the question that it has just been answered.
  const mayBeStale = card.polling && taskId !== "" && task.needsInput;
  if (mayBeStale || isAtWork(task)) await poll(state);
}

async function stream({ client, task, options }: Delegation, request: SendMessageRequest): Promise<void> {
  try {
    for await (const { payload } of client.sendMessageStream(request, options)) {
      task.take(payload);
      // A stream may open with the task as it was before this message.
      if (payload?.$case === "statusUpdate" && !isAtWork(task)) return;
    }
  } catch (error) {
    // A task outlives its stream.
    if (!isConnectionFailure(error) || task.state === TaskState.TASK_STATE_UNSPECIFIED) throw error;
  }
  if (!task.id && isAtWork(task)) throw new Error("its stream ended with no task and no message");
}

/** An agent that is away, as in a restart, has `request_timeout_seconds` to come back. */
async function poll({ card, client, call, task, options }: Delegation): Promise<void> {
  let heard = Date.now();
  let pause = FIRST_POLL_MS;
  do {
    if (task.needsInput && isAtWork(task)) task.showRemark();
    await sleep(pause, undefined, { signal: call.signal });
    pause = Math.min(pause * 1.5, SLOWEST_POLL_MS);
    try {
      task.take({ $case: "task", value: await client.getTask({ id: task.id, tenant: "" }, options) });
      heard = Date.now();
    } catch (error) {
      if (!isConnectionFailure(error) || Date.now() - heard > card.requestTimeoutSeconds * 1000) throw error;
    }
  } while (isAtWork(task));
}

async function ask({ card, call, task }: Delegation, asked: number): Promise<Part[]> {
  const { run, stepId, agent, signal } = call;
  const { schema } = questionOf(task);
  const message = task.remarkText || `"${card.name}" needs more input.`;
  const form = { kind: "form", message, schema: isJsonObject(schema) ? schema : ANSWER_FORM } as const;
  const { action, content } = await run.ask({ ...form, id: `${stepId}.q${asked}`, agent }, signal);
  if (action !== "accept") throw new AgentServeError("cancelled", `The question of "${agent}" was not answered.`);
  return [isJsonObject(schema) ? dataPart(content) : textPart(String(content?.answer))];
}

/** Another agent-serve describes its question in a data part. */
function questionOf({ remark }: RemoteTask): JsonObject {
  return Object(Object(dataIn(remark?.parts ?? [])).question);
}

/** An approval is for a person on the other side to give, so here it is only more waiting. */
function isAtWork(task: RemoteTask): boolean {
  if (task.needsInput) return questionOf(task).kind === "approval";
  return task.state <= TaskState.TASK_STATE_WORKING;
}

/** That is how `fetch` rejects when the network fails. Silence past the time-out is not worth a second wait. */
function isConnectionFailure(error: unknown): boolean {
  const code: unknown = error instanceof TypeError ? Object(error.cause).code : undefined;
  return typeof code === "string" && code !== SILENT && code !== TOO_LONG;
}
