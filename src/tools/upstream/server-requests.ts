import type {
  CreateMessageRequestParams,
  CreateMessageResultWithTools,
  SamplingMessage,
} from "@modelcontextprotocol/client";
import {
  type ClientCapabilities,
  type ElicitRequestParams,
  type ElicitResult,
  INVALID_REQUEST,
  isSpecType,
  ProtocolError,
} from "@modelcontextprotocol/client";
import { untilAborted } from "../../base/abort.ts";
import { isJsonObject } from "../../base/json.ts";
import { type Block, type Message, plainBlock, textOf } from "../../messages/messages.ts";
import type { ServerConfig } from "../../project/config/config.ts";
import { placeOf, type UpstreamSetup } from "./setup.ts";
import type { UpstreamCall, UpstreamCallContext, UpstreamClient } from "./upstream-call.ts";
import { type CallsInFlight, runOf } from "./upstream-call.ts";

export function capabilitiesOf(server: ServerConfig): ClientCapabilities {
  return {
    ...(server.roots.length > 0 && { roots: {} }),
    ...(server.sampling && { sampling: { tools: {} } }),
    ...(server.elicitation !== "none" && { elicitation: { form: {}, url: {} } }),
  };
}

/** In the 2025 revisions a server sends requests of its own, on the connection. */
export function answerServerRequests({ setup, client }: UpstreamClient, inFlight: CallsInFlight): void {
  async function forCaller<T>(signal: AbortSignal, answer: (call: UpstreamCall) => Promise<T>): Promise<T> {
    const calls = inFlight.ofOneRun();
    const [call] = calls.toSorted((a, b) => a.questions.size - b.questions.size);
    if (!call) {
      const reason = "The request was refused, because it cannot be told which caller it is for.";
      setup.log.warn(`${placeOf(setup.server)}: ${reason}`);
      throw new ProtocolError(INVALID_REQUEST, reason);
    }
    const answered = untilAborted(answer(call), signal);
    await Promise.all(calls.map((each) => each.paused(() => answered)));
    return answered;
  }

  /** The call that carries a question may not be the one that caused it. If it ends first, another carries it on. */
  async function ask(params: ElicitRequestParams, signal: AbortSignal): Promise<ElicitResult> {
    let run: unknown;
    for (;;) {
      const answer = await forCaller(signal, async (call): Promise<ElicitResult | undefined> => {
        run ??= runOf(call.context);
        return run === runOf(call.context) ? askThrough(call, params) : { action: "cancel" };
      });
      if (answer) return answer;
    }
  }

  const { roots, sampling, elicitation } = capabilitiesOf(setup.server);
  if (roots) client.setRequestHandler("roots/list", () => ({ roots: [...setup.server.roots] }));
  if (sampling) {
    client.setRequestHandler("sampling/createMessage", ({ params }, { mcpReq }) =>
      forCaller(mcpReq.signal, ({ context }) => sample(setup, params, context)),
    );
  }
  if (elicitation) {
    client.setRequestHandler("elicitation/create", ({ params }, { mcpReq }) =>
      setup.server.elicitation === "forms" ? ask(params, mcpReq.signal) : { action: "cancel" },
    );
  }
}

/** Gives nothing if the call ends before the answer comes. */
function askThrough(call: UpstreamCall, params: ElicitRequestParams): Promise<ElicitResult | undefined> {
  return new Promise((resolve, reject) => {
    const withdraw = (): void => resolve(undefined);
    call.questions.add(withdraw);
    elicit(call.peer.setup, params, call.context)
      .then(resolve, reject)
      .finally(() => call.questions.delete(withdraw));
  });
}

