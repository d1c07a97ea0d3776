import { digest } from "../../base/digest.ts";
import type { ServerConfig } from "../../project/config/config.ts";

/** Of the settings alone: a token from a sign-in changes at each refresh, and still leads to the same place. */
export function targetOf(server: ServerConfig): string {
  if (server.transport === "in-process") return digest([server.transport, server.name]);
  if (server.transport === "stdio")
    return digest([server.transport, server.command, server.args, server.cwd, server.env]);
  return digest([server.transport, server.url, server.headers]);
}
