import { AgentServeError } from "../../base/errors.ts";
import type { Asker, RunHandle, RunRequest } from "../../harness/harness.ts";
import { refuse } from "../../http/refusal.ts";
import { type Block, textBlocks } from "../../messages/messages.ts";
import { type RunResult, retryAfterSecondsOf } from "../../run/record.ts";
import type { RunView } from "../../run/view.ts";
import { type EventStream, hangUpSignal, openEventStream } from "./event-stream.ts";
import { eventJson, type Json, runJson } from "./json.ts";
import type { RestCall } from "./operation.ts";
import { NEW_CONVERSATION } from "./schemas.ts";

const LONGEST_KEY = 255;

type Order = Json<"RunRequest"> & {
  readonly agent?: string | null | undefined;
  /** The message of an earlier run, in the place of `prompt`. */
  readonly content?: readonly Block[] | undefined;
};

/** Answers with the run, or with its events if the caller asks for those. */
export function runAsAccepted(call: RestCall, order: Order): Promise<unknown> {
  const wantsEvents = call.request.accepts("application/json", "text/event-stream") === "text/event-stream";
  return wantsEvents ? streamRun(call, order) : runToEnd(call, order, runJson);
}

/**
 * Gives what `completed` makes of the answer. A run that failed is answered as a problem, and one that goes on
 * without the caller as 202.
 */
export async function runToEnd(
  call: RestCall,
  order: Order,
  completed: (run: RunView, result: RunResult) => unknown,
): Promise<unknown> {
  const { harness, response, principal, detachAfterSeconds } = call;
  let letGo: (nothing?: undefined) => void = () => {};
  const released = new Promise<undefined>((resolve) => {
    letGo = resolve;
  });
  const run = await start(call, order, {
    onEvent(event) {
      if (event.type === "question") letGo();
      return false;
    },
  });
  let view: RunView;
  if (typeof run === "string") {
    const seconds = order.background ? 0 : (detachAfterSeconds ?? Number.POSITIVE_INFINITY);
    view = await harness.runs.wait(run, principal, { seconds, signal: hangUpSignal(response) });
  } else {
    const timer = detachAfterSeconds === undefined ? undefined : setTimeout(letGo, detachAfterSeconds * 1000);
    const result = order.background ? undefined : await Promise.race([run.result, released]);
    clearTimeout(timer);
    if (!result) await run.detach();
    view = result ? run.view() : await harness.runs.get(run.id, principal);
    if (!result) return accepted(call, view);
  }

  const { id, conversationId, result } = view;
  if (!result || order.background) return accepted(call, view);
  if (result.state === "completed" && !result.error) return completed(view, result);
  const { code, message } = result.error ?? { code: "cancelled", message: "The run was cancelled." };
  const members = { run_id: id, conversation_id: conversationId };
  return refuse(response, { code, detail: message, retryAfterSeconds: retryAfterSecondsOf(result), members });
}

function accepted({ response }: RestCall, run: RunView): Json<"Run"> {
  response.status(202).location(`${response.locals.baseUrl}/api/runs/${run.id}`);
  return runJson(run);
}

/** Answers with the run's events. A refusal comes before the stream, and so keeps its status. */
async function streamRun(call: RestCall, order: Order): Promise<void> {
  const early: Json<"RunEvent">[] = [];
  let stream: EventStream | undefined;
  let handle: RunHandle | undefined;
  const run = await start(call, order, {
    stream: true,
    onEvent(event) {
      // A person may take days, which no connection lasts.
      if (event.type === "question") void handle?.tryDetach();
      if (stream) stream.send(eventJson(event));
      else early.push(eventJson(event));
      return !call.response.destroyed;
    },
  });
  if (typeof run === "string") return followRun(call, run, call.principal);
  handle = run;
  if (order.background) await run.detach();
  stream = openEventStream(call.response, call.closing);
  const started: Json<"RunEvent"> = { type: "started", run_id: run.id, conversation_id: run.conversationId };
  for (const event of [started, ...early]) stream.send(event);
  await run.result;
  stream.end();
}

/** Answers with the events of a run that has begun. */
export async function followRun({ harness, response, closing }: RestCall, id: string, asker: Asker): Promise<void> {
  const run = await harness.runs.peek(id, asker);
  const stream = openEventStream(response, closing);
  const started: Json<"RunEvent"> = { type: "started", run_id: run.id, conversation_id: run.conversationId };
  stream.send(started);
  const signal = AbortSignal.any([hangUpSignal(response), stream.cutShort]);
  await harness.runs.follow(id, asker, (event) => stream.send(eventJson(event)), signal);
  stream.end();
}

/** Gives the run, or the id of the one that an earlier request with the same `Idempotency-Key` began. */
async function start(
  call: RestCall,
  order: Order,
  listening: Pick<RunRequest, "onEvent" | "stream">,
): Promise<RunHandle | string> {
  const { harness, principal, response } = call;
  const request = { ...requestOf(call, order), ...listening };
  const header = call.request.get("idempotency-key");
  if (header === undefined) return harness.run(request);
  // The header's draft standard puts the key in quotes, and most clients do not.
  const name = header.replace(/^"(.*)"$/, "$1");
  if (name.length === 0 || name.length > LONGEST_KEY) {
    throw new AgentServeError("usage", `It must have 1 to ${LONGEST_KEY} characters.`, { place: "Idempotency-Key" });
  }
  // A hang-up does not cancel it, since that is when a caller tries again.
  const run = await harness.runs.once({ principal, name, request: order }, (id) =>
    harness.run({ ...request, id, signal: undefined }),
  );
  if (typeof run === "string") response.set("Idempotent-Replayed", "true");
  return run;
}

function requestOf({ harness, response, principal, conversations, request }: RestCall, order: Order): RunRequest {
  // HTTP has no session, so in connection scope only a handle can bring a caller back.
  const id = order.conversation_id ?? (conversations || harness.scope === "connection" ? NEW_CONVERSATION : undefined);
  const [traceparent, tracestate] = [request.get("traceparent"), request.get("tracestate")];
  const content = order.prompt === undefined ? order.content : textBlocks(order.prompt);
  return {
    agent: order.agent ?? undefined,
    input: content ? { content } : { arguments: order.input ?? {} },
    attachments: order.attachments,
    instance: { conversation: id === NEW_CONVERSATION ? true : id },
    principal,
    front: "rest",
    signal: hangUpSignal(response),
    caller: response.locals.caller,
    trace: traceparent ? { traceparent, ...(tracestate && { tracestate }) } : undefined,
  };
}
