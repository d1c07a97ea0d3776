import { AgentServeError } from "../../base/errors.ts";
import type { Log } from "../../base/log.ts";
import { isSecretName, redactMessage, secretsIn, withoutScheme } from "../../base/redact.ts";
import type { ServerConfig } from "../../project/config/config.ts";
import type { Project } from "../../project/project.ts";

/** All that it takes to reach one server. */
export interface Site<Server extends ServerConfig = ServerConfig> {
  readonly server: Server;
  readonly project: Pick<Project, "workspace" | "home" | "env">;
  readonly log: Log;
  /** The caller's Hugging Face token, for a server that has `forward: huggingface`. */
  readonly callerToken?: string | undefined;
}

export function placeOf(server: ServerConfig): string {
  return `upstream "${server.name}"`;
}

export function upstreamError(site: Site, reason: string, hint?: string): AgentServeError {
  return new AgentServeError("upstream_failed", redact(site, reason), { place: placeOf(site.server), hint });
}

/** A variable that holds an address is often a connection string. */
const ADDRESS_NAME = /ur[il]/i;
const SHORTEST_SECRET = 6;

/** Servers quote their credentials in errors and logs, which reach models, callers and stored runs. */
export function redact(site: Site, text: string): string {
  return redactMessage(
    text,
    secretsOf(site).filter((secret = "") => secret.length >= SHORTEST_SECRET),
  );
}

function secretsOf({ server, project, callerToken }: Site): (string | undefined)[] {
  if (server.transport === "in-process") return [];
  if (server.transport === "stdio") {
    const named = Object.entries(server.env).filter(([name]) => isSecretName(name) || ADDRESS_NAME.test(name));
    return [...named.map(([, value]) => value), ...secretsIn(server.env)];
  }
  const url = URL.parse(server.url);
  const headers = Object.values(server.headers).map(withoutScheme);
  return [...headers, ...(url?.searchParams.values() ?? []), url?.password, callerToken, project.env.HF_TOKEN];
}
