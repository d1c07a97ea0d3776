import { setTimeout as sleep } from "node:timers/promises";
import {
  type FetchLike,
  INTERNAL_ERROR,
  type JSONRPCMessage,
  SdkError,
  SdkErrorCode,
  SSEClientTransport,
  SseError,
  StreamableHTTPClientTransport,
  type TransportSendOptions,
} from "@modelcontextprotocol/client";
import { createFetch } from "../../net/fetch.ts";
import { HttpClient } from "../../net/http-client.ts";
import { namesCaller } from "../../project/cards/caller-values.ts";
import type { RemoteServer } from "../../project/config/config.ts";
import { bareDigits, markedDigits } from "./big-integers.ts";
import { lineSplitter, type UpstreamRoute, type UpstreamRoutes } from "./connection.ts";
import { httpStatusOf, rootCause } from "./failures.ts";
import { huggingFaceHeaders } from "./hugging-face.ts";
import { clientCredentials } from "./oauth/client-credentials.ts";
import type { Credentials } from "./oauth/credentials.ts";
import { StoredCredentials } from "./oauth/stored-credentials.ts";
import { type UpstreamSetup, upstreamError } from "./setup.ts";

const WRONG_PLACE = new Set([400, 404, 405, 406, 415]);

/** The URL as written, then with `/mcp`, then as the stream of the older SSE transport. */
export function httpRoutes(setup: UpstreamSetup<RemoteServer>, given: Credentials | undefined): UpstreamRoutes {
  const { server } = setup;
  const url = new URL(server.url);
  const headers = new Headers({ ...basicAuth(url), ...huggingFaceHeaders(setup) });
  const fixed = Object.entries(server.headers).filter(([, value]) => !namesCaller(value));
  for (const [name, value] of [...fixed, ...Object.entries(setup.callerHeaders ?? {})]) {
    try {
      headers.set(name, value);
    } catch {
      // Node's own error quotes the value, which is often a secret.
      throw upstreamError(setup, `The header "${name}" has a character that HTTP does not allow.`);
    }
  }
  url.username = url.password = "";
  const usesOAuth = server.auth.oauth && !server.auth.forward && !headers.has("authorization");
  const credentials = given ?? (usesOAuth ? oauthCredentials(setup) : undefined);

  const client = new HttpClient(setup.project.env);
  const send = withExactIntegers(createFetch(client));
  const options = { requestInit: { headers }, fetch: credentials?.authorize(send) ?? send };

  const label = (at: URL): string => `${at.origin}${at.pathname}`;
  const http = (at: URL): UpstreamRoute => ({
    label: label(at),
    era: server.protocolMode,
    transport: async () => new HttpTransport(at, options),
  });
  const sse: UpstreamRoute = {
    label: label(url),
    era: "legacy",
    transport: async () => new SSEClientTransport(url, options),
  };
  const withMcp = new URL(url);
  withMcp.pathname = `${url.pathname.replace(/\/+$/, "")}/mcp`;
  const guesses = [
    ...(/\/(mcp|sse)\/?$/.test(url.pathname) ? [] : [http(withMcp)]),
    ...(server.protocolMode === "modern" ? [] : [sse]),
  ];
  return {
    all: server.transport === "sse" ? [sse, http(url)] : [http(url), ...guesses],
    worthAnother: isWrongPlace,
    async close() {
      await credentials?.close();
      client.close();
    },
  };
}

function oauthCredentials(setup: UpstreamSetup<RemoteServer>): Credentials {
  const { client } = setup.server.auth;
  return client?.grant === "client_credentials" ? clientCredentials(setup, client) : new StoredCredentials(setup);
}

