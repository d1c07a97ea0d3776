import { randomUUID } from "node:crypto";
import { hashOf } from "../../base/digest.ts";
import type { Log } from "../../base/log.ts";
import type { ServerConfig } from "../../project/config/config.ts";
import type { Project } from "../../project/project.ts";
import type { UpstreamContext, UpstreamListing, UpstreamState, Upstreams } from "../sources.ts";
import { forwardedToken } from "./hugging-face.ts";
import { listings } from "./listings.ts";
import type { Vault } from "./oauth/vault.ts";
import { OneOffConnections } from "./one-off-connections.ts";
import { callerCredentials, isPersonal, personalSetup } from "./personal.ts";
import { readResourceText } from "./resource-tools.ts";
import { Upstream } from "./upstream.ts";

export interface UpstreamOptions {
  readonly project: Pick<Project, "workspace" | "home" | "env" | "config">;
  readonly log: Log;
  vault(): Promise<Vault>;
}

const NOTHING: UpstreamListing = { tools: [], needsCaller: true };

/** Starts nothing and loads no MCP client until an upstream is used. */
export function createUpstreams({ project, log, vault }: UpstreamOptions): Upstreams {
  const upstreams = new Map<string, Upstream>();
  const oneOffs = new OneOffConnections();
  const keyOf = contentKeys();
  let closed = false;

  /** Who calls may change what a server lists and shows, so each caller whom it can tell has an upstream of their own. */
  function upstreamFor(server: ServerConfig, context: UpstreamContext): Upstream {
    const callerToken = forwardedToken(server, context.caller);
    const own = isPersonal(server) ? personalSetup(server, context) : undefined;
    const key = `${keyOf(server)} ${callerToken ?? ""} ${own?.key ?? ""}`;
    let upstream = upstreams.get(key);
    if (!upstream) {
      const setup = { server, project, log, callerToken, ...(own && { callerHeaders: own.headers, tokensInUse: [] }) };
      const credentials = own && callerCredentials({ ...setup, server: own.server }, own.principal, vault);
      upstream = new Upstream(setup, oneOffs, () => upstreams.delete(key), credentials);
      upstreams.set(key, upstream);
      if (closed) void upstream.close();
    }
    return upstream;
  }

  const listingOf = listings(upstreamFor, log);
  return {
    async list(use, context) {
      if (context.principal === undefined && isPersonal(use.server)) return NOTHING;
      return listingOf(use, await upstreamFor(use.server, context).toolList(context));
    },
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
  return (server) => remembered(server, () => hashOf(JSON.stringify(server, identifyFunctions), "base64"));
}
