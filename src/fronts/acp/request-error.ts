import { RequestError } from "@agentclientprotocol/sdk";
import { AgentServeError, type ErrorCode, messageOf } from "../../base/errors.ts";

const INTERNAL = -32603;

const CODES: Partial<Record<ErrorCode, number>> = {
  missing_key: -32000,
  unknown_conversation: -32002,
  unknown_agent: -32602,
  invalid_input: -32602,
};

/** Editors show the message alone, so it holds the whole cause. */
export function requestError(error: unknown): RequestError {
  if (error instanceof RequestError) return error;
  const code = error instanceof AgentServeError ? error.code : "internal";
  return new RequestError(CODES[code] ?? INTERNAL, messageOf(error), { code });
}
