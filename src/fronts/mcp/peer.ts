import { CLIENT_CAPABILITIES_META_KEY, type Server, type ServerContext } from "@modelcontextprotocol/server";
import { LONGEST_TIMER_MS } from "../../base/abort.ts";
import type { JsonObject } from "../../base/json.ts";
import type { Caller, InstanceRef, Principal } from "../../harness/harness.ts";
import { type ClientFeatures, featuresOf, type McpCall } from "./calls/call.ts";
import { progressOf, retryOf } from "./calls/request-context.ts";

/** What a transport knows of the client at its other end. */
export interface Peer {
  readonly era: "legacy" | "modern";
  readonly principal: Principal;
  readonly instance: InstanceRef;
  readonly isLocal?: McpCall["isLocal"];
  readonly caller?: Caller | undefined;
  /** From the session, for a server object that did not see `initialize`. */
  readonly client?: ClientFeatures | undefined;
  /** The client's revision of the protocol, for such a server object too. */
  readonly revision?: string | undefined;
  readonly headers?: Readonly<Record<string, unknown>> | undefined;
  readonly origin?: McpCall["origin"];
  /** Set when the call goes on with a stream that began at another replica, after this much progress. */
  readonly resumed?: { readonly runId: string; readonly progress: number } | undefined;
  /** Bytes that the client has yet to read. */
  backlog(): number;
}

/** Past this, progress is dropped, so that a client that does not read costs a bounded amount of memory. */
const MOST_BACKLOG_BYTES = 256 * 1024;
const TRACE_KEYS = ["traceparent", "tracestate", "baggage"];

export function callOf({ mcpReq }: ServerContext, server: Server, peer: Peer): McpCall {
  const { principal, instance, isLocal, caller, origin, resumed } = peer;
  const { signal, _meta } = mcpReq;
  const notify = progressOf(mcpReq);
  const progress: McpCall["progress"] = (count, message) => {
    if (peer.backlog() <= MOST_BACKLOG_BYTES) notify?.((resumed?.progress ?? 0) + count, message);
  };
  const common = {
    principal,
    instance,
    isLocal,
    caller,
    signal,
    trace: traceOf(_meta) ?? traceOf(peer.headers),
    progress: notify && progress,
  };
  if (peer.era === "modern") {
    const envelope: JsonObject | undefined = mcpReq.envelope;
    return {
      ...common,
      client: featuresOf(envelope?.[CLIENT_CAPABILITIES_META_KEY]),
      namesLacks: true,
      retry: retryOf(mcpReq),
    };
  }
  return {
    ...common,
    client: peer.client ?? featuresOf(server.getClientCapabilities()),
    origin,
    retry: resumed && { runId: resumed.runId, responses: {} },
    ask: (request, withdrawal) => mcpReq.send(request, { signal: withdrawal, timeout: LONGEST_TIMER_MS }),
  };
}

/** On stdio, where the server object has seen the whole connection. */
export function hasRoots({ mcpReq }: ServerContext, server: Server): boolean {
  const envelope: JsonObject | undefined = mcpReq.envelope;
  return Object(envelope?.[CLIENT_CAPABILITIES_META_KEY] ?? server.getClientCapabilities()).roots !== undefined;
}

function traceOf(carrier: Readonly<Record<string, unknown>> | undefined): Record<string, string> | undefined {
  if (typeof carrier?.traceparent !== "string") return undefined;
  return Object.fromEntries(
    TRACE_KEYS.flatMap((key) => (typeof carrier[key] === "string" ? [[key, carrier[key]]] : [])),
  );
}
