import { computeScopeUnion, type FetchLike } from "@modelcontextprotocol/client";
import { type AgentServeError, messageOf } from "../../../base/errors.ts";
import type { RemoteServer } from "../../../project/config/config.ts";
import { placeOf, redact, type UpstreamSetup, upstreamError } from "../setup.ts";
import { type Challenge, type Credentials, challengeOf, refreshGrant, withToken } from "./credentials.ts";
import { type Grant, grantPath, inTurn, readGrant, writeGrant } from "./grant-file.ts";

/** The operator's sign-in to one server, as all connections to it use it. */
export class StoredCredentials implements Credentials {
  readonly #setup: UpstreamSetup<RemoteServer>;
  readonly #path: string | undefined;
  readonly #closing = new AbortController();
  #grant: Promise<Grant>;
  #signingIn: Promise<void> | undefined;

  constructor(setup: UpstreamSetup<RemoteServer>) {
    this.#setup = setup;
    this.#path = grantPath(setup);
    this.#grant = this.#path ? readGrant(this.#path) : Promise.resolve({});
  }

  authorize(send: FetchLike): FetchLike {
    return async (url, init) => {
      // The stored token may be stale, and the one that another process stored may have expired too.
      for (let renewals = 0; ; renewals++) {
        const held = this.#grant;
        const grant = await held;
        const response = await send(url, withToken(init, grant.tokens?.access_token));
        const challenge = challengeOf(url, response);
        if (!challenge) return response;
        await response.body?.cancel();
        // Requests that fail together share one renewal, as a refresh token may be good for a single use.
        if (renewals < 2 && this.#grant === held) this.#grant = this.#renew(grant, response.status === 401);
        const renewed = (await this.#grant).tokens?.access_token !== grant.tokens?.access_token;
        if (renewals >= 2 || !renewed) throw await this.#needsSignIn(challenge, response.status === 403);
      }
    };
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#signingIn;
  }

  /** What `login` or another process has stored since, or else a refreshed token. */
  async #renew(refused: Grant, mayRefresh: boolean): Promise<Grant> {
    const path = this.#path;
    if (!path) return mayRefresh ? this.#refresh(refused) : refused;
    if (!mayRefresh || !refused.tokens?.refresh_token) return readGrant(path);
    return inTurn(path, async () => {
      const stored = await readGrant(path);
      return stored.tokens?.access_token === refused.tokens?.access_token ? this.#refresh(stored) : stored;
    });
  }

  async #refresh(stored: Grant): Promise<Grant> {
    try {
      const fresh = await refreshGrant(this.#setup, stored);
      return fresh ? await this.#keep(fresh) : stored;
    } catch (error) {
      this.#warn(`The token could not be refreshed: ${redact(this.#setup, messageOf(error))}`);
      return stored;
    }
  }

  async #keep(grant: Grant): Promise<Grant> {
    if (this.#path) {
      await writeGrant(this.#path, grant).catch((error) => this.#warn(`The token was not saved: ${messageOf(error)}`));
    }
    return grant;
  }

  async #needsSignIn(challenge: Challenge, lacksScope: boolean): Promise<AgentServeError> {
    const reason = lacksScope ? `The sign-in lacks the scope "${challenge.scope}".` : "It needs a sign-in (HTTP 401).";
    let grant = await this.#grant;
    if (lacksScope) {
      const wantedScope = computeScopeUnion(grant.wantedScope, grant.tokens?.scope, challenge.scope);
      grant = await this.#keep({ ...grant, wantedScope });
    }
    if (this.#path) {
      const hint = `Run \`agent-serve login ${this.#setup.server.name}\` with the same flags, or set the server's access_token.`;
      return upstreamError(this.#setup, reason, hint);
    }
    this.#signingIn ??= this.#signInHere(challenge, grant).finally(() => {
      this.#signingIn = undefined;
    });
    return upstreamError(
      this.#setup,
      reason,
      "The operator finds the link in agent-serve's log. Try again after that.",
    );
  }

  /** With nowhere to keep tokens, only this process can sign in. The link is the operator's, never a caller's. */
  async #signInHere(challenge: Challenge, before: Grant): Promise<void> {
    try {
      const { signIn } = await import("./sign-in.ts");
      const show = (link: URL): void => this.#warn(`To sign in, open ${link}`);
      this.#grant = Promise.resolve(
        await signIn(this.#setup, { challenge, before, show, signal: this.#closing.signal }),
      );
    } catch (error) {
      if (!this.#closing.signal.aborted) this.#setup.log.warn(messageOf(error));
    }
  }

  #warn(text: string): void {
    this.#setup.log.warn(`${placeOf(this.#setup.server)}: ${text}`);
  }
}
