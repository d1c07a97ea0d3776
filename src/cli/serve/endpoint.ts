import { toolTokens } from "../../agents/tokens.ts";
import type { Log } from "../../base/log.ts";
import { VERSION } from "../../base/version.ts";
import type { FrontOptions } from "../../fronts/front.ts";
import { ANONYMOUS, type Harness, type InstanceScope, type RunObserver } from "../../harness/harness.ts";
import type { ToolSpec } from "../../models/model.ts";
import { count, someOf } from "../wording.ts";

/** A port or stdio, with its code loaded, ready to take callers. */
export interface ServerEndpoint {
  readonly observer?: RunObserver;
  /** How long SIGTERM waits for runs, unless `--drain-timeout` says. */
  readonly drainSeconds: number;
  /** Starts serving, and tells the operator how to connect and what that risks. */
  open(options: FrontOptions): Promise<{ close(): Promise<void> }>;
}

const SCOPES: Readonly<Record<InstanceScope, string>> = {
  shared: "one history for all callers",
  connection: "one history for each session",
  request: "no history between calls",
};

/** The address comes last, so that a script which waits for it has seen all the rest. */
export async function announce(
  options: FrontOptions,
  address: string,
  advice: readonly string[],
  isMcp: boolean,
): Promise<void> {
  const { harness, log, publish } = options;
  const tools = isMcp ? (await import("../../fronts/mcp/published-tools.ts")).publishedTools(options) : undefined;
  log.info(`agent-serve ${VERSION} has ${describeTools(harness)}`);
  if (tools && publish === "search") log.info("MCP clients reach them through find_agents and call_agent.");
  if (tools) logListCost(tools, log);
  log.info(`Scope: ${harness.scope} (${SCOPES[harness.scope]})`);
  for (const line of advice) log.info(line);
  log.info(address);
}

export type ListedTool = Omit<ToolSpec, "description"> & { readonly description?: string };

const COSTLY_TOKENS = 5_000;

export function logListCost(tools: readonly ListedTool[], log: Log): void {
  const tokens = tools.reduce((sum, tool) => sum + toolTokens({ description: "", ...tool }), 0);
  const cost = `The list of tools costs a client about ${count(tokens, "token")} on every turn.`;
  if (tokens <= COSTLY_TOKENS) log.info(cost);
  else log.warn(`${cost} Publish fewer with --agents "review*,test*", or two in place of all with --publish search.`);
}

export function describeTools(harness: Harness): string {
  const names = harness.agents(ANONYMOUS).map((agent) => agent.name);
  return `${count(names.length, "tool")}: ${someOf(names)}`;
}
