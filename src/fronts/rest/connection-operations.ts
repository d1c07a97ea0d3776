import type { Json } from "./json.ts";
import { type Operation, operation } from "./operation.ts";
import * as schemas from "./schemas.ts";

export const CONNECTION_OPERATIONS: readonly Operation[] = [
  operation({
    id: "listConnections",
    method: "get",
    path: "/api/connections",
    summary: "List the upstreams that each person signs in to, and whether the caller has.",
    json: schemas.ConnectionList,
    async handle({ harness, principal, response }): Promise<Json<"ConnectionList">> {
      const connections = await (await harness.connections()).list(principal.name);
      const query = principal.name.startsWith("oauth:") ? "" : "?by=token";
      const urlOf = (name: string): string =>
        `${response.locals.baseUrl}/auth/connect/${encodeURIComponent(name)}${query}`;
      return { connections: connections.map((connection) => ({ ...connection, url: urlOf(connection.upstream) })) };
    },
  }),
  operation({
    id: "disconnect",
    method: "delete",
    path: "/api/connections/{upstream}",
    summary: "Delete the caller's tokens for an upstream, and ask its authorization server to revoke them.",
    handle: async ({ harness, principal, target }) => (await harness.connections()).disconnect(target, principal.name),
  }),
];
