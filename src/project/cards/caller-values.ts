import { AgentServeError } from "../../base/errors.ts";
import { isJsonObject, type JsonObject } from "../../base/json.ts";
import type { AgentCard } from "./card.ts";

/** Whom `{{caller…}}` stands for. */
export interface KnownCaller {
  readonly principal: string;
  readonly claims: Readonly<JsonObject>;
}

/** The source of a pattern for the name in `{{caller.name}}` or `{{caller.claims.<name>}}`. */
export const CALLER_NAME = String.raw`caller\.(?:name|claims\.[^{}\s"]+)`;
export const CALLER_CHOICES = "Write {{caller.name}} or {{caller.claims.<name>}}.";

const WHOLE_NAME = new RegExp(`^${CALLER_NAME}$`);
const IN_TEXT = new RegExp(String.raw`\{\{\s*(${CALLER_NAME})\s*\}\}`, "g");

export function isCallerName(name: string): boolean {
  return WHOLE_NAME.test(name);
}

/** All that its author must have meant for the caller, rightly spelt or not. */
export function callerLookalikes(template: string): string[] {
  return template.match(/(?<![\\$])\{\{ ?caller\.[^{}\n]*\}\}/gi) ?? [];
}

export function namesCaller(template: string): boolean {
  return template.search(IN_TEXT) >= 0;
}

/** The names in a card's instruction and its upstreams' headers, without which it cannot ask its model. */
export function callerNamesOf(card: AgentCard): string[] {
  const parts = "instruction" in card ? card.instruction : [];
  const servers = card.type === "agent" ? card.servers : [];
  const headers = servers.flatMap(({ server }) => ("headers" in server ? Object.values(server.headers) : []));
  return [
    ...parts.flatMap((part) => (typeof part !== "string" && part.slot === "caller" ? part.name : [])),
    ...headers.flatMap((value) => Array.from(value.matchAll(IN_TEXT), ([, name = ""]) => name)),
  ];
}

/** The claims that these names read. Unset if there are none. */
export function claimsNamed(names: readonly string[], claims: Readonly<JsonObject> = {}): JsonObject | undefined {
  const named = Object.entries(claims).filter(([claim]) =>
    names.some((name) => `${name}.`.startsWith(`caller.claims.${claim}.`)),
  );
  return named.length > 0 ? Object.fromEntries(named) : undefined;
}

/** Throws if the claim is missing or empty: a request made without it might be taken for anybody's. */
export function callerValue(name: string, { principal, claims }: KnownCaller): unknown {
  if (name === "caller.name") return principal;
  const claim = name.slice("caller.claims.".length);
  const field = (value: unknown, key: string): unknown =>
    isJsonObject(value) && Object.hasOwn(value, key) ? value[key] : undefined;
  // The name of a custom claim is often a URL, whose dots lead into no object.
  const value = field(claims, claim) ?? claim.split(".").reduce(field, claims);
  if (value !== undefined && value !== null && value !== "") return value;
  throw new AgentServeError("forbidden", `The caller's token has no claim "${claim}", which {{${name}}} needs.`);
}

export function callerText(name: string, caller: KnownCaller): string {
  const value = callerValue(name, caller);
  return typeof value === "string" ? value : JSON.stringify(value);
}

/** One pass, so that a claim which looks like a placeholder stays as it is. */
export function fillCaller(template: string, caller: KnownCaller): string {
  return template.replace(IN_TEXT, (_, name: string) => callerText(name, caller));
}
