import { ProtocolError, SdkError, SdkHttpError, SseError, type Transport } from "@modelcontextprotocol/client";
import { messageOf, systemCodeOf } from "../../base/errors.ts";
import { PROXY_FAILED } from "../../net/http-client.ts";

const MOST_QUOTED = 500;
const NEVER_CONNECTED = new Set(["ENOTFOUND", "EAI_AGAIN", PROXY_FAILED]);

export function httpStatusOf(error: unknown): number | undefined {
  if (error instanceof SdkHttpError) return error.status;
  return error instanceof SseError ? error.code : undefined;
}

/** `fetch` says only "fetch failed", and keeps the reason at the end of a chain of causes. */
export function rootCause(error: unknown): unknown {
  const cause = error instanceof AggregateError ? error.errors[0] : error instanceof Error && error.cause;
  return cause instanceof Error ? rootCause(cause) : error;
}

/** The specification has 404 for a session that the server does not know, and many servers answer 400. */
export function wasNotDelivered(error: unknown, transport: Transport): boolean {
  const cause = rootCause(error);
  if (!(error instanceof SdkHttpError))
    return Object(cause).syscall === "connect" || NEVER_CONNECTED.has(systemCodeOf(cause));
  const forgotten = error.status === 404 || (error.status === 400 && /session|not initialized/i.test(error.message));
  return forgotten && transport.sessionId !== undefined;
}

/** One sentence, from an error of the SDK, of the network or of the server. */
export function describeFailure(error: unknown): string {
  const text = wordsOf(error).trim();
  return /[.!?]$/.test(text) ? text : `${text}.`;
}

function wordsOf(error: unknown): string {
  if (error instanceof ProtocolError) return error.message;
  if (error instanceof SdkHttpError) {
    if (error.status === 401) return "HTTP 401. Check the server's access_token or headers, or --auth.";
    const body = error.message.replace(/^(Error POSTing to endpoint|Version negotiation failed): /, "");
    return `HTTP ${error.status} ${/^\s*</.test(body) ? (error.statusText ?? "") : body.slice(0, MOST_QUOTED)}`;
  }
  const cause = rootCause(error);
  return cause instanceof SdkError ? cause.message.slice(0, MOST_QUOTED) : messageOf(cause);
}
