import { auth, ClientCredentialsProvider, computeScopeUnion, type FetchLike } from "@modelcontextprotocol/client";
import type { RegisteredClient, RemoteServer } from "../../../project/config/config.ts";
import { describeFailure } from "../failures.ts";
import { type UpstreamSetup, upstreamError } from "../setup.ts";
import { type Challenge, type Credentials, challengeOf, oauthFetch, withToken } from "./credentials.ts";

/** The grant that needs no person. Its token is kept in memory, and replaced when the server refuses it. */
export function clientCredentials(setup: UpstreamSetup<RemoteServer>, client: RegisteredClient): Credentials {
  let { issuer } = client;
  let { scope } = setup.server.auth;
  let token: Promise<string | undefined> = Promise.resolve(undefined);

  async function request(challenge: Challenge, lacksScope: boolean): Promise<string | undefined> {
    scope = lacksScope ? computeScopeUnion(scope, challenge.scope) : (scope ?? challenge.scope);
    const provider = new ClientCredentialsProvider({
      clientId: client.id,
      clientSecret: client.secret ?? "",
      expectedIssuer: issuer,
      logger: { warn() {} },
    });
    try {
      await auth(provider, { ...challenge, scope, fetchFn: oauthFetch(setup) });
    } catch (error) {
      const hint = "Check the server's auth.client_id, auth.client_secret, auth.scope and auth.issuer.";
      throw upstreamError(setup, `No token was issued: ${describeFailure(error)}`, hint);
    }
    // The secret goes to no other issuer from now on, whatever the server says later.
    issuer ??= provider.tokens()?.issuer;
    return provider.tokens()?.access_token;
  }

  const authorize =
    (send: FetchLike): FetchLike =>
    async (url, init) => {
      // A first token may still lack the scope of this request.
      for (let renewals = 0; ; renewals++) {
        const held = token;
        const response = await send(url, withToken(init, await held.catch(() => undefined)));
        const challenge = challengeOf(url, response);
        if (!challenge) return response;
        await response.body?.cancel();
        if (renewals === 2) {
          const reason = `It refuses the token of the client "${client.id}" (HTTP ${response.status}).`;
          throw upstreamError(setup, reason, challenge.scope && `It asks for the scope "${challenge.scope}".`);
        }
        // Requests that fail together share one renewal.
        if (token === held) token = request(challenge, response.status === 403);
        await token;
      }
    };
  return { authorize, close: async () => {} };
}
