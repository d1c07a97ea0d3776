import type { Readable, Writable } from "node:stream";
import type { FrontOptions, StdioFront } from "../../fronts/front.ts";
import type { InstanceScope } from "../../harness/harness.ts";
import type { HttpFront } from "../../http/http-options.ts";
import { choose, usageError } from "../flag-values.ts";
import type { Flags } from "../flags.ts";

interface TransportBase {
  readonly protocol: string;
  /** The only scope that the protocol allows. */
  readonly scope?: InstanceScope;
}

/** Any number of these share one port. */
export interface PortTransport extends TransportBase {
  readonly over: "port";
  /** Where a client is pointed. */
  readonly path: string;
  fronts(options: FrontOptions, flags: Flags): Promise<HttpFront[]>;
}

export interface TransportOnStdio extends TransportBase {
  readonly over: "stdio";
  /** Its caller is the operator, who may reload with no `--reload`. */
  readonly reloads?: boolean;
  load(flags: Flags): Promise<(options: FrontOptions, streams: { stdin: Readable; stdout: Writable }) => StdioFront>;
}

const TRANSPORTS = {
  http: {
    over: "port",
    protocol: "MCP",
    path: "/mcp",
    async fronts(options, flags) {
      const { mcpOverHttp } = await import("../../fronts/mcp/http.ts");
      const { restOverHttp } = await import("../../fronts/rest/rest.ts");
      const { consoleOverHttp } = await import("../../console/serve-console.ts");
      const page = flags.console === false ? [] : [consoleOverHttp(options)];
      return [mcpOverHttp(options), restOverHttp(options), ...page];
    },
  },
  stdio: {
    over: "stdio",
    protocol: "MCP",
    load: async () => (await import("../../fronts/mcp/stdio.ts")).mcpOverStdio,
  },
  acp: {
    over: "stdio",
    protocol: "ACP",
    scope: "connection",
    reloads: true,
    async load({ noPermissions, preferLocalShell }) {
      const { acpOverStdio } = await import("../../fronts/acp/acp.ts");
      const { lentServer } = await import("../../project/lent-server.ts");
      return (options, streams) => acpOverStdio({ ...options, noPermissions, preferLocalShell, lentServer }, streams);
    },
  },
  a2a: {
    over: "port",
    protocol: "A2A",
    path: "/.well-known/agent-card.json",
    fronts: async (options) => [(await import("../../fronts/a2a/a2a.ts")).a2aOverHttp(options)],
  },
} satisfies Record<string, PortTransport | TransportOnStdio>;

export interface ChosenTransports {
  readonly stdio: TransportOnStdio | undefined;
  readonly onPort: readonly PortTransport[];
  readonly scope: InstanceScope;
}

/** A transport may also follow the command: `serve stdio`. */
export function chooseTransports(flags: Flags, operands: readonly string[]): ChosenTransports {
  const choices = Object.keys(TRANSPORTS) as (keyof typeof TRANSPORTS)[];
  const named = [
    ...operands.map((name) => choose(name, "serve", choices)),
    ...(flags.transport ?? flags.serve ?? []).map((name) => choose(name, "--transport", choices)),
  ];
  const names = new Set(named.length > 0 ? named : (["http"] as const));
  const rows = [...names].map((name): PortTransport | TransportOnStdio => TRANSPORTS[name]);
  const stdio = rows.find((row) => row.over === "stdio");
  if (stdio && rows.length > 1) {
    throw usageError("--transport", `${[...names].join(" and ")} cannot be served by one process.`);
  }
  if (flags.clientWorkspace && !stdio) {
    throw usageError(
      "--client-workspace",
      "It needs --transport stdio.",
      "A server on a port cannot see its clients' folders.",
    );
  }
  const scope = rows.find((row) => row.scope)?.scope ?? flags.instanceScope ?? "shared";
  if (scope !== (flags.instanceScope ?? scope)) {
    throw usageError("--instance-scope", `With --transport ${[...names]}, it can only be ${scope}.`);
  }
  return { stdio, onPort: rows.filter((row) => row.over === "port"), scope };
}
