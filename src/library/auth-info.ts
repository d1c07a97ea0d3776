import { AgentServeError } from "../base/errors.ts";
import { isJsonObject, type JsonObject } from "../base/json.ts";

// What an app knows of its caller: the MCP SDK's `AuthInfo`, or a JWT's claims as express's libraries leave them.

/** Refuses a sign-in that names nobody, since all such callers would share their runs. */
export function nameIn(auth: unknown, hint: string): string {
  const { extra, sub, payload, clientId } = Object(auth);
  const name: unknown = extra?.sub ?? sub ?? payload?.sub ?? clientId;
  if ((typeof name === "string" && name.trim() !== "") || Number.isSafeInteger(name)) return String(name);
  throw new AgentServeError("forbidden", "The app's sign-in does not name the caller.", { hint });
}

/** An `AuthInfo` also holds the token itself, which must reach no tool. */
export function claimsIn(auth: unknown): JsonObject | undefined {
  const { extra, payload, sub, token: _, ...rest } = Object(auth);
  const claims: unknown = extra ?? payload ?? (sub === undefined ? undefined : { sub, ...rest });
  return isJsonObject(claims) ? jsonOf(claims) : undefined;
}

export function scopesIn(auth: unknown): string[] {
  const { scopes, scope, payload } = Object(auth);
  const given: unknown = scopes ?? scope ?? payload?.scope;
  if (typeof given === "string") return given.split(" ").filter(Boolean);
  return Array.isArray(given) ? given.map(String) : [];
}

/** Each claim that JSON can hold. An app may keep other things there, such as a database's client. */
function jsonOf(claims: JsonObject): JsonObject {
  const entries = Object.entries(claims).flatMap(([name, value]) => {
    try {
      return [[name, JSON.parse(JSON.stringify(value))]];
    } catch {
      return [];
    }
  });
  return Object.fromEntries(entries);
}
