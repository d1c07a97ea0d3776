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
import type { ServerConfig } from "../../project/config/config.ts";
import { type Callers, runOf } from "./callers.ts";
import type { CallContext, Exchange, Peer } from "./exchange.ts";
import { sample } from "./sampling.ts";
import { placeOf, type Site } from "./site.ts";

export function capabilitiesOf(server: ServerConfig): ClientCapabilities {
  return {
    ...(server.roots.length > 0 && { roots: {} }),
    ...(server.sampling && { sampling: { tools: {} } }),
    ...(server.elicitation !== "none" && { elicitation: { form: {}, url: {} } }),
  };
}

/** In the 2025 revisions a server sends requests of its own, on the connection. */
export function answerServerRequests({ site, client }: Peer, callers: Callers): void {
  async function forCaller<T>(signal: AbortSignal, answer: (call: Exchange) => Promise<T>): Promise<T> {
    const calls = callers.ofOneRun();
    const [call] = calls.toSorted((a, b) => a.questions.size - b.questions.size);
    if (!call) {
      const reason = "The request was refused, because it cannot be told which caller it is for.";
      site.log.warn(`${placeOf(site.server)}: ${reason}`);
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

  const { roots, sampling, elicitation } = capabilitiesOf(site.server);
  if (roots) client.setRequestHandler("roots/list", () => ({ roots: [...site.server.roots] }));
  if (sampling) {
    client.setRequestHandler("sampling/createMessage", ({ params }, { mcpReq }) =>
      forCaller(mcpReq.signal, ({ context }) => sample(site, params, context)),
    );
  }
  if (elicitation) {
    client.setRequestHandler("elicitation/create", ({ params }, { mcpReq }) =>
      site.server.elicitation === "forms" ? ask(params, mcpReq.signal) : { action: "cancel" },
    );
  }
}

/** Gives nothing if the call ends before the answer comes. */
function askThrough(call: Exchange, params: ElicitRequestParams): Promise<ElicitResult | undefined> {
  return new Promise((resolve, reject) => {
    const withdraw = (): void => resolve(undefined);
    call.questions.add(withdraw);
    elicit(call.peer.site, params, call.context)
      .then(resolve, reject)
      .finally(() => call.questions.delete(withdraw));
  });
}

/** In the 2026 revision the same requests come inside a result, so the call that they belong to is known. */
export function answerInputRequests(exchange: Exchange, requests: object): Promise<Record<string, object>> {
  const { site } = exchange.peer;
  const { context } = exchange;
  const { roots, sampling } = capabilitiesOf(site.server);
  const answer = async (request: unknown): Promise<object> => {
    if (roots && isSpecType.ListRootsRequest(request)) return { roots: site.server.roots };
    if (sampling && isSpecType.CreateMessageRequest(request)) return sample(site, request.params, context);
    const { method, params } = isJsonObject(request) ? request : {};
    // The SDK's guard demands an id of a URL request, which the 2026 revision dropped.
    const question = { method, params: { elicitationId: "", ...(isJsonObject(params) && params) } };
    if (isSpecType.ElicitRequest(question)) return elicit(site, question.params, context);
    throw new Error(`The server asked for "${method}", which is malformed or which its settings do not allow.`);
  };
  const all = Promise.all(Object.entries(requests).map(async ([key, request]) => [key, await answer(request)]));
  return exchange.paused(() => untilAborted(all, exchange.options.signal)).then(Object.fromEntries);
}

/** The person is told which server asks, as the specification demands. */
export async function elicit(
  { server }: Site,
  params: ElicitRequestParams,
  context: CallContext | undefined,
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
