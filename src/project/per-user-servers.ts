import type { RemoteServer, ServerConfig } from "./config/config.ts";
import type { Project } from "./project.ts";

export function isPerUser(server: ServerConfig): server is RemoteServer {
  return "auth" in server && server.auth.perUser === true;
}

/** The upstreams that each person signs in to for themselves. */
export function perUserServers({ cards, config }: Project): RemoteServer[] {
  const used = cards.flatMap((card) => (card.type === "agent" ? card.servers.map((use) => use.server) : []));
  return [...new Set([...used, ...Object.values(config.servers)])].filter(isPerUser);
}
