import http, { type IncomingHttpHeaders, type IncomingMessage } from "node:http";
import { createParser } from "eventsource-parser";
import { timerDelay } from "../base/abort.ts";
import { AgentServeError } from "../base/errors.ts";
import type { Env } from "../project/config/config.ts";
import { brokenOff, Silence, TransientFailure } from "./failure.ts";

export interface Address {
  readonly url: URL;
  readonly headers: Readonly<Record<string, string>>;
}

export interface Exchange extends Address {
  /** Unset for a GET. */
  readonly body?: string;
  readonly signal?: AbortSignal;
  readonly silenceSeconds: number;
  readonly onSent?: () => void;
  /** Gets the data of each event. It returns true at the last one, and may throw to end the exchange. */
  readonly onEvent?: (data: string) => boolean;
}

export interface Outcome {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  /** Unset if the body was a stream of events. */
  readonly text?: string;
}

const MOST_CHARACTERS = 2 ** 28;
const LINGER_MS = 1000;
const POOL = { keepAlive: true, timeout: 30_000, maxFreeSockets: 1024 };

/** HTTP to providers. It is `node:http` because `fetch` costs more CPU and ends any wait at 300 s. */
export class Transport {
  readonly #plain = new http.Agent(POOL);
  #secure: http.Agent | undefined;
  #closed = false;
  readonly #env: Env;

  constructor(env: Env) {
    this.#env = env;
  }

  send(exchange: Exchange): Promise<Outcome> {
    const { url, headers, body, signal, silenceSeconds, onEvent } = exchange;
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const secure = url.protocol === "https:";
      const request = (secure ? process.getBuiltinModule("node:https") : http).request(url, {
        method: body === undefined ? "GET" : "POST",
        headers,
        agent: secure ? this.#secureAgent() : this.#plain,
        timeout: timerDelay(silenceSeconds * 1000),
      });
      let unanswered = true;
      const fail = (error: unknown): void => {
        unanswered = false;
        reject(error);
        request.destroy();
      };
      const abort = (): void => fail(signal?.reason);
      signal?.addEventListener("abort", abort);
      request.on("close", () => signal?.removeEventListener("abort", abort));
      request.on("timeout", () => fail(silent(silenceSeconds)));
      request.on("error", (error: NodeJS.ErrnoException) => {
        // A server may close a kept connection just as it is used again, as llama.cpp does after a stream.
        const stale = unanswered && request.reusedSocket && (error.code === "ECONNRESET" || error.code === "EPIPE");
        if (stale && !this.#closed) resolve(this.send(exchange));
        else reject(new TransientFailure(`The connection to ${url.origin} failed (${error.code ?? error.message}).`));
      });
      request.on("response", (response) => {
        unanswered = false;
        read(response, onEvent, resolve, fail);
      });
      request.end(body, exchange.onSent);
    });
  }

  close(): void {
    this.#closed = true;
    this.#plain.destroy();
    this.#secure?.destroy();
  }

  #secureAgent(): http.Agent {
    // Node 22.21 and 24.5 take HTTPS_PROXY and NO_PROXY from `proxyEnv`.
    const options = { ...POOL, proxyEnv: this.#env };
    this.#secure ??= new (process.getBuiltinModule("node:https").Agent)(options);
    return this.#secure;
  }
}

function read(
  response: IncomingMessage,
  onEvent: Exchange["onEvent"],
  resolve: (outcome: Outcome) => void,
  fail: (error: unknown) => void,
): void {
  const { statusCode: status = 0, headers } = response;
  let text = "";
  let received = 0;
  let ended = false;
  const onMessage = ({ data }: { data: string }): void => {
    if (ended || !data || !onEvent?.(data)) return;
    ended = true;
    resolve({ status, headers });
    // A server that keeps the stream open after its last event must not hold the socket.
    if (!response.complete) response.setTimeout(LINGER_MS);
  };
  const streams = status < 300 && onEvent && /event-stream/i.test(headers["content-type"] ?? "");
  const parser = streams ? createParser({ onEvent: onMessage }) : undefined;
  const take = (chunk: string): void => {
    received += chunk.length;
    try {
      if (received > MOST_CHARACTERS) throw new AgentServeError("model_failed", "The reply is over 256 MiB long.");
      if (parser) parser.feed(chunk);
      else text += chunk;
    } catch (error) {
      fail(error);
    }
  };
  response.setEncoding("utf8").on("data", take);
  response.on("error", () => fail(brokenOff()));
  response.on("end", () => {
    // Some servers leave out the blank line after their last event.
    if (parser) take("\n\n");
    resolve(parser ? { status, headers } : { status, headers, text });
  });
}

function silent(seconds: number): AgentServeError {
  return new Silence("model_failed", `The provider sent nothing for ${seconds} s.`, {
    hint: "To wait longer, raise streaming_timeout in the card's request_params or the provider's config block.",
  });
}
