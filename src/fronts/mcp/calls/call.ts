import type { CallToolResult, InputRequiredResult } from "@modelcontextprotocol/server";
import { isJsonObject, type JsonObject } from "../../../base/json.ts";
import type { Caller, InstanceRef, Principal, RunRequest } from "../../../harness/harness.ts";

/** What a client declared that it can do. Small and plain, because a session stores it. */
export type ClientFeatures = {
  readonly forms: boolean;
  readonly urls: boolean;
  /** It puts a form's defaults into an answer that lacks them. */
  readonly fillsDefaults: boolean;
  readonly sampling: boolean;
  readonly samplingTools: boolean;
};

/** A request for the client. */
export interface ClientRequest {
  readonly method: "elicitation/create" | "sampling/createMessage" | "roots/list";
  readonly params: JsonObject;
}

/** One `tools/call`, in terms that belong to no SDK and no transport. */
export interface McpCall {
  readonly principal: Principal;
  readonly instance: InstanceRef;
  /** The client started this process. */
  readonly isLocal?: boolean | undefined;
  readonly caller?: Caller | undefined;
  readonly trace?: Readonly<Record<string, string>> | undefined;
  /** Set if another replica may have to find the run by this. The run is then stored, unless it ends quickly. */
  readonly origin?: Pick<RunRequest, "key" | "data"> | undefined;
  /** With `--client-workspace`, the client's project, or null if it has none. */
  readonly clientWorkspace?: string | null | undefined;
  /** Set on a server that is not ours, where no link can be read. */
  readonly embedsFiles?: boolean;
  readonly signal: AbortSignal;
  readonly client: ClientFeatures;
  /** Set if the client asked for progress. */
  readonly progress?: ((progress: number, message: string) => void) | undefined;
  /** Set in 2025, where a server sends requests. In 2026 it returns them, and the client calls again. */
  readonly ask?: ((request: ClientRequest, signal: AbortSignal) => Promise<JsonObject>) | undefined;
  /** Set in 2026, which has a protocol error for a capability that the call needs and the client lacks. */
  readonly namesLacks?: boolean;
  /** Set when a 2026 client calls again: the run, and what the client was asked for. */
  readonly retry?: { readonly runId: string; readonly responses: JsonObject } | undefined;
}

export type CallResult = CallToolResult | InputRequiredResult;

export function isToolResult(result: CallResult): result is CallToolResult {
  return "content" in result;
}

export function featuresOf(capabilities: unknown): ClientFeatures {
  const { elicitation, sampling } = isJsonObject(capabilities) ? capabilities : {};
  return {
    // Clients from before URL elicitation declare an empty object, which means forms.
    forms: isJsonObject(elicitation) && (elicitation.form !== undefined || elicitation.url === undefined),
    urls: isJsonObject(elicitation) && elicitation.url !== undefined,
    fillsDefaults: isJsonObject(elicitation) && Boolean(Object(elicitation.form).applyDefaults),
    sampling: isJsonObject(sampling),
    samplingTools: isJsonObject(sampling) && sampling.tools !== undefined,
  };
}

export function storedFeatures(stored: unknown): ClientFeatures {
  const { forms, urls, fillsDefaults = true, sampling, samplingTools } = isJsonObject(stored) ? stored : {};
  return {
    forms: !!forms,
    urls: !!urls,
    fillsDefaults: !!fillsDefaults,
    sampling: !!sampling,
    samplingTools: !!samplingTools,
  };
}
