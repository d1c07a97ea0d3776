import { digest } from "../../base/digest.ts";
import { AgentServeError } from "../../base/errors.ts";
import { once } from "../../base/once.ts";
import { fillCaller, namesCaller } from "../../project/cards/caller-values.ts";
import type { RemoteServer, ServerConfig } from "../../project/config/config.ts";
import type { UpstreamContext } from "../sources.ts";
import type { CallerCredentials } from "./oauth/credentials.ts";
import type { Vault } from "./oauth/vault.ts";
import { placeOf, type UpstreamSetup } from "./setup.ts";

/** Whether the server is told who is calling. */
export function isPersonal(server: ServerConfig): server is RemoteServer {
  if (!("auth" in server)) return false;
  const { perUser, client } = server.auth;
  return perUser || client?.grant === "token_exchange" || Object.values(server.headers).some(namesCaller);
}

/** How one caller reaches it. Calls with the same `key` may share connections. */
export function personalSetup(
  server: RemoteServer,
  { principal = "anonymous", claims = {} }: UpstreamContext,
): { server: RemoteServer; principal: string; headers: Record<string, string>; key: string } {
  const refuse = (reason: string, hint?: string): never => {
    throw new AgentServeError("forbidden", reason, { place: placeOf(server), hint });
  };
  if (server.auth.perUser && principal === "anonymous") {
    refuse(
      "Each caller signs in to it (auth.per_user), and this caller has no name.",
      "Serve over HTTP with --token or --oauth-issuer.",
    );
  }
  const templates = Object.entries(server.headers).filter(([, value]) => namesCaller(value));
  const headers = templates.map(([name, template]): [string, string] => {
    const value = fillCaller(template, { principal, claims });
    // HTTP drops spaces at the ends, which would make one caller's name another's.
    if (/^[!-~]([ -~]*[!-~])?$/.test(value)) return [name, value];
    return refuse(`The caller's name or claim goes in the header ${name}, so it may hold only printable ASCII.`);
  });
  // What a token with many scopes was exchanged for must not serve the same person's token with few.
  const reach = server.auth.client?.grant === "token_exchange" && [
    claims.scope,
    claims.scp,
    claims.client_id,
    claims.azp,
  ];
  return { server, principal, headers: Object.fromEntries(headers), key: digest([principal, headers, reach]) };
}

/** Gives nothing if only headers name the caller. */
export function callerCredentials(
  setup: UpstreamSetup<RemoteServer>,
  principal: string,
  vault: () => Promise<Vault>,
): (() => Promise<CallerCredentials>) | undefined {
  const { perUser, client } = setup.server.auth;
  if (client?.grant === "token_exchange") {
    return once(async () =>
      (await import("./oauth/token-exchange.ts")).tokenExchange(setup, client, principal, await vault()),
    );
  }
  if (!perUser) return undefined;
  return once(
    async () => new (await import("./oauth/user-credentials.ts")).UserCredentials(setup, principal, await vault()),
  );
}
