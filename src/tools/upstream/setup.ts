import { digest } from "../../base/digest.ts";
import { AgentServeError } from "../../base/errors.ts";
import type { Log } from "../../base/log.ts";
import { isSecretName, redactMessage, secretsIn, withoutScheme } from "../../base/redact.ts";
import type { ServerConfig } from "../../project/config/config.ts";
import type { Project } from "../../project/project.ts";

/** All that it takes to reach one server. */
export interface UpstreamSetup<Server extends ServerConfig = ServerConfig> {
  readonly server: Server;
  readonly project: Pick<Project, "workspace" | "home" | "env">;
  readonly log: Log;
  /** The caller's Hugging Face token, for a server that has `forward: huggingface`. */
  readonly callerToken?: string | undefined;
  /** The headers that name the caller, filled in. */
  readonly callerHeaders?: Readonly<Record<string, string>> | undefined;
  /** Kept up to date by the credentials of one principal, for redaction. */
  readonly tokensInUse?: string[] | undefined;
}

/** The server refused a request for want of the caller's own sign-in, so it may be sent again after one. */
export class NeedsSignIn extends AgentServeError {}

/** The server certainly did not act on the request, so it may be sent again on a new connection. */
export class NotDelivered extends AgentServeError {}

export function placeOf(server: ServerConfig): string {
  return `upstream "${server.name}"`;
}

export function upstreamError(setup: UpstreamSetup, reason: string, hint?: string): AgentServeError {
  return new AgentServeError("upstream_failed", redact(setup, reason), { place: placeOf(setup.server), hint });
}

/** A variable that holds an address is often a connection string. */
const ADDRESS_NAME = /ur[il]/i;
const SHORTEST_SECRET = 6;

/** Servers quote their credentials in errors and logs, which reach models, callers and stored runs. */
export function redact(setup: UpstreamSetup, text: string): string {
  return redactMessage(
    text,
    secretsOf(setup).filter((secret = "") => secret.length >= SHORTEST_SECRET),
  );
}

function secretsOf({ server, project, callerToken, tokensInUse = [] }: UpstreamSetup): (string | undefined)[] {
  if (server.transport === "in-process") return [];
  if (server.transport === "stdio") {
    const named = Object.entries(server.env).filter(([name]) => isSecretName(name) || ADDRESS_NAME.test(name));
    return [...named.map(([, value]) => value), ...secretsIn(server.env)];
  }
  const url = URL.parse(server.url);
  const headers = Object.values(server.headers).map(withoutScheme);
  return [
    ...headers,
    ...(url?.searchParams.values() ?? []),
    url?.password,
    server.auth.client?.secret,
    callerToken,
    ...tokensInUse,
    project.env.HF_TOKEN,
  ];
}

/** Of the settings alone: a token from a sign-in changes at each refresh, and still leads to the same place. */
export function targetOf(server: ServerConfig): string {
  if (server.transport === "in-process") return digest([server.transport, server.name]);
  if (server.transport === "stdio")
    return digest([server.transport, server.command, server.args, server.cwd, server.env]);
  return digest([server.transport, server.url, server.headers, server.auth.client?.id]);
}
