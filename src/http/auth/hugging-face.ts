import { isJsonObject } from "../../base/json.ts";
import { createFetch } from "../../net/fetch.ts";
import { HttpClient } from "../../net/http-client.ts";
import type { Env } from "../../project/config/config.ts";
import { listed, parseWebUrl } from "../addresses.ts";
import { AUTHORITY_TIMEOUT_MS, type Authority, type Identity } from "./verifier.ts";

const REMEMBER_MS = 60_000;
const MOST_REMEMBERED = 10_000;

/** Asks the Hub whose token it is, and lends the token to `hf` models. */
export function huggingFaceAuthority(env: Env): Authority {
  const hub = parseWebUrl(env.HF_ENDPOINT || "https://huggingface.co", "HF_ENDPOINT").href.replace(/\/$/, "");
  const scopes = listed([env.FAST_AGENT_OAUTH_SCOPES || env.OAUTH_SCOPES || ""]);
  const fetch = createFetch(new HttpClient(env));
  const remembered = new Map<string, { readonly until: number; readonly verdict: Promise<Identity | string> }>();

  async function ask(token: string): Promise<Identity | string> {
    const response = await fetch(`${hub}/api/whoami-v2`, {
      headers: { authorization: `Bearer ${token}` },
      signal: AbortSignal.timeout(AUTHORITY_TIMEOUT_MS),
    });
    const account: unknown = await response.json().catch(() => undefined);
    if (response.status === 401 || response.status === 403) return "Hugging Face does not accept the token.";
    // An account can be renamed, and its old name taken by somebody else.
    const id = response.ok && isJsonObject(account) ? (account.id ?? account.name) : undefined;
    if (typeof id !== "string") throw new Error(`${hub} answered ${response.status} and named no account.`);
    return { principal: { name: `hf:${id}`, scopes: [] }, caller: { huggingFaceToken: token } };
  }

  return {
    issuer: hub,
    scopes: () => scopes,
    verify(token) {
      for (const [oldest, { until }] of remembered) {
        if (until > Date.now() && remembered.size < MOST_REMEMBERED) break;
        remembered.delete(oldest);
      }
      const known = remembered.get(token);
      if (known) return known.verdict;
      const verdict = ask(token);
      remembered.set(token, { until: Date.now() + REMEMBER_MS, verdict });
      verdict.catch(() => remembered.delete(token));
      return verdict;
    },
  };
}
