import { AgentServeError } from "../base/errors.ts";
import type { Execution } from "./execution.ts";
import type { Instance } from "./instance.ts";

const PATIENCE_MS = 600_000;

/**
 * What to tell a call that would queue behind a run that waits for a person. Once that run has been ignored for
 * long, this throws instead: otherwise one forgotten approval would silently hang every later call.
 */
export function heldUpBy(
  live: Iterable<Execution>,
  instance: Instance,
  conversations: readonly string[],
  principal: string,
): string | undefined {
  for (const execution of live) {
    const { identity, waitingSince } = execution.run;
    if (waitingSince === undefined || !execution.uses(instance, conversations)) continue;
    const isTheirs = identity.principal === principal;
    const reason = `This conversation is held by ${isTheirs ? `run ${identity.id}` : "another run"}, which waits for a person.`;
    if (Date.now() - waitingSince < PATIENCE_MS) return reason;
    const hint = `Answer it, or end it with: agent-serve runs cancel ${isTheirs ? identity.id : "<id>"}`;
    throw new AgentServeError("overloaded", reason, { hint });
  }
  return undefined;
}
