import type { AgentCard } from "../project/cards/card.ts";

/** A caller with no list of scopes has them all. */
export function mayCall(scopes: readonly string[] | undefined, { requiredScopes }: AgentCard): boolean {
  return scopes === undefined || requiredScopes.every((scope) => scopes.includes(scope));
}
