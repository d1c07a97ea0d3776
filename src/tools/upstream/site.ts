import { AgentServeError } from "../../base/errors.ts";
import type { Log } from "../../base/log.ts";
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

const SECRET_NAME = /key|token|secret|pass|auth|credential|cookie|url|uri|dsn/i;
const SHORTEST_SECRET = 6;

/** Servers quote their credentials in errors and logs, which reach models, callers and stored runs. */
export function redact(site: Site, text: string): string {
  return secretsOf(site)
    .filter((secret): secret is string => secret !== undefined && secret.length >= SHORTEST_SECRET)
    .reduce((rest, secret) => rest.replaceAll(secret, "[redacted]"), text)
    .replace(/\bBearer [\w.~+/=-]{16,}/g, "Bearer [redacted]");
}

function secretsOf({ server, project, callerToken }: Site): (string | undefined)[] {
  if (server.transport === "in-process") return [];
  if (server.transport === "stdio") {
    return Object.entries(server.env).map(([name, value]) => (SECRET_NAME.test(name) ? value : undefined));
  }
  const url = URL.parse(server.url);
  const headers = Object.values(server.headers).map((value) => value.replace(/^(Bearer|Basic) /i, ""));
  return [...headers, ...(url?.searchParams.values() ?? []), url?.password, callerToken, project.env.HF_TOKEN];
}
