import { createHash, randomUUID } from "node:crypto";
import type { Log } from "../../base/log.ts";
import type { ServerConfig } from "../../project/config/config.ts";
import type { Project } from "../../project/project.ts";
import type { UpstreamContext, UpstreamState, Upstreams } from "../sources.ts";
import { forwardedToken } from "./hugging-face.ts";
import { listings } from "./listings.ts";
import { OneOffConnections } from "./one-off-connections.ts";
import { readResourceText } from "./resource-tools.ts";
import { Upstream } from "./upstream.ts";

export interface UpstreamOptions {
  readonly project: Pick<Project, "workspace" | "home" | "env" | "config">;
  readonly log: Log;
}

/** Starts nothing and loads no MCP client until an upstream is used. */
export function createUpstreams({ project, log }: UpstreamOptions): Upstreams {
  const upstreams = new Map<string, Upstream>();
  const oneOffs = new OneOffConnections();
  const keyOf = contentKeys();
  let closed = false;

  /** A forwarded token may change what a server lists and shows, so each token has an upstream of its own. */
  function upstreamFor(server: ServerConfig, { caller }: UpstreamContext): Upstream {
    const callerToken = forwardedToken(server, caller);
    const key = `${keyOf(server)} ${callerToken ?? ""}`;
    let upstream = upstreams.get(key);
    if (!upstream) {
      upstream = new Upstream({ server, project, log, callerToken }, oneOffs, () => upstreams.delete(key));
      upstreams.set(key, upstream);
      if (closed) void upstream.close();
    }
    return upstream;
  }

  const listingOf = listings(upstreamFor, log);
  return {
    list: async (use, context) => listingOf(use, await upstreamFor(use.server, context).toolList(context)),
    readResource: (use, uri, context) => readResourceText(upstreamFor(use.server, context), use, uri, context),
    states() {
      const states = new Map<string, UpstreamState>();
      for (const name of Object.keys(project.config.servers))
        states.set(name, { name, connections: 0, state: "unused" });
      for (const { name, connections, state } of upstreams.values()) {
        states.set(name, { name, state, connections: connections + (states.get(name)?.connections ?? 0) });
      }
      return [...states.values()];
    },
    async close() {
      closed = true;
      await Promise.all([...upstreams.values()].map((upstream) => upstream.close()));
    },
  };
}

/** A reload makes new config objects, and a server whose settings are unchanged must keep its connections. */
function contentKeys(): (server: ServerConfig) => string {
  const keys = new WeakMap<object, string>();
  const remembered = (subject: object, make: () => string): string => {
    const key = keys.get(subject) ?? make();
    keys.set(subject, key);
    return key;
  };
  const identifyFunctions = (_field: string, value: unknown): unknown =>
    typeof value === "function" ? remembered(value, randomUUID) : value;
  return (server) =>
    remembered(server, () => createHash("sha256").update(JSON.stringify(server, identifyFunctions)).digest("base64"));
}
