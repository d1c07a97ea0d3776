import { isJsonObject, type JsonObject } from "../base/json.ts";
import { reasonOf } from "./fetch.ts";

const TIMEOUT_MS = 10_000;

/**
 * What an authorization server says of itself, from the first document that has the address `needed`. It tries those
 * of RFC 8414 and OpenID Connect, in the order that MCP gives.
 */
export async function issuerMetadata<Needed extends string>(
  issuer: URL,
  needed: Needed,
  send: (url: string, init: RequestInit) => Promise<Response>,
): Promise<JsonObject & Record<Needed | "issuer", string>> {
  const path = issuer.pathname.replace(/\/$/, "");
  const places = new Set([
    `/.well-known/oauth-authorization-server${path}`,
    `/.well-known/openid-configuration${path}`,
    `${path}/.well-known/openid-configuration`,
  ]);
  let fault = `it publishes no metadata with a ${needed}`;
  for (const place of places) {
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    const response = await send(issuer.origin + place, { signal }).catch((error: Error) => {
      throw new Error(`${issuer.href} cannot be reached: ${reasonOf(error)}`);
    });
    const metadata: unknown = await response.json().catch(() => undefined);
    if (!response.ok || !isJsonObject(metadata) || typeof metadata[needed] !== "string") continue;
    const name = String(metadata.issuer);
    if (name.replace(/\/$/, "") === issuer.origin + path) return metadata as Record<Needed | "issuer", string>;
    fault = `its metadata names another issuer, ${name}`;
  }
  throw new Error(`${issuer.href} cannot be used: ${fault}.`);
}
