import { randomUUID } from "node:crypto";
import { AgentServeError, choiceHint, messageOf } from "../../../base/errors.ts";
import type { Log } from "../../../base/log.ts";
import type { RemoteServer } from "../../../project/config/config.ts";
import { perUserServers } from "../../../project/per-user-servers.ts";
import type { Project } from "../../../project/project.ts";
import type { Connections } from "../../sources.ts";
import { provokeChallenge } from "../login.ts";
import { placeOf, redact, type UpstreamSetup } from "../setup.ts";
import type { CredentialKey } from "./credential-store.ts";
import { credentialKey, oauthFetch } from "./credentials.ts";
import { withSecret } from "./grant-file.ts";
import { beginSignIn, finishSignIn, type PendingSignIn } from "./sign-in.ts";
import type { UserGrant } from "./user-credentials.ts";
import type { Vault } from "./vault.ts";

const PENDING_MS = 600_000;

/** In the store, since the browser may come back to another replica. */
type Pending = PendingSignIn & { readonly ticket: string };

const pendingKey = (key: CredentialKey): CredentialKey => ({ ...key, name: `${key.name} pending` });

/** People's own sign-ins to the upstreams of `project` that have `auth.per_user`. */
export function connectionsOf(project: Project, vault: Vault, log: Log): Connections {
  const all = perUserServers(project);

  /** Cards may give one name to servers at several addresses. */
  function named(upstream: string, principal: string): { setup: UpstreamSetup<RemoteServer>; key: CredentialKey }[] {
    const servers = all.filter(({ name }) => name === upstream);
    if (servers[0])
      return servers.map((server) => ({ setup: { server, project, log }, key: credentialKey(principal, server) }));
    const hint = choiceHint(upstream, [...new Set(all.map(({ name }) => name))]);
    const reason = `There is no upstream ${JSON.stringify(upstream.slice(0, 100))} that each person signs in to.`;
    throw new AgentServeError("unknown_upstream", reason, { hint });
  }

  return {
    async list(principal) {
      const states = new Map<string, boolean>();
      for (const server of all) {
        const grant = (await vault.read<UserGrant>(credentialKey(principal, server)))?.value;
        states.set(server.name, states.get(server.name) === true || grant?.tokens !== undefined);
      }
      return Array.from(states, ([upstream, connected]) => ({ upstream, connected }));
    },

    async begin(upstream, principal, { pseudonym, redirectUrl }) {
      for (const { setup, key } of named(upstream, principal)) {
        if (pseudonym !== undefined && pseudonym !== (await vault.pseudonym(key))) continue;
        const before = (await vault.read<UserGrant>(key))?.value ?? {};
        if (before.tokens && before.wantedScope === undefined) return undefined;
        const challenge = (await provokeChallenge(setup)) ?? { serverUrl: setup.server.url };
        const pending = { ...(await beginSignIn(setup, { challenge, before, redirectUrl })), ticket: randomUUID() };
        await vault.write(pendingKey(key), pending, { expiresAt: Date.now() + PENDING_MS });
        return { url: pending.link, state: pending.state, ticket: pending.ticket };
      }
      throw new AgentServeError("forbidden", `This link was made for somebody else, and you are ${principal}.`, {
        hint: "Nothing was connected. Use the link that your own call gave you.",
      });
    },

    async finish(upstream, principal, { ticket, answer }) {
      for (const { setup, key } of named(upstream, principal)) {
        const pending = (await vault.read<Pending>(pendingKey(key)))?.value;
        if (!pending || pending.ticket !== ticket || pending.state !== answer.get("state")) continue;
        await vault.delete(pendingKey(key));
        const grant = await finishSignIn(setup, pending, answer);
        return vault.write(key, { ...grant, wantedScope: undefined, signedInAt: Date.now() } satisfies UserGrant);
      }
      throw new AgentServeError("forbidden", "This sign-in has expired, or a later one took its place.", {
        hint: "Open your link again.",
      });
    },

    async disconnect(upstream, principal) {
      for (const { setup, key } of named(upstream, principal)) {
        const grant = (await vault.read<UserGrant>(key))?.value;
        await Promise.all([vault.delete(key), vault.delete(pendingKey(key))]);
        await revoke(setup, grant ?? {}).catch((error: unknown) => {
          log.warn(
            `${placeOf(setup.server)}: A token was deleted, but not revoked: ${redact(setup, messageOf(error))}`,
          );
        });
      }
    },
  };
}

/** RFC 7009, where the authorization server has it. */
async function revoke(setup: UpstreamSetup<RemoteServer>, { tokens, client, discovery }: UserGrant): Promise<void> {
  const { revocation_endpoint: endpoint } = Object(discovery?.authorizationServerMetadata);
  if (!tokens || !client || typeof endpoint !== "string") return;
  const { client_id, client_secret: secret } = withSecret(client, setup.server);
  const basic = secret && Buffer.from([client_id, secret].map(encodeURIComponent).join(":")).toString("base64");
  const response = await oauthFetch(setup)(endpoint, {
    method: "POST",
    headers: basic ? { authorization: `Basic ${basic}` } : {},
    body: new URLSearchParams({ token: tokens.refresh_token ?? tokens.access_token, client_id }),
    redirect: "error",
  });
  await response.body?.cancel();
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
}
