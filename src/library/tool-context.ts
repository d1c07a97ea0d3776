import { CLIENT_CAPABILITIES_META_KEY } from "@modelcontextprotocol/server";
import * as z from "zod";
import { LONGEST_TIMER_MS } from "../base/abort.ts";
import { AgentServeError } from "../base/errors.ts";
import type { JsonObject } from "../base/json.ts";
import { featuresOf, type McpCall } from "../fronts/mcp/calls/call.ts";
import { progressOf, type RequestContext, retryOf } from "../fronts/mcp/calls/request-context.ts";
import { ANONYMOUS } from "../harness/harness.ts";
import type { CallerOptions } from "./api.ts";
import { claimsIn, nameIn } from "./auth-info.ts";
import { principalIn } from "./principal.ts";

interface AuthInfo {
  readonly clientId: string;
  readonly scopes: readonly string[];
  readonly extra?: JsonObject;
}

interface Request extends RequestContext {
  readonly signal: AbortSignal;
  readonly envelope?: JsonObject;
  send(request: object, resultSchema: object, options: object): Promise<JsonObject>;
}

/** What the v2 SDK gives a tool. */
interface Context {
  readonly sessionId?: string;
  readonly http?: { readonly authInfo?: AuthInfo };
  readonly mcpReq: Request;
}

/** What the 1.x SDK gives a tool. */
interface OldContext extends Pick<Request, "signal" | "_meta">, Pick<Context, "sessionId"> {
  readonly authInfo?: AuthInfo;
  readonly requestInfo?: object;
  readonly sendNotification: Request["notify"];
  readonly sendRequest: Request["send"];
}

/** Reads the context that either SDK gives a tool. It goes by shape, since the server is of the user's own copy. */
export function callOfContext(given: object, { conversation, principal, scopes }: CallerOptions): McpCall {
  const { sessionId, http, mcpReq } = "mcpReq" in Object(given) ? (given as Context) : fromOld(Object(given));
  const { authInfo } = http ?? {};
  const named = principal ?? (authInfo ? nameIn(authInfo, "Set extra.sub in the token's AuthInfo.") : ANONYMOUS.name);
  const who = principalIn({ principal: named, scopes });
  const call = {
    principal: { name: who.name, scopes: who.scopes ?? authInfo?.scopes, claims: who.claims ?? claimsIn(authInfo) },
    instance: { key: conversation, connection: sessionId ?? (http ? undefined : "stdio") },
    embedsFiles: true,
    signal: mcpReq.signal,
    progress: progressOf(mcpReq),
  };
  const capabilities = mcpReq.envelope?.[CLIENT_CAPABILITIES_META_KEY];
  if (capabilities) return { ...call, client: featuresOf(capabilities), retry: retryOf(mcpReq) };
  // A 2025 context does not say what the client can do. If it cannot be asked, the question counts as unanswered.
  // It may also be one that fills in defaults.
  const client = featuresOf(http && !sessionId ? {} : { elicitation: { form: { applyDefaults: true } }, sampling: {} });
  return {
    ...call,
    client,
    ask: (request, signal) => mcpReq.send(request, z.looseObject({}), { signal, timeout: LONGEST_TIMER_MS }),
  };
}

function fromOld({
  sessionId,
  authInfo,
  requestInfo,
  signal,
  _meta,
  sendNotification,
  sendRequest,
}: OldContext): Context {
  if (!signal || !sendNotification) {
    throw new AgentServeError("usage", "This is not the context of a tool call.", {
      hint: "Pass the last argument of the tool's callback.",
    });
  }
  const http = requestInfo || authInfo || sessionId ? { authInfo } : undefined;
  return { sessionId, http, mcpReq: { signal, _meta, notify: sendNotification, send: sendRequest } };
}
