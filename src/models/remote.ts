import { untilAborted } from "../base/abort.ts";
import { AgentServeError } from "../base/errors.ts";
import { stringifyExact } from "../base/exact-json.ts";
import { type JsonObject, parseJson } from "../base/json.ts";
import { redactMessage, secretsIn } from "../base/redact.ts";
import type { AssistantMessage } from "../messages/messages.ts";
import type { Api, RemoteProvider } from "../project/config/providers.ts";
import { Concessions } from "./concessions.ts";
import type { Credential } from "./credentials.ts";
import { openEndpoint } from "./endpoint.ts";
import { SILENCE_SECONDS, Silence, TransientFailure } from "./failure.ts";
import { type AttemptMeter, emitTo } from "./meter.ts";
import type { ModelRequest } from "./model.ts";
import { withOllamaWindow } from "./ollama-window.ts";
import { shapeOutput } from "./output-schema.ts";
import { type Accepts, NO_MEDIA, requireSeen } from "./parts.ts";
import { explainRefusal, ProviderError } from "./provider-errors.ts";
import { baseUrl } from "./provider-settings.ts";
import type { ModelBackend, ModelsOptions, Target } from "./target.ts";
import { toolAdapter } from "./tool-schemas.ts";
import type { HttpOutcome, Transport } from "./transport.ts";
import type { Post, Wire } from "./wire/wire.ts";

const WIRES: Readonly<Record<Api, (entry: RemoteProvider) => Promise<Wire>>> = {
  chat: async ({ openai }) =>
    openai ? (await import("./langchain/openai.ts")).openai : (await import("./wire/chat.ts")).chat,
  responses: async () => (await import("./wire/responses.ts")).responses,
  anthropic: async ({ cloud }) =>
    cloud ? (await import("./wire/vertex.ts")).claudeOnVertex : (await import("./wire/anthropic.ts")).anthropic,
  google: async ({ cloud }) =>
    cloud ? (await import("./wire/vertex.ts")).geminiOnVertex : (await import("./wire/google.ts")).google,
  bedrock: async () => (await import("./wire/bedrock.ts")).bedrock,
};

const POST_SECONDS = 120;
const CHECK_SECONDS = 15;
const NO_ROUTE = [404, 405];

export interface RemoteContext extends ModelsOptions {
  readonly transport: Transport;
  /** Says each thing once. */
  warn(message: string): void;
}

/** One attempt in one format. A refusal that matches `final` is not given in to. */
type Ask = (
  request: ModelRequest,
  meter: AttemptMeter,
  credential: Credential,
  final?: RegExp,
) => Promise<AssistantMessage>;

/** A model behind an HTTP API. */
export async function remoteBackend(
  target: Target,
  entry: RemoteProvider,
  context: RemoteContext,
): Promise<ModelBackend> {
  const { provider, settings, options } = target;
  const backend = overWire(await WIRES[entry.api](entry), target, entry, context);
  if (provider !== "generic" || entry.api !== "chat") return backend;
  const base = new URL(baseUrl(provider, entry, settings, context.env));
  if (!base.pathname.endsWith("/v1")) return backend;
  return withOllamaWindow(target, base, backend, async (window) => {
    const { ollama } = await import("./wire/ollama.ts");
    return overWire(ollama, { ...target, options: { ...options, context: window } }, entry, context);
  });
}

