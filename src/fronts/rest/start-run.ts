import type { RunHandle, RunRequest } from "../../harness/harness.ts";
import { refuse } from "../../http/refusal.ts";
import { textBlocks } from "../../messages/messages.ts";
import type { RunResult } from "../../run/record.ts";
import { type EventStream, hangUpSignal, openEventStream } from "./event-stream.ts";
import type { Call } from "./operation.ts";
import { NEW_CONVERSATION } from "./schemas.ts";
import { eventJson, runJson, type Wire } from "./wire.ts";

type Order = Wire<"RunRequest"> & { readonly agent?: string | null | undefined };

/**
 * Gives what `completed` makes of the answer. A run that failed is answered as a problem, and one that goes on
 * without the caller as 202.
 */
export async function runToEnd(
  call: Call,
  order: Order,
  completed: (run: RunHandle, result: RunResult) => unknown,
): Promise<unknown> {
  const { harness, response, principal, detachAfterSeconds } = call;
  let letGo: (nothing?: undefined) => void = () => {};
  const released = new Promise<undefined>((resolve) => {
    letGo = resolve;
  });
  const run = await harness.run({
    ...requestOf(call, order),
    onEvent(event) {
      if (event.type === "question") letGo();
      return false;
    },
  });
  const timer = detachAfterSeconds === undefined ? undefined : setTimeout(letGo, detachAfterSeconds * 1000);
  const result = order.background ? undefined : await Promise.race([run.result, released]);
  clearTimeout(timer);

  if (!result) {
    await run.detach();
    response.status(202).location(`${response.locals.baseUrl}/api/runs/${run.id}`);
    return runJson(await harness.runs.get(run.id, principal));
  }
  if (result.state === "completed") return completed(run, result);
  const { code, message } = result.error ?? { code: "cancelled", message: "The run was cancelled." };
  return refuse(response, { code, detail: message, members: { run_id: run.id, conversation_id: run.conversationId } });
}

/** Answers with the run's events. A refusal comes before the stream, and so keeps its status. */
export async function streamRun(call: Call, order: Order): Promise<void> {
  const early: Wire<"RunEvent">[] = [];
  let stream: EventStream | undefined;
  const run: RunHandle = await call.harness.run({
    ...requestOf(call, order),
    stream: true,
    onEvent(event) {
      // A person may take days, which no connection lasts.
      if (event.type === "question") void run.tryDetach();
      if (stream) stream.send(eventJson(event));
      else early.push(eventJson(event));
      return !call.response.destroyed;
    },
  });
  if (order.background) await run.detach();
  stream = openEventStream(call.response, call.closing);
  const started: Wire<"RunEvent"> = { type: "started", run_id: run.id, conversation_id: run.conversationId };
  for (const event of [started, ...early]) stream.send(event);
  await run.result;
  stream.end();
}

function requestOf({ harness, response, principal, conversations, request }: Call, order: Order): RunRequest {
  // HTTP has no session, so in connection scope only a handle can bring a caller back.
  const id = order.conversation_id ?? (conversations || harness.scope === "connection" ? NEW_CONVERSATION : undefined);
  const [traceparent, tracestate] = [request.get("traceparent"), request.get("tracestate")];
  return {
    agent: order.agent ?? undefined,
    input: order.prompt === undefined ? { arguments: order.input ?? {} } : { content: textBlocks(order.prompt) },
    attachments: order.attachments,
    instance: { conversation: id === NEW_CONVERSATION ? true : id },
    principal,
    front: "rest",
    signal: hangUpSignal(response),
    caller: response.locals.caller,
    trace: traceparent ? { traceparent, ...(tracestate && { tracestate }) } : undefined,
  };
}