function withExactIntegers(send: FetchLike): FetchLike {
  return async (url, init = {}) => {
    const body = typeof init.body === "string" ? bareDigits(init.body) : init.body;
    // The 2026 revision repeats some arguments in headers.
    const headers =
      body === init.body ? init.headers : [...new Headers(init.headers)].map((pair) => pair.map(bareDigits));
    const response = await send(url, { ...init, body, headers });
    const type = response.headers.get("content-type") ?? "";
    if (!response.ok || !response.body) return response;
    if (/event-stream/i.test(type)) return new Response(response.body.pipeThrough(markingEvents()), response);
    return Object.assign(response, { json: async () => JSON.parse(markedDigits(await response.text())) });
  };
}

function markingEvents(): TransformStream<Uint8Array, Uint8Array> {
  const decoder = new TextDecoder();
  const linesIn = lineSplitter();
  const marking = (line: string): string => (line.startsWith("data:") ? `data:${markedDigits(line.slice(5))}` : line);
  return new TransformStream({
    transform(chunk, controller) {
      const lines = linesIn(decoder.decode(chunk, { stream: true }));
      if (lines.length > 0) controller.enqueue(Buffer.from(`${lines.map(marking).join("\n")}\n`));
    },
  });
}

/** `fetch` refuses a URL that holds a password, and quotes it in the error. */
function basicAuth({ username, password }: URL): Record<string, string> {
  if (!username && !password) return {};
  return { authorization: `Basic ${Buffer.from(decodeURIComponent(`${username}:${password}`)).toString("base64")}` };
}

function isWrongPlace(error: unknown): boolean {
  if (WRONG_PLACE.has(httpStatusOf(error) ?? 0) || (error instanceof SseError && error.code === 200)) return true;
  const cause = rootCause(error);
  if (cause instanceof SdkError) {
    return cause.code === SdkErrorCode.ClientHttpUnexpectedContent || cause.code === SdkErrorCode.EraNegotiationFailed;
  }
  return cause instanceof Error && (cause.name === "SyntaxError" || cause.name === "ZodError");
}

const GOODBYE_MS = 1000;

/**
 * Streamable HTTP, with three things that the SDK leaves to its user: a request fails when its stream ends
 * unanswered, a cancelled request gives its socket back, and closing ends the session on the server.
 */
class HttpTransport extends StreamableHTTPClientTransport {
  readonly #unanswered = new Map<unknown, AbortController | undefined>();
  #closing: Promise<void> | undefined;

  /** The SDK's client keeps a handler that is here before it, and calls it first. */
  override onmessage = (message: JSONRPCMessage): void => {
    if (!("method" in message)) this.#unanswered.delete(message.id);
  };

  override async send(message: JSONRPCMessage, options?: TransportSendOptions): Promise<void> {
    if (!("method" in message)) return super.send(message, options);
    if (message.method === "notifications/cancelled") {
      const id = message.params?.requestId;
      return super.send(message, options).finally(() => this.#abandon(id));
    }
    // The probe and subscriptions have ids that are strings, and watch their own streams.
    if (!("id" in message) || typeof message.id !== "number") return super.send(message, options);
    const { id } = message;
    const own = options?.requestSignal ? undefined : new AbortController();
    this.#unanswered.set(id, own);
    options?.requestSignal?.addEventListener("abort", () => this.#abandon(id));
    const onRequestStreamEnd = (): void => {
      if (!this.#unanswered.has(id)) return;
      const text = "The connection broke before the answer. It is not known whether the request took effect.";
      this.onmessage({ jsonrpc: "2.0", id, error: { code: INTERNAL_ERROR, message: text } });
    };
    try {
      await super.send(message, {
        ...options,
        requestSignal: options?.requestSignal ?? own?.signal,
        onRequestStreamEnd,
      });
    } catch (error) {
      this.#unanswered.delete(id);
      throw error;
    }
  }

  override close(): Promise<void> {
    this.#closing ??= Promise.race([this.terminateSession(), sleep(GOODBYE_MS, undefined, { ref: false })])
      .catch(() => {})
      .then(() => super.close());
    return this.#closing;
  }

  #abandon(id: unknown): void {
    this.#unanswered.get(id)?.abort();
    this.#unanswered.delete(id);
  }
}
