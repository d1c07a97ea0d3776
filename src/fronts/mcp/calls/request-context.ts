import type { JsonObject } from "../../../base/json.ts";
import type { McpCall } from "./call.ts";

/** What is read alike from a request's context, whether the server is ours or the user's own. */
export interface RequestContext {
  readonly _meta?: { readonly progressToken?: string | number };
  readonly inputResponses?: JsonObject;
  requestState?(): unknown;
  notify(notification: { method: string; params: JsonObject }): Promise<void>;
}

export function progressOf(request: RequestContext): McpCall["progress"] {
  const progressToken = request._meta?.progressToken;
  if (progressToken === undefined) return undefined;
  return (progress, message) => {
    // It fails only when the client has gone, which the signal tells.
    request.notify({ method: "notifications/progress", params: { progressToken, progress, message } }).catch(() => {});
  };
}

export function retryOf(request: RequestContext): McpCall["retry"] {
  const runId = request.requestState?.();
  return typeof runId === "string" ? { runId, responses: request.inputResponses ?? {} } : undefined;
}
