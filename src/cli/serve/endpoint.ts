import { VERSION } from "../../base/version.ts";
import type { FrontOptions } from "../../fronts/front.ts";
import { ANONYMOUS, type Harness, type InstanceScope, type RunObserver } from "../../harness/harness.ts";
import { count, someOf } from "../wording.ts";

/** A port or stdio, with its code loaded, ready to take callers. */
export interface Endpoint {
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
export function announce({ harness, log }: FrontOptions, address: string, advice: readonly string[]): void {
  log.info(`agent-serve ${VERSION} has ${describeTools(harness)}`);
  log.info(`Scope: ${harness.scope} (${SCOPES[harness.scope]})`);
  for (const line of advice) log.info(line);
  log.info(address);
}

export function describeTools(harness: Harness): string {
  const names = harness.agents(ANONYMOUS).map((agent) => agent.name);
  return `${count(names.length, "tool")}: ${someOf(names)}`;
}
