import {
  type AuthorizationServerMetadata,
  computeScopeUnion,
  type FetchLike,
  fetchToken,
  type OAuthClientProvider,
} from "@modelcontextprotocol/client";
import { issuerMetadata } from "../../../net/issuer-metadata.ts";
import type { RegisteredClient, RemoteServer } from "../../../project/config/config.ts";
import { describeFailure } from "../failures.ts";
import { type UpstreamSetup, upstreamError } from "../setup.ts";
import { type CallerCredentials, challengeOf, credentialKey, oauthFetch, withToken } from "./credentials.ts";
import type { Vault } from "./vault.ts";

const ACCESS_TOKEN = "urn:ietf:params:oauth:token-type:access_token";
const USUAL_LIFE_SECONDS = 3600;

interface Exchanged {
  readonly token: string;
  readonly expiresAt: number;
}

/**
 * RFC 8693, for one principal. Their token goes to the issuer that made it, or to `auth.issuer`, and never to one that
 * the upstream names: it could name itself.
 */
export function tokenExchange(
  setup: UpstreamSetup<RemoteServer>,
  client: RegisteredClient,
  principal: string,
  vault: Vault,
): CallerCredentials {
  const { server } = setup;
  const key = credentialKey(principal, server);
  let { scope } = server.auth;
  let subject: { readonly token: string; readonly issuer: string } | undefined;
  let current: Promise<Exchanged> | undefined;

  async function exchange({ token, issuer }: NonNullable<typeof subject>): Promise<Exchanged> {
    const fetchFn = oauthFetch(setup);
    const form = {
      grant_type: "urn:ietf:params:oauth:grant-type:token-exchange",
      subject_token: token,
      subject_token_type: ACCESS_TOKEN,
      requested_token_type: ACCESS_TOKEN,
      ...(scope && { scope }),
      ...(server.auth.audience && { audience: server.auth.audience }),
    };
    const provider = {
      clientMetadata: {},
      clientInformation: () => ({ client_id: client.id, client_secret: client.secret }),
      prepareTokenRequest: () => new URLSearchParams(form),
    } as OAuthClientProvider;
    const metadata = (await issuerMetadata(new URL(issuer), "token_endpoint", fetchFn)) as AuthorizationServerMetadata;
    const { origin, pathname } = new URL(server.url);
    const resource = server.auth.audience ? undefined : origin + pathname;
    const { access_token, expires_in = USUAL_LIFE_SECONDS } = await fetchToken(provider, issuer, {
      metadata,
      resource,
      fetchFn,
    });
    if (access_token === token) throw new Error("The issuer gave back the caller's own token.");
    return { token: access_token, expiresAt: Math.floor(Date.now() + expires_in * 1000) };
  }

  /** The caller's token is never stored, so a run that is resumed after a restart has only what it was exchanged for. */
  async function obtain(): Promise<Exchanged> {
    if (!subject) {
      const kept = vault.hasKey ? await vault.read<Exchanged>(key) : undefined;
      if (kept) return kept.value;
      const hint = "The caller must sign in through --oauth-issuer. After a restart, call again.";
      throw upstreamError(setup, "There is no token of the caller's to exchange (auth.grant: token_exchange).", hint);
    }
    setup.tokensInUse?.splice(0, Infinity, subject.token);
    const exchanged = await exchange(subject).catch((error: unknown) => {
      const hint = "Check the server's auth.client_id, auth.client_secret, auth.scope, auth.audience and auth.issuer.";
      throw upstreamError(setup, `The caller's token was not exchanged: ${describeFailure(error)}`, hint);
    });
    setup.tokensInUse?.push(exchanged.token);
    if (vault.hasKey) await vault.write(key, exchanged, { expiresAt: exchanged.expiresAt });
    return exchanged;
  }

  /** Requests that find the same token wanting share one exchange. */
  function renew(stale: typeof current): Promise<Exchanged> {
    if (current && current !== stale) return current;
    const fresh = obtain();
    fresh.catch(() => {
      if (current === fresh) current = undefined;
    });
    current = fresh;
    return fresh;
  }

  return {
    async asCaller({ caller, claims }, work) {
      const issuer = client.issuer ?? claims?.iss;
      if (caller?.subjectToken && typeof issuer === "string") subject = { token: caller.subjectToken, issuer };
      return work();
    },
    authorize:
      (send: FetchLike): FetchLike =>
      async (url, init) => {
        let held = renew(undefined);
        if ((await held).expiresAt <= Date.now()) held = renew(held);
        for (let renewals = 0; ; renewals++) {
          const response = await send(url, withToken(init, (await held).token));
          const challenge = challengeOf(url, response);
          if (!challenge) return response;
          await response.body?.cancel();
          if (renewals === 1) {
            const reason = `It refuses the token that the caller's was exchanged for (HTTP ${response.status}).`;
            throw upstreamError(setup, reason, challenge.scope && `It asks for the scope "${challenge.scope}".`);
          }
          if (response.status === 403) scope = computeScopeUnion(scope, challenge.scope);
          held = renew(held);
        }
      },
    close: async () => {},
  };
}
