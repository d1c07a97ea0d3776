import type { IncomingHttpHeaders, IncomingMessage } from "node:http";
import { createParser } from "eventsource-parser";
import { AgentServeError, systemCodeOf } from "../base/errors.ts";
import { briefly, HttpClient, SILENT } from "../net/http-client.ts";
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
const IDLE_SECONDS = 30;

/** Requests to providers, and their replies as text or as events. It makes no web streams, which cost more CPU. */
export class Transport {
  readonly #client: HttpClient;

  constructor(env: Env) {
    this.#client = new HttpClient(env, IDLE_SECONDS);
  }

  async send(exchange: Exchange): Promise<Outcome> {
    const { url, body, signal, silenceSeconds, onEvent } = exchange;
    const explain = (error: unknown, otherwise: Error): unknown => {
      if (signal?.aborted) return signal.reason;
      return systemCodeOf(error) === SILENT ? silent(silenceSeconds) : otherwise;
    };
    const response = await this.#client
      .send(url, { ...exchange, method: body === undefined ? "GET" : "POST", repeatable: true })
      .catch((error: NodeJS.ErrnoException) => {
        throw explain(error, new TransientFailure(`The connection to ${url.origin} failed (${briefly(error)}).`));
      });
    return new Promise((resolve, reject) => {
      response.on("error", (error) => reject(explain(error, brokenOff())));
      read(response, onEvent, resolve, (error) => {
        reject(error);
        response.destroy();
      });
    });
  }

  close(): void {
    this.#client.close();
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
