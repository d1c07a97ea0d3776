import { A2AError, RequestMalformedError, TaskNotFoundError, UnsupportedOperationError } from "@a2a-js/sdk/errors";
import { AgentServeError, type ErrorCode, messageOf } from "../../base/errors.ts";
import type { A2aRequest } from "./a2a-request.ts";

const ERRORS: Partial<Record<ErrorCode, typeof TaskNotFoundError>> = {
  unknown_run: TaskNotFoundError,
  unknown_agent: RequestMalformedError,
  invalid_input: RequestMalformedError,
  not_waiting: UnsupportedOperationError,
  forbidden: UnsupportedOperationError,
};

/** A2A has no error for "try later", so HTTP's status says it. */
const PASSING: Partial<Record<ErrorCode, number>> = {
  rate_limited: 429,
  spend_limit: 429,
  overloaded: 503,
  shutting_down: 503,
  store_failed: 503,
};

/** The error that the SDK is to send. Our own code is in its metadata. */
export function refusalOf(error: unknown, { log, response }: A2aRequest): A2AError {
  if (error instanceof A2AError) return error;
  if (error instanceof RangeError) return new RequestMalformedError("The message's data is nested too deeply.");
  if (!(error instanceof AgentServeError)) {
    log.error(`An A2A request failed: ${messageOf(error)}`);
    return new A2AError("The server failed. Its log has the cause.");
  }
  const { code, message, retryAfterSeconds = 1 } = error;
  const refusal = new (ERRORS[code] ?? A2AError)({ message, metadata: { code } });
  const statusCode = PASSING[code];
  if (!statusCode || response.headersSent) return refusal;
  response.status(statusCode).set("Retry-After", String(Math.max(1, Math.ceil(retryAfterSeconds))));
  return Object.assign(refusal, { transport: "rest", statusCode });
}