function overWire(ownWire: Wire, target: Target, entry: RemoteProvider, context: RemoteContext): ModelBackend {
  const { options, settings } = target;
  const { transport, warn } = context;
  const omission = ownWire.omission?.(target);
  if (omission) warn(omission);
  const endpoint = openEndpoint(target, entry, ownWire.headers?.(target), context);
  const lacksVersion = entry.baseUrl?.endsWith("/v1") && !new URL(endpoint.base).pathname.endsWith("/v1");
  const checkBase = `Check the model's name and the base URL${lacksVersion ? ", which usually ends in /v1" : ""}.`;

  function explain(error: unknown, { source, secrets }: Credential): unknown {
    if (!(error instanceof ProviderError)) return error;
    const hide = (text: string): string => redactMessage(text, [...secrets, ...secretsIn(settings.default_headers, 1)]);
    const checkKey = `Check ${source}.`;
    return explainRefusal(error, hide, { 401: checkKey, 404: checkBase, ...(entry.cloud && { 403: checkKey }) });
  }

  function poster(wire: Wire, request: ModelRequest, meter: AttemptMeter, credential: Credential): Post {
    const take = (text: string): JsonObject => {
      const piece = payload(text);
      meter.begun = true;
      return piece;
    };
    return async (fields, receiver) => {
      const body = stringifyExact(fields);
      const outcome = await transport.send({
        ...(await endpoint.address(credential, wire.path(target), body)),
        body,
        signal: request.signal,
        silenceSeconds: options.streamingTimeout ?? SILENCE_SECONDS,
        framing: wire.framing,
        onSent: meter.onSent,
        onEvent: (data) => receiver.event(data === "[DONE]" ? undefined : take(data)),
      });
      const { text } = accepted(outcome);
      if (text !== undefined) receiver.whole(take(text));
    };
  }

  function asker(wire: Wire): Ask {
    const adaptTools = toolAdapter(warn, wire.fieldNames);
    const concessions = new Concessions(warn);
    return (request, meter, credential, final) => {
      const shaping = shapeOutput(request, options, entry.schemaWithTools === true && wire.schemaWithTools(target));
      // Many servers speak a format that has PDFs, and refuse one or drop it without a word.
      const readsPdf = options.pdf ?? (entry.readsPdf || !["chat", "responses"].includes(entry.api));
      const accepts: Accepts =
        options.vision === false ? NO_MEDIA : (mimeType, hasText) => wire.accepts(mimeType) && (readsPdf || !hasText);
      const wanted = {
        prompt: { ...shaping, tools: adaptTools(shaping.tools), messages: request.messages, accepts },
        options: request.maxTokens ? { ...options, maxTokens: request.maxTokens } : options,
      };
      const [post, emit] = [poster(wire, request, meter, credential), emitTo(request, meter)];
      return concessions.negotiate(
        wanted,
        ({ prompt, options }) => {
          requireSeen(prompt.messages, prompt.accepts);
          const body = wire.body(prompt, { ...target, options }, entry);
          return { body, send: () => wire.ask({ body, prompt, target, entry, post, emit, meter }) };
        },
        final,
      );
    };
  }

  const canMove = entry.cloud === "azure" && options.api === undefined;
  const ask = canMove
    ? orResponses(asker(ownWire), async () => asker(await WIRES.responses(entry)), warn)
    : asker(ownWire);

  return {
    async generate(request, meter) {
      const signIn = await endpoint.signIn(request.caller);
      const credential = await (entry.cloud ? untilAborted(signIn(), request.signal) : signIn());
      try {
        return { message: await ask(request, meter, credential) };
      } catch (error) {
        meter.begun ||= error instanceof Silence;
        throw explain(error, credential);
      }
    },
    async post(path, fields, signal) {
      const credential = await untilAborted((await endpoint.signIn())(), signal);
      try {
        const body = JSON.stringify(fields);
        const address = await endpoint.address(credential, path, body);
        return payload(
          accepted(await transport.send({ ...address, body, signal, silenceSeconds: POST_SECONDS })).text ?? "",
        );
      } catch (error) {
        throw explain(error, credential);
      }
    },
    async check(connect) {
      const signIn = await endpoint.signIn();
      if (!connect) return;
      const credential = await signIn();
      const send = async (path: string, body?: string): Promise<HttpOutcome> =>
        transport.send({ ...(await endpoint.address(credential, path, body)), body, silenceSeconds: CHECK_SECONDS });
      const listed = ownWire.modelsPath && (await send(ownWire.modelsPath));
      if (listed && listed.status >= 300 && !NO_ROUTE.includes(listed.status))
        throw explain(refusalOf(listed), credential);
      if (listed && listed.status < 300 && !isPage(listed)) return;
      // Not every server lists its models. One that is at this address refuses an empty request, at no cost.
      const empty = await send(ownWire.path(target), "{}");
      if ((listed ? [401] : [401, 403, 404]).includes(empty.status)) throw explain(refusalOf(empty), credential);
      // Some answer 404 because the request names no model.
      const isMissing = NO_ROUTE.includes(empty.status) && !/model/i.test(empty.text ?? "");
      if (isMissing || (empty.status < 300 && isPage(empty)))
        throw new AgentServeError("model_failed", "There is no model API at the base URL.", { hint: checkBase });
    },
  };
}

const NEEDS_RESPONSES =
  /chatCompletion operation does not work|OperationNotSupported|operation is unsupported|function tools with reasoning_effort|only supported in v1\/responses/i;

/** An Azure deployment's name does not say which model is behind it, so only a refusal tells that it needs Responses. */
function orResponses(chat: Ask, open: () => Promise<Ask>, warn: (message: string) => void): Ask {
  let settled: Ask | undefined;
  return async (request, meter, credential) => {
    if (settled) return settled(request, meter, credential);
    try {
      return await chat(request, meter, credential, NEEDS_RESPONSES);
    } catch (error) {
      if (!(error instanceof ProviderError && NEEDS_RESPONSES.test(error.message))) throw error;
    }
    try {
      const responses = await open();
      const message = await responses(request, meter, credential);
      settled = responses;
      warn(
        "Chat Completions refuses this deployment's requests, so they go to the Responses API. Add ?api=responses to go there at once.",
      );
      return message;
    } catch (error) {
      // A gateway may pass on one API only.
      if (!(error instanceof ProviderError && [401, 403, ...NO_ROUTE].includes(error.status ?? 0))) throw error;
      const message = await chat(request, meter, credential);
      settled = chat;
      return message;
    }
  };
}

function isPage({ text = "" }: HttpOutcome): boolean {
  return text.trimStart().startsWith("<");
}

function refusalOf({ text = "", status, headers }: HttpOutcome): ProviderError {
  return new ProviderError(text, status, headers);
}

function accepted(outcome: HttpOutcome): HttpOutcome {
  if (outcome.status >= 300) throw refusalOf(outcome);
  return outcome;
}

/** A body or an event. Every format reports an error under a status of 200 in one of these ways. */
function payload(text: string): JsonObject {
  const value = parseJson(text);
  if (typeof value !== "object" || value === null) {
    throw new TransientFailure("The provider sent something that is not JSON. Is the base URL that of its API?");
  }
  const { error, type, object } = value as JsonObject;
  if (error || type === "error" || type === "response.failed" || object === "error") throw new ProviderError(text);
  return value as JsonObject;
}
