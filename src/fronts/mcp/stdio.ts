import type { Readable, Writable } from "node:stream";
import type { McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { ANONYMOUS } from "../../harness/harness.ts";
import type { FrontOptions, StdioFront } from "../front.ts";
import { Servers } from "./servers.ts";
import { StdioWire } from "./stdio-wire.ts";

/** Serves one client, of either protocol era. */
export function mcpOverStdio(
  options: FrontOptions,
  { stdin, stdout }: { readonly stdin: Readable; readonly stdout: Writable } = process,
): StdioFront {
  const { harness, log } = options;
  const servers = new Servers(options);
  const transport = new StdioWire(stdin, stdout, harness.project.config.limits.requestBytes);
  const ended = new Promise<void>((resolve) => {
    transport.onidle = resolve;
  });
  let current: McpServer | undefined;
  const connection = serveStdio(
    ({ era }) => {
      const backlog = (): number => stdout.writableLength;
      current = servers.create({
        era,
        principal: ANONYMOUS,
        instance: { connection: "stdio" },
        isLocal: true,
        backlog,
      });
      return current;
    },
    { transport, onerror: (error) => log.warn(`MCP: ${error.message}`) },
  );
  const stopListening = harness.onReload(() => {
    current?.sendToolListChanged();
    if (current?.server.getCapabilities().resources) current.sendResourceListChanged();
  });
  return {
    ended,
    async close() {
      stopListening();
      servers.close();
      await connection.close();
    },
  };
}
