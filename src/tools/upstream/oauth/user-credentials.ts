import { computeScopeUnion, type FetchLike, OAuthError } from "@modelcontextprotocol/client";
import { AgentServeError } from "../../../base/errors.ts";
import type { RemoteServer } from "../../../project/config/config.ts";
import type { UpstreamContext } from "../../sources.ts";
import { describeFailure } from "../failures.ts";
import { NeedsSignIn, placeOf, type UpstreamSetup, upstreamError } from "../setup.ts";
import type { CredentialKey } from "./credential-store.ts";
import { type CallerCredentials, challengeOf, credentialKey, refreshGrant, withToken } from "./credentials.ts";
import type { Grant } from "./grant-file.ts";
import type { Opened, Vault } from "./vault.ts";

export interface UserGrant extends Grant {
  /** Tells one sign-in from the next, which a refreshed token does not. */
  readonly signedInAt?: number;
}

/** These say that the sign-in is over. After any other failure it may still be good. */
const ENDED = ["invalid_grant", "invalid_client", "unauthorized_client", "invalid_token"];

/** One person's sign-in to one server. It is read for each request, so a disconnect holds on every replica at once. */
export class UserCredentials implements CallerCredentials {
  readonly #setup: UpstreamSetup<RemoteServer>;
  readonly #vault: Vault;
  readonly #key: CredentialKey;

  constructor(setup: UpstreamSetup<RemoteServer>, principal: string, vault: Vault) {
    vault.requireKey(placeOf(setup.server));
    this.#setup = setup;
    this.#vault = vault;
    this.#key = credentialKey(principal, setup.server);
  }

  async asCaller<T>(context: UpstreamContext, work: () => Promise<T>): Promise<T> {
    const before = (await this.#read())?.value;
    if (before?.tokens) {
      try {
        return await work();
      } catch (error) {
        if (!(error instanceof NeedsSignIn)) throw error;
      }
    }
    await this.#signIn(context, before?.signedInAt);
    return work();
  }

  authorize(send: FetchLike): FetchLike {
    return async (url, init) => {
      for (let renewals = 0; ; renewals++) {
        const held = await this.#read();
        const tokens = held?.value.tokens;
        if (!held || !tokens) throw this.#needsSignIn("It does not accept the caller's sign-in.");
        this.#setup.tokensInUse?.splice(0, Infinity, tokens.access_token);
        const response = await send(url, withToken(init, tokens.access_token));
        const challenge = challengeOf(url, response);
        if (!challenge) return response;
        await response.body?.cancel();
        if (response.status === 403) {
          const wantedScope = computeScopeUnion(held.value.wantedScope, tokens.scope, challenge.scope) ?? "";
          await this.#replace(held, { ...held.value, wantedScope });
          throw this.#needsSignIn(`The caller's sign-in lacks the scope "${challenge.scope}".`);
        }
        await this.#vault.joined(this.#key, () => this.#renew(tokens.access_token, renewals < 2));
      }
    };
  }

  async close(): Promise<void> {}

  /** A server may end the whole sign-in if a refresh token is used twice, so this runs in one place at a time. */
  async #renew(refused: string, mayRefresh: boolean): Promise<void> {
    const held = await this.#read();
    if (held?.value.tokens?.access_token !== refused) return;
    const refreshing = mayRefresh ? refreshGrant(this.#setup, held.value) : undefined;
    const fresh = await refreshing?.catch((error: unknown) => {
      if (error instanceof OAuthError && ENDED.includes(error.code)) return undefined;
      throw upstreamError(this.#setup, `The caller's token could not be refreshed: ${describeFailure(error)}`);
    });
    await this.#replace(held, fresh ?? { ...held.value, tokens: undefined });
  }

  async #signIn({ baseUrl, visit }: UpstreamContext, refused: number | undefined): Promise<void> {
    const { server } = this.#setup;
    if (!visit)
      throw upstreamError(this.#setup, "You have not signed in to it yet.", "A call of the agent gives the link.");
    if (baseUrl === undefined) {
      const hint = 'Call it over HTTP. In the library, give middleware routes: ["connections"] and publicUrl.';
      throw upstreamError(this.#setup, "The caller must sign in to it, and there is no page for that here.", hint);
    }
    const query = new URLSearchParams({ for: await this.#vault.pseudonym(this.#key) });
    if (!this.#key.principal.startsWith("oauth:")) query.set("by", "token");
    const url = `${baseUrl}/auth/connect/${encodeURIComponent(server.name)}?${query}`;
    const isDone = async (): Promise<boolean> => {
      const grant = (await this.#read())?.value;
      return grant?.tokens !== undefined && grant.signedInAt !== refused;
    };
    if (await visit({ message: `Sign in to ${server.name}, so that the agent can use it as you.`, url, isDone }))
      return;
    const details = { place: placeOf(server), hint: `Sign in at ${url} and call again.` };
    throw new AgentServeError("upstream_failed", "You have not signed in to it.", details);
  }

  #read(): Promise<Opened<UserGrant> | undefined> {
    return this.#vault.read(this.#key);
  }

  #replace({ body }: Opened<UserGrant>, grant: UserGrant): Promise<void> {
    return this.#vault.write(this.#key, grant, { replaces: body });
  }

  #needsSignIn(reason: string): NeedsSignIn {
    return new NeedsSignIn("upstream_failed", reason, { place: placeOf(this.#setup.server) });
  }
}
