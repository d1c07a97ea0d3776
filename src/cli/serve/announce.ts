import { VERSION } from "../../base/version.ts";
import type { FrontOptions } from "../../fronts/front.ts";
import { ANONYMOUS, type Harness, type InstanceScope } from "../../harness/harness.ts";
import { count, someOf } from "../wording.ts";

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
