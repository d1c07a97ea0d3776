import type { IncomingHttpHeaders, IncomingMessage } from "node:http";
import { StringDecoder } from "node:string_decoder";
import { createParser } from "eventsource-parser";
import { AgentServeError, systemCodeOf } from "../base/errors.ts";
import { briefly, HttpClient, SILENT } from "../net/http-client.ts";
import type { Env } from "../project/config/config.ts";
import { brokenOff, Silence, TransientFailure } from "./failure.ts";

export interface Address {
  readonly url: URL;
  readonly headers: Readonly<Record<string, string>>;
}

export interface ProviderRequest extends Address {
  /** Unset for a GET. */
  readonly body?: string | undefined;
  readonly signal?: AbortSignal;
  readonly silenceSeconds: number;
  /** Unset: server-sent events. */
  readonly framing?: Framing | undefined;
  readonly onSent?: () => void;
  /** Gets the data of each event. It returns true at the last one, and may throw to end the exchange. */
  readonly onEvent?: (data: string) => boolean;
}

/** How a stream of events is cut into them. */
export interface Framing {
  readonly contentType: RegExp;
  /** Gives the function that takes each piece of the body, and then nothing at its end. */
  open(onData: (data: string) => void): (chunk: Buffer | undefined) => void;
}

const SERVER_SENT_EVENTS: Framing = {
  contentType: /event-stream/i,
  open(onData) {
    const decoder = new StringDecoder();
    const parser = createParser({ onEvent: ({ data }) => onData(data) });
    // Some servers leave out the blank line after their last event.
    return (chunk) => parser.feed(chunk ? decoder.write(chunk) : "\n\n");
  },
};

export interface HttpOutcome {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  /** Unset if the body was a stream of events. */
  readonly text?: string;
}

const MOST_BYTES = 2 ** 28;
const LINGER_MS = 1000;
const IDLE_SECONDS = 30;

/** Requests to providers, and their replies as text or as events. It makes no web streams, which cost more CPU. */
export class Transport {
  readonly #client: HttpClient;

  constructor(env: Env) {
    this.#client = new HttpClient(env, IDLE_SECONDS);
  }

  async send(exchange: ProviderRequest): Promise<HttpOutcome> {
    const { url, body, signal, silenceSeconds } = exchange;
    const explain = (error: unknown, otherwise: Error): unknown => {
      if (signal?.aborted) return signal.reason;
      return systemCodeOf(error) === SILENT ? new Silence(silenceSeconds) : otherwise;
    };
    const response = await this.#client
      .send(url, { ...exchange, method: body === undefined ? "GET" : "POST", repeatable: true })
      .catch((error: NodeJS.ErrnoException) => {
        throw explain(error, new TransientFailure(`The connection to ${url.origin} failed (${briefly(error)}).`));
      });
    return new Promise((resolve, reject) => {
      response.on("error", (error) => reject(explain(error, brokenOff())));
      read(response, exchange, resolve, (error) => {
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
  { onEvent, framing = SERVER_SENT_EVENTS }: ProviderRequest,
  resolve: (outcome: HttpOutcome) => void,
  fail: (error: unknown) => void,
): void {
  const { statusCode: status = 0, headers } = response;
  const chunks: Buffer[] = [];
  let received = 0;
  let ended = false;
  const onMessage = (data: string): void => {
    if (ended || !data || !onEvent?.(data)) return;
    ended = true;
    resolve({ status, headers });
    // A server that keeps the stream open after its last event must not hold the socket.
    if (!response.complete) response.setTimeout(LINGER_MS);
  };
  const streams = status < 300 && onEvent && framing.contentType.test(headers["content-type"] ?? "");
  const feed = streams ? framing.open(onMessage) : undefined;
  const take = (chunk?: Buffer): void => {
    received += chunk?.length ?? 0;
    try {
      if (received > MOST_BYTES) throw new AgentServeError("model_failed", "The reply is over 256 MiB long.");
      if (feed) feed(chunk);
      else if (chunk) chunks.push(chunk);
    } catch (error) {
      fail(error);
    }
  };
  response.on("data", take).on("end", () => {
    take();
    resolve(feed ? { status, headers } : { status, headers, text: Buffer.concat(chunks).toString() });
  });
}
