import { randomUUID } from "node:crypto";
import type { Message, SendMessageRequest, StreamResponse, Task } from "@a2a-js/sdk";
import { AgentServeError } from "../../base/errors.ts";
import type { RunHandle } from "../../harness/harness.ts";
import type { RunView } from "../../run/view.ts";
import type { A2aRequest } from "./a2a-request.ts";
import { agentNamed, answerOf, checkedMessage, inputOf } from "./input.ts";
import { contextOf, FRONT, findRun, taskOf } from "./task.ts";
import { listenTo, updatesOf } from "./updates.ts";

/** A caller who waits has not been told the task's id, so until then a hang-up cancels the run. */
export async function sendAndWait(call: A2aRequest, request: SendMessageRequest): Promise<Task> {
  const { harness, principal, signal } = call;
  const { returnImmediately = false, historyLength } = request.configuration ?? {};
  const message = checkedMessage(request);
  const run = message.taskId ? undefined : await begin(call, request, message, false);
  if (!run) await answer(call, await findRun(call, message.taskId, "peek"), message);
  else if (returnImmediately) await run.detach();
  const seconds = returnImmediately ? 0 : Number.POSITIVE_INFINITY;
  const view = await harness.runs.wait(run?.id ?? message.taskId, principal, { seconds, signal });
  // The answer is worth more than its record.
  if (run && !returnImmediately && !signal.aborted) await run.tryDetach();
  return taskOf(call, view, historyLength);
}

export async function sendAndStream(
  call: A2aRequest,
  request: SendMessageRequest,
): Promise<AsyncGenerator<StreamResponse, void, undefined>> {
  const message = checkedMessage(request);
  const { historyLength } = request.configuration ?? {};
  if (message.taskId) {
    await answer(call, await findRun(call, message.taskId, "peek"), message);
    const view = await findRun(call, message.taskId);
    return updatesOf(call, view, listenTo(call, view.id), { historyLength, endsAtOpenQuestion: true });
  }
  const run = await begin(call, request, message, true);
  // Before the store is waited for, since the run does not wait.
  const events = listenTo(call, run.id);
  const view = run.view();
  await run.detach();
  return updatesOf(call, view, events, { historyLength, endsAtOpenQuestion: true });
}

function begin(
  { harness, principal, response, signal, conversations }: A2aRequest,
  request: SendMessageRequest,
  message: Message,
  stream: boolean,
): Promise<RunHandle> {
  const name = agentNamed(request);
  const agents = harness.agents(principal);
  const agent = name
    ? agents.find((agent) => agent.name === name)
    : (agents.find(({ isDefault }) => isDefault) ?? agents[0]);
  const contextId = message.contextId || randomUUID();
  const context = `${FRONT}:${contextId}`;
  // An agent that keeps out of the shared history can still follow a context.
  const isOwn = conversations || (harness.scope === "shared" && agent?.needsConversation);
  const [traceparent, tracestate] = [response.req.get("traceparent"), response.req.get("tracestate")];
  return harness.run({
    stream,
    revisits: true,
    key: FRONT,
    agent: name,
    input: inputOf(message, agent),
    instance: isOwn ? { key: context } : { connection: context, isChat: harness.scope === "connection" },
    principal,
    front: FRONT,
    embedsFiles: true,
    signal,
    caller: response.locals.caller,
    trace: traceparent ? { traceparent, ...(tracestate && { tracestate }) } : undefined,
    data: { contextId, messageId: message.messageId },
  });
}

async function answer({ harness, principal }: A2aRequest, run: RunView, message: Message): Promise<void> {
  if (message.contextId && message.contextId !== contextOf(run)) {
    throw new AgentServeError("invalid_input", `Task ${run.id} belongs to another context.`);
  }
  if (run.questions.length === 0) {
    throw new AgentServeError("not_waiting", `Task ${run.id} is not waiting for input: it is ${run.state}.`, {
      hint: 'To go on with the conversation, send its "contextId" and no "taskId".',
    });
  }
  const question = await harness.runs.question(run.id, principal);
  // The caller is another agent, whoever may be behind it.
  const reply = { questionId: question.id, answer: await answerOf(message, question), by: "model" } as const;
  await harness.runs.answer(run.id, principal, reply);
}
