import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { AgentServeError } from "../base/errors.ts";
import { type ScriptedReply, sendReply } from "./scripted-reply.ts";

/** The body of a Chat Completions request. `headers` and `signal` are not enumerable, so they stay out of comparisons. */
export interface ScriptedRequest {
  readonly model: string;
  readonly messages: readonly {
    readonly role: string;
    readonly content?: unknown;
    readonly [field: string]: unknown;
  }[];
  readonly tools?: readonly {
    readonly function: { readonly name: string; readonly description: string; readonly parameters: unknown };
  }[];
  readonly headers: IncomingHttpHeaders;
  /** Fires when the client hangs up before the reply is complete. */
  readonly signal: AbortSignal;
  readonly [field: string]: unknown;
}

export type Script = readonly ScriptedReply[] | ((request: ScriptedRequest) => ScriptedReply | Promise<ScriptedReply>);

export interface ScriptedModel {
  /** The base URL, which ends in `/v1`. */
  readonly url: string;
  /** The variables that point the `generic` provider here. */
  readonly env: { readonly GENERIC_BASE_URL: string; readonly GENERIC_API_KEY: string };
  /** The model string for `--model` or a card. */
  readonly model: "generic.scripted";
  /** Every request so far, oldest first. */
  readonly requests: readonly ScriptedRequest[];
  close(): Promise<void>;
}

/**
 * Starts an OpenAI-compatible Chat Completions server on loopback that says what it is told to.
 *
 * ```js
 * const model = await scriptedModel([
 *   { status: 429, headers: { "retry-after": "0" } },
 *   { toolCalls: [{ name: "add", arguments: { a: 1, b: 2 } }] },
 *   "It is 3.",
 * ]);
 * // Run agent-serve with `model.env` and `--model ${model.model}`, then look at `model.requests`.
 * await model.close();
 * ```
 *
 * An array is played once, in order. A function is asked for each reply, and may take its time: `request.signal`
 * tells it of a cancel. When the array runs out or the function throws, the answer is a 400, which is not retried.
 * Text is streamed word by word if the request asks for a stream. Usage is one token for four characters, unless
 * the reply has its own.
 */
export async function scriptedModel(script: Script): Promise<ScriptedModel> {
  if (typeof script !== "function" && !Array.isArray(script)) {
    throw new AgentServeError("usage", "The script must be a list of replies, or a function of the request.");
  }
  const requests: ScriptedRequest[] = [];

  async function answer(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    if (incoming.method === "GET" && incoming.url === "/v1/models") {
      return sendReply(response, { status: 200, body: { object: "list", data: [{ id: "scripted" }] } });
    }
    if (incoming.method !== "POST" || incoming.url !== "/v1/chat/completions") {
      return sendReply(response, { status: 404 });
    }
    const hangUp = new AbortController();
    response.on("close", () => response.writableFinished || hangUp.abort());
    const request = Object.defineProperties((await json(incoming)) as ScriptedRequest, {
      headers: { value: incoming.headers },
      signal: { value: hangUp.signal },
    });
    const number = requests.push(request);
    const reply = typeof script === "function" ? await script(request) : script[number - 1];
    if (reply === undefined) throw new Error(`The script has no reply for request ${number}.`);
    sendReply(response, reply, { number, stream: request.stream === true, sent: request.messages });
  }

  const server = createServer((incoming, response) => {
    answer(incoming, response).catch((error: unknown) => {
      if (response.headersSent) response.destroy();
      else sendReply(response, { status: 400, body: { error: { message: String(error) } } });
    });
  });
  await once(server.listen({ port: 0, host: "127.0.0.1", backlog: 4096 }), "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`;

  return {
    url,
    env: { GENERIC_BASE_URL: url, GENERIC_API_KEY: "scripted-model-key" },
    model: "generic.scripted",
    requests,
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        server.closeAllConnections();
      }),
  };
}
