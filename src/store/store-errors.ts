import { AgentServeError } from "../base/errors.ts";

/** `place` names the store: a file, or an address with no password. */
export function storeFailed(place: string, reason: string, hint?: string, cause?: unknown): AgentServeError {
  return new AgentServeError("store_failed", reason, { place, hint, cause });
}

export function leaseLost(what: "run" | "conversation"): AgentServeError {
  return new AgentServeError("lease_lost", `Another process has taken over this ${what}, so nothing was written.`);
}
