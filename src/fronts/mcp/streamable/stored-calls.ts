import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { JSONRPCRequest, RequestId } from "@modelcontextprotocol/server";
import type { JsonObject } from "../../../base/json.ts";
import type { Principal, Runs } from "../../../harness/harness.ts";
import type { RunView } from "../../../run/view.ts";
import { STORE_AFTER_MS } from "../calls/agent-calls.ts";

// With replicas, a session's cancel or reconnection may arrive anywhere. It finds its run by the run's `data`.

const MOST_RUNS_SEARCHED = 500;

export function originOf(session: string, stream: string, { id, params }: JSONRPCRequest): JsonObject {
  return { session: digestOf(session), stream, requestId: id, progressToken: params?._meta?.progressToken };
}

export async function cancelStoredCall(
  runs: Runs,
  principal: Principal,
  session: string,
  requestId: RequestId,
): Promise<void> {
  const isMeant = ({ data, result }: RunView): boolean => !result && data?.requestId === requestId;
  // A young call is not stored yet.
  for (const delay of [0, 2 * STORE_AFTER_MS]) {
    await sleep(delay, undefined, { ref: false });
    const run = (await runsOf(runs, principal, session)).find(isMeant);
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
  const run = (await runsOf(runs, principal, session)).find(({ data }) => data?.stream === stream);
  if (!run) return undefined;
  const { requestId, progressToken } = run.data as { requestId: RequestId; progressToken?: RequestId };
  const params = { name: run.agent, _meta: { progressToken } };
  return { runId: run.id, request: { jsonrpc: "2.0", id: requestId, method: "tools/call", params } };
}

async function runsOf(runs: Runs, principal: Principal, session: string): Promise<RunView[]> {
  const digest = digestOf(session);
  return (await runs.list(principal, { limit: MOST_RUNS_SEARCHED })).filter(({ data }) => data?.session === digest);
}

/** Everybody with the same token can list these runs, and must not learn the session's id from them. */
function digestOf(session: string): string {
  return createHash("sha256").update(session).digest("base64url");
}
