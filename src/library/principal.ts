import { AgentServeError } from "../base/errors.ts";
import { isJsonObject, type JsonObject } from "../base/json.ts";
import { ANONYMOUS, type Principal } from "../harness/harness.ts";
import { claimsIn } from "./auth-info.ts";

/** Whom your program acts for. Each sees only their own runs and conversations. */
export interface PrincipalOptions {
  /** A name, or a name with its scopes and claims. `anonymous` if unset. */
  readonly principal?: string | Principal | undefined;
  /** The principal's scopes. Without any list of them, it has every scope. */
  readonly scopes?: readonly string[] | undefined;
}

export const PRINCIPAL_OPTIONS = ["principal", "scopes"] as const;

/** Refuses what an app's own user object may pass for one, since a missing name or list would grant too much. */
export function principalIn({ principal = ANONYMOUS, scopes: listed }: PrincipalOptions): Principal {
  const given: JsonObject = typeof principal === "object" ? { ...principal } : { name: principal };
  const { name, claims } = given;
  const scopes = listed ?? given.scopes;
  const isList = scopes === undefined || (Array.isArray(scopes) && scopes.every((scope) => typeof scope === "string"));
  if (
    (typeof name === "string" || Number.isSafeInteger(name)) &&
    isList &&
    (claims === undefined || isJsonObject(claims))
  ) {
    return { name: String(name), scopes, claims: claimsIn({ extra: claims }) };
  }
  throw new AgentServeError("usage", "A principal is a name, or { name, scopes, claims }, with scopes as a list.", {
    hint: 'For example: { principal: { name: "ann", scopes: ["hr:read"] } }',
  });
}