/** In the 2026 revision the same requests come inside a result, so the call that they belong to is known. */
export function answerInputRequests(call: UpstreamCall, requests: object): Promise<Record<string, object>> {
  const { setup } = call.peer;
  const { context } = call;
  const { roots, sampling } = capabilitiesOf(setup.server);
  const answer = async (request: unknown): Promise<object> => {
    if (roots && isSpecType.ListRootsRequest(request)) return { roots: setup.server.roots };
    if (sampling && isSpecType.CreateMessageRequest(request)) return sample(setup, request.params, context);
    const { method, params } = isJsonObject(request) ? request : {};
    // The SDK's guard demands an id of a URL request, which the 2026 revision dropped.
    const question = { method, params: { elicitationId: "", ...(isJsonObject(params) && params) } };
    if (isSpecType.ElicitRequest(question)) return elicit(setup, question.params, context);
    throw new Error(`The server asked for "${method}", which is malformed or which its settings do not allow.`);
  };
  const all = Promise.all(Object.entries(requests).map(async ([key, request]) => [key, await answer(request)]));
  return call.paused(() => untilAborted(all, call.options.signal)).then(Object.fromEntries);
}

/** The person is told which server asks, as the specification demands. */
export async function elicit(
  { server }: UpstreamSetup,
  params: ElicitRequestParams,
  context: UpstreamCallContext | undefined,
): Promise<ElicitResult> {
  if (server.elicitation !== "forms" || !context?.ask) return { action: "cancel" };
  const message = `${server.name}: ${params.message}`;
  if (params.mode === "url") {
    if (!/^https?:\/\//i.test(params.url)) return { action: "decline" };
    return { action: (await context.ask({ kind: "url", message, url: params.url })).action };
  }
  const { action, content } = await context.ask({ kind: "form", message, schema: params.requestedSchema });
  if (action !== "accept") return { action };
  const defaults = Object.entries(params.requestedSchema.properties).flatMap(([name, field]) =>
    field.default === undefined ? [] : [[name, field.default]],
  );
  return { action, content: { ...Object.fromEntries(defaults), ...content } };
}

/** The server's messages go to the model alone: it gets nothing of the agent's conversation or instruction. */
async function sample(
  { server }: UpstreamSetup,
  params: CreateMessageRequestParams,
  context: UpstreamCallContext | undefined,
): Promise<CreateMessageResultWithTools> {
  if (!context?.generate) throw new Error("Sampling is possible only during a tool call.");
  const offered = params.toolChoice?.mode === "none" ? [] : (params.tools ?? []);
  const mustCall = params.toolChoice?.mode === "required";
  const { message, model, cutOff } = await context.generate(
    {
      system: [params.systemPrompt, mustCall && "You must answer by calling a tool."].filter(Boolean).join("\n\n"),
      messages: toMessages(params.messages),
      tools: offered.map(({ name, description = "", inputSchema }) => ({ name, description, inputSchema })),
    },
    { model: server.sampling?.model, maxTokens: params.maxTokens },
  );
  const text = { type: "text", text: textOf(message.content) } as const;
  const uses = (message.toolCalls ?? []).map(
    ({ id, name, arguments: input }) => ({ type: "tool_use", id, name, input }) as const,
  );
  if (uses.length === 0 && mustCall && !cutOff) throw new Error("A tool call was required, and the model made none.");
  if (uses.length === 0)
    return { role: "assistant", model, stopReason: cutOff ? "maxTokens" : "endTurn", content: text };
  return { role: "assistant", model, stopReason: "toolUse", content: text.text ? [text, ...uses] : uses };
}

function toMessages(messages: readonly SamplingMessage[]): Message[] {
  const toolNames = new Map<string, string>();
  return messages.flatMap(({ role, content }): Message[] => {
    const blocks: Block[] = [];
    const toolCalls = [];
    const results: Message[] = [];
    for (const block of [content].flat()) {
      if (block.type === "tool_use") {
        toolNames.set(block.id, block.name);
        toolCalls.push({ id: block.id, name: block.name, arguments: block.input });
      } else if (block.type === "tool_result") {
        const { toolUseId: callId, isError } = block;
        const name = toolNames.get(callId) ?? "tool";
        results.push({ role: "tool", callId, name, content: block.content.map(plainBlock), isError });
      } else blocks.push(plainBlock(block));
    }
    if (role === "assistant") return [{ role, content: blocks, ...(toolCalls.length > 0 && { toolCalls }) }];
    return blocks.length > 0 ? [...results, { role, content: blocks }] : results;
  });
}
