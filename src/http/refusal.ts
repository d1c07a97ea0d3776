import { STATUS_CODES } from "node:http";
import type { ErrorRequestHandler, Response } from "express";
import { AgentServeError, type ErrorCode, messageOf } from "../base/errors.ts";
import { isJsonObject, type JsonObject } from "../base/json.ts";
import type { Log } from "../base/log.ts";

export interface Refusal {
  readonly code: ErrorCode | "not_found" | "method_not_allowed" | "unavailable";
  readonly detail: string;
  /** That of the code if unset. */
  readonly status?: number;
  readonly retryAfterSeconds?: number | undefined;
  /** More members of the problem document. */
  readonly members?: JsonObject;
}

const STATUSES: Record<Refusal["code"], number> = {
  usage: 400,
  unauthorized: 401,
  forbidden: 403,
  not_found: 404,
  unknown_agent: 404,
  unknown_conversation: 404,
  unknown_run: 404,
  unknown_upstream: 404,
  not_recorded: 404,
  method_not_allowed: 405,
  not_waiting: 409,
  cancelled: 409,
  invalid_input: 422,
  context_length: 422,
  limit_reached: 422,
  rate_limited: 429,
  spend_limit: 429,
  internal: 500,
  invalid_card: 500,
  invalid_config: 500,
  start_failed: 500,
  no_model: 500,
  missing_key: 500,
  invalid_output: 502,
  model_failed: 502,
  upstream_failed: 502,
  tool_failed: 502,
  workflow_failed: 502,
  overloaded: 503,
  shutting_down: 503,
  store_failed: 503,
  lease_lost: 503,
  unavailable: 503,
};

export function statusOf(code: Refusal["code"]): number {
  return STATUSES[code];
}

const JSON_RPC_PATH = /^\/(mcp|a2a\/jsonrpc)\/?$/i;
const JSON_RPC_CODES: Readonly<Record<number, number>> = { 400: -32700, 413: -32600, 415: -32600, 500: -32603 };
const JSON_RPC_SERVER_ERROR = -32000;

/** Answers as JSON-RPC where the caller speaks it, and as `application/problem+json` elsewhere. */
export function refuse(response: Response, refusal: Refusal): void {
  const { code, detail, status = STATUSES[code], members } = refusal;
  // A run that ended at a spend limit which has since reset is not helped by waiting.
  if (refusal.retryAfterSeconds || ((status === 429 || status === 503) && code !== "spend_limit")) {
    response.set("Retry-After", String(Math.max(1, Math.ceil(refusal.retryAfterSeconds ?? 1))));
  }
  response.status(status);
  if (JSON_RPC_PATH.test(response.req.path)) {
    const error = { code: JSON_RPC_CODES[status] ?? JSON_RPC_SERVER_ERROR, message: detail, data: { code } };
    response.json({ jsonrpc: "2.0", id: null, error });
  } else {
    response.type("application/problem+json").json({ title: STATUS_CODES[status], status, code, detail, ...members });
  }
}

/** The last handler, so that no caller gets a page of HTML or a stack trace. */
export function refuseOnError(log: Log): ErrorRequestHandler {
  return (error: unknown, request, response, _next) => {
    const refusal = refusalOf(error);
    if (!refusal) log.error(`${request.method} ${request.path} failed: ${messageOf(error)}`);
    if (response.headersSent) response.destroy();
    else refuse(response, refusal ?? { code: "internal", detail: "The server failed. Its log has the cause." });
  };
}

function refusalOf(error: unknown): Refusal | undefined {
  if (error instanceof AgentServeError) {
    return { code: error.code, detail: error.message, retryAfterSeconds: error.retryAfterSeconds };
  }
  // Express marks what is the caller's fault, such as a path that cannot be decoded, with a status.
  if (isJsonObject(error) && typeof error.status === "number" && error.status >= 400 && error.status < 500) {
    return { code: "usage", status: error.status, detail: messageOf(error) };
  }
  return undefined;
}
