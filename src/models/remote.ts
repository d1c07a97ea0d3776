import { AgentServeError } from "../base/errors.ts";
import { stringifyExact } from "../base/exact-json.ts";
import { type JsonObject, parseJson } from "../base/json.ts";
import { redactMessage, secretsIn } from "../base/redact.ts";
import type { AssistantMessage } from "../messages/messages.ts";
import type { Env } from "../project/config/config.ts";
import type { Api, RemoteProvider } from "../project/config/providers.ts";
import { Concessions } from "./concessions.ts";
import { configuredKey, hubLogin, type Key, missingKey } from "./credentials.ts";
import { Silence, TransientFailure } from "./failure.ts";
import type { Meter } from "./meter.ts";
import type { ModelRequest } from "./model.ts";
import { shapeOutput } from "./output-schema.ts";
import { NO_MEDIA, requireSeen } from "./parts.ts";
import { explainRefusal, Refusal } from "./provider-errors.ts";
import { baseUrl } from "./provider-settings.ts";
import type { Backend, Target } from "./target.ts";
import { toolAdapter } from "./tool-schemas.ts";
import type { Address, Outcome, Transport } from "./transport.ts";
import { locate } from "./wire/address.ts";
import type { Wire } from "./wire/wire.ts";

const WIRES: Readonly<Record<Api, () => Promise<Wire>>> = {
  chat: async () => (await import("./wire/chat.ts")).chat,
  responses: async () => (await import("./wire/responses.ts")).responses,
  anthropic: async () => (await import("./wire/anthropic.ts")).anthropic,
  google: async () => (await import("./wire/google.ts")).google,
};

const SILENCE_SECONDS = 600;
const POST_SECONDS = 120;
const CHECK_SECONDS = 15;
const NO_ROUTE = [404, 405];

export interface RemoteContext {
  readonly env: Env;
  readonly transport: Transport;
  /** Says each thing once. */
  warn(message: string): void;
}

