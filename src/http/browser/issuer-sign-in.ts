import { randomUUID } from "node:crypto";
import {
  type AuthorizationServerMetadata,
  exchangeAuthorization,
  startAuthorization,
} from "@modelcontextprotocol/client";
import type { Request } from "express";
import { AgentServeError, messageOf } from "../../base/errors.ts";
import { once } from "../../base/once.ts";
import { createFetch } from "../../net/fetch.ts";
import { HttpClient } from "../../net/http-client.ts";
import { issuerMetadata } from "../../net/issuer-metadata.ts";
import { AUTHORITY_TIMEOUT_MS, type Authority, type Identity } from "../auth/verifier.ts";
import type { GuardOptions } from "../http-options.ts";

/** What the browser keeps while it is at the issuer. */
interface SignInSecrets {
  readonly verifier: string;
  readonly nonce: string;
}

export interface IssuerSignIn {
  /** With `forCalls`, the token is to have the scopes that the cards require. */
  begin(baseUrl: string, forCalls: boolean): Promise<{ url: string; state: string; secrets: SignInSecrets }>;
  /** `token` is unset if only the ID token names the person, and the access token is not one that we accept. */
  finish(
    request: Request,
    baseUrl: string,
    answer: URLSearchParams,
    secrets: SignInSecrets,
  ): Promise<Identity & { token?: string }>;
}

/** Signs a browser's user in at `--oauth-issuer`, by the authorization code flow with PKCE. */
export function issuerSignIn(authority: Authority, clientId: string, options: GuardOptions): IssuerSignIn {
  const { env } = options.harness.project;
  const send = createFetch(new HttpClient(env));
  const fetchFn: typeof fetch = (url, init) =>
    send(url, { ...init, signal: AbortSignal.timeout(AUTHORITY_TIMEOUT_MS) });
  const clientInformation = { client_id: clientId, client_secret: env.AGENT_SERVE_OAUTH_CLIENT_SECRET || undefined };
  const discover = once(async () => {
    const found = await issuerMetadata(new URL(authority.issuer), "authorization_endpoint", send).catch(failed);
    return { response_types_supported: ["code"], ...found } as AuthorizationServerMetadata;
  });
  // RFC 8707 takes only a URI. An issuer whose audiences are plain names sets them by client.
  const resourceOf = (baseUrl: string, { oauthAudience = `${baseUrl}/mcp` } = options): string | undefined =>
    URL.canParse(oauthAudience) ? oauthAudience : undefined;

  return {
    async begin(baseUrl, forCalls) {
      const [state, nonce] = [randomUUID(), randomUUID()];
      const { authorizationUrl, codeVerifier: verifier } = await startAuthorization(authority.issuer, {
        ...{ metadata: await discover(), clientInformation, state, resource: resourceOf(baseUrl) },
        redirectUrl: `${baseUrl}/auth/callback`,
        scope: ["openid", ...(forCalls ? authority.scopes() : [])].join(" "),
      }).catch(failed);
      authorizationUrl.searchParams.set("nonce", nonce);
      return { url: authorizationUrl.href, state, secrets: { verifier, nonce } };
    },

    async finish(request, baseUrl, answer, { verifier, nonce }) {
      const authorizationCode = answer.get("code");
      if (!authorizationCode)
        throw refused(answer.get("error_description") ?? answer.get("error") ?? "no code came back");
      const tokens = await exchangeAuthorization(authority.issuer, {
        ...{ metadata: await discover(), clientInformation, authorizationCode, resource: resourceOf(baseUrl), fetchFn },
        iss: answer.get("iss") ?? undefined,
        codeVerifier: verifier,
        redirectUri: `${baseUrl}/auth/callback`,
      }).catch(failed);
      // The access token comes first: some issuers give a person another subject for each application.
      const caller = await authority.verify(tokens.access_token, request).catch(failed);
      if (typeof caller !== "string") return { ...caller, token: tokens.access_token };
      const person = tokens.id_token && (await authority.verify(tokens.id_token, request, clientId).catch(failed));
      if (typeof person === "object" && person.principal.claims?.nonce === nonce) return person;
      throw refused(caller);
    },
  };
}

function refused(reason: string): AgentServeError {
  return new AgentServeError("forbidden", `The sign-in was refused: ${reason.slice(0, 300)}`);
}

function failed(cause: unknown): never {
  throw new AgentServeError("upstream_failed", `The sign-in failed: ${messageOf(cause)}`, { cause });
}
