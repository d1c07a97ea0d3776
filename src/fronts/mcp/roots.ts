import type { InputRequiredResult } from "@modelcontextprotocol/server";
import { AgentServeError, messageOf } from "../../base/errors.ts";
import { isJsonObject } from "../../base/json.ts";
import type { FrontOptions } from "../front.ts";
import type { McpCall } from "./calls/call.ts";

const ROOTS_REQUEST = { method: "roots/list", params: {} } as const;
const ROOTS_PATIENCE_MS = 5_000;
/** In the place of a run's id, which a call that has only been asked for roots does not have yet. */
const ROOTS_STATE = "roots";

/**
 * Gives a call its client's project, under `--client-workspace`. Roots are asked for at each call, as a client may open
 * another project at any time. A 2026 client is asked through a result, and calls again.
 */
export async function withClientWorkspace(
  call: McpCall,
  hasRoots: boolean,
  { findClientWorkspace, log }: FrontOptions,
): Promise<McpCall | InputRequiredResult> {
  const { retry, ask, signal } = call;
  if (!findClientWorkspace || (retry && retry.runId !== ROOTS_STATE)) return call;
  if (hasRoots && !ask && !retry) {
    return { resultType: "input_required", inputRequests: { roots: ROOTS_REQUEST }, requestState: ROOTS_STATE };
  }
  let listed = retry?.responses.roots;
  try {
    if (hasRoots && ask)
      listed = await ask(ROOTS_REQUEST, AbortSignal.any([signal, AbortSignal.timeout(ROOTS_PATIENCE_MS)]));
  } catch (error) {
    if (signal.aborted) throw new AgentServeError("cancelled", "The call was cancelled.");
    log.warn(`The client did not list its roots, so it is taken to have none: ${messageOf(error)}`);
  }
  const roots = isJsonObject(listed) && Array.isArray(listed.roots) ? listed.roots : [];
  return {
    ...call,
    retry: undefined,
    clientWorkspace: findClientWorkspace(roots.map((root) => String(Object(root).uri))),
  };
}
