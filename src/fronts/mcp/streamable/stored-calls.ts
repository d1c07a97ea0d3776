import { setTimeout as sleep } from "node:timers/promises";
import type { JSONRPCRequest, RequestId } from "@modelcontextprotocol/server";
import { hashOf } from "../../../base/digest.ts";
import type { JsonObject } from "../../../base/json.ts";
import type { Principal, Runs } from "../../../harness/harness.ts";
import type { RunSummary } from "../../../run/view.ts";
import { STORE_AFTER_MS } from "../calls/agent-calls.ts";
import type { McpCall } from "../calls/call.ts";

// With replicas, a session's cancel or reconnection may arrive anywhere. It finds its run among the session's.

export function originOf(session: string, stream: string, { id, params }: JSONRPCRequest): McpCall["origin"] {
  return { key: digestOf(session), data: { stream, requestId: id, progressToken: params?._meta?.progressToken } };
}

export async function cancelStoredCall(
  runs: Runs,
  principal: Principal,
  session: string,
  requestId: RequestId,
): Promise<void> {
  // A young call is not stored yet.
  for (const delay of [0, 2 * STORE_AFTER_MS]) {
    await sleep(delay, undefined, { ref: false });
    const run = await findCall(runs, principal, session, (data) => data.requestId === requestId);
    if (run) return runs.cancel(run.id, principal);
  }
}

/** The run that a stream was waiting for, and a request that stands for the one that began it. */
export async function findStoredCall(
  runs: Runs,
  principal: Principal,
  session: string,
  stream: string,
): Promise<{ runId: string; request: JSONRPCRequest } | undefined> {
  const run = await findCall(runs, principal, session, (data) => data.stream === stream);
  if (!run) return undefined;
  const { requestId, progressToken } = run.data as { requestId: RequestId; progressToken?: RequestId };
  const params = { name: run.agent, _meta: { progressToken } };
  return { runId: run.id, request: { jsonrpc: "2.0", id: requestId, method: "tools/call", params } };
}

async function findCall(
  runs: Runs,
  principal: Principal,
  session: string,
  isMeant: (data: JsonObject) => boolean,
): Promise<RunSummary | undefined> {
  for (let cursor: string | undefined; ; ) {
    const page = await runs.list(principal, { key: digestOf(session), cursor, limit: 200 });
    const found = page.runs.find(({ data }) => data && isMeant(data));
    if (found || !page.nextCursor) return found;
    cursor = page.nextCursor;
  }
}

/** Everybody with the same token can list these runs, and must not learn the session's id from them. */
function digestOf(session: string): string {
  return hashOf(session, "base64url");
}