/** A model behind an HTTP API. */
export async function remoteBackend(target: Target, entry: RemoteProvider, context: RemoteContext): Promise<Backend> {
  const { id, provider, options, settings } = target;
  const { env, transport, warn } = context;
  const wire = await WIRES[entry.api]();
  const base = baseUrl(provider, entry, settings, env);
  const lacksVersion = entry.baseUrl?.endsWith("/v1") && !new URL(base).pathname.endsWith("/v1");
  const checkBase = `Check the model's name and the base URL${lacksVersion ? ", which usually ends in /v1" : ""}.`;
  const adaptTools = toolAdapter(warn, wire.fieldNames);
  const concessions = new Concessions(warn);
  const fallbackKey = provider === "hf" ? hubLogin(env) : entry.defaultKey;
  const ownKey = configuredKey(provider, entry, settings, env) ?? keyOf(fallbackKey, entry.keyVariables[0]);
  let ownAddress: Promise<Address> | undefined;

  function keyFor(request?: ModelRequest): Key {
    const lent = provider === "hf" ? request?.caller?.huggingFaceToken : undefined;
    const key = keyOf(lent, "the caller's Hugging Face token") ?? ownKey;
    if (!key) throw missingKey(id, provider, entry);
    if (/[^ -~]/.test(key.value))
      throw new AgentServeError("missing_key", `${key.source} holds a character that no key has.`);
    return key;
  }

  function addressOf(key: Key, path: string): Promise<Address> {
    return locate({ target, entry, env, base, path, key: key.value, headers: wire.headers(key.value, target) });
  }

  function explain(error: unknown, key: Key): unknown {
    if (!(error instanceof Refusal)) return error;
    const secrets = [key.value === entry.defaultKey ? "" : key.value, ...secretsIn(settings.default_headers, 1)];
    return explainRefusal(error, (text) => redactMessage(text, secrets), {
      401: `Check ${key.source}.`,
      404: checkBase,
    });
  }

  async function exchange(
    address: Address,
    body: JsonObject,
    request: ModelRequest,
    meter: Meter,
  ): Promise<AssistantMessage> {
    const reader = wire.reader(target, (type, text) => {
      if (text && type === "arguments") meter.wrote(text);
      else if (text && type !== "arguments") request.onDelta?.({ type, text });
    });
    meter.counts = reader.counts;
    const take = (text: string): JsonObject => {
      const piece = payload(text);
      meter.begun = true;
      return piece;
    };
    for (let next: JsonObject | undefined = body; next; next = reader.sequel?.(body)) {
      const outcome = await transport.send({
        ...address,
        body: stringifyExact(next),
        signal: request.signal,
        silenceSeconds: options.streamingTimeout ?? SILENCE_SECONDS,
        onSent: meter.onSent,
        onEvent: (data) => reader.event(data === "[DONE]" ? undefined : take(data)),
      });
      const text = accepted(outcome).text;
      if (text !== undefined) reader.whole(take(text));
    }
    return reader.reply();
  }

  return {
    async generate(request, meter) {
      const key = keyFor(request);
      if (key === ownKey) ownAddress ??= addressOf(key, wire.path(target));
      const address = await ((key === ownKey && ownAddress) || addressOf(key, wire.path(target)));
      const shaping = shapeOutput(request, options, entry.schemaWithTools === true && wire.schemaWithTools(target));
      const accepts = options.vision === false ? NO_MEDIA : wire.accepts;
      const prompt = { ...shaping, tools: adaptTools(shaping.tools), messages: request.messages, accepts };
      try {
        const message = await concessions.negotiate(
          { prompt, options: request.maxTokens ? { ...options, maxTokens: request.maxTokens } : options },
          (terms) => {
            requireSeen(terms.prompt.messages, terms.prompt.accepts);
            return wire.body(terms.prompt, { ...target, options: terms.options }, entry);
          },
          (body) => exchange(address, body, request, meter),
        );
        return { message };
      } catch (error) {
        meter.begun ||= error instanceof Silence;
        throw explain(error, key);
      }
    },
    async post(path, body, signal) {
      const key = keyFor();
      try {
        const request = { body: JSON.stringify(body), signal, silenceSeconds: POST_SECONDS };
        return payload(accepted(await transport.send({ ...(await addressOf(key, path)), ...request })).text ?? "");
      } catch (error) {
        throw explain(error, key);
      }
    },
    async check(connect) {
      const key = keyFor();
      if (!connect) return;
      const outcome = await transport.send({
        ...(await addressOf(key, wire.modelsPath)),
        silenceSeconds: CHECK_SECONDS,
      });
      if (outcome.status >= 300 && !NO_ROUTE.includes(outcome.status)) throw explain(refusalOf(outcome), key);
      if (outcome.status < 300 && !isPage(outcome)) return;
      // Not every server lists its models. One that is at this address refuses an empty request, at no cost.
      const address = await addressOf(key, wire.path(target));
      const empty = await transport.send({ ...address, body: "{}", silenceSeconds: CHECK_SECONDS });
      if (empty.status === 401) throw explain(refusalOf(empty), key);
      // Some answer 404 because the request names no model.
      const isMissing = NO_ROUTE.includes(empty.status) && !/model/i.test(empty.text ?? "");
      if (isMissing || (empty.status < 300 && isPage(empty)))
        throw new AgentServeError("model_failed", "There is no model API at the base URL.", { hint: checkBase });
    },
  };
}

function keyOf(value: string | undefined, source: string): Key | undefined {
  return value ? { value, source } : undefined;
}

function isPage({ text = "" }: Outcome): boolean {
  return text.trimStart().startsWith("<");
}

function refusalOf({ text = "", status, headers }: Outcome): Refusal {
  return new Refusal(text, status, headers);
}

function accepted(outcome: Outcome): Outcome {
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
  if (error || type === "error" || type === "response.failed" || object === "error") throw new Refusal(text);
  return value as JsonObject;
}
