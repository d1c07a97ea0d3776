import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import type { McpServer as AcpServer } from "@agentclientprotocol/sdk";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { type CallToolResult, createMcpHandler, McpServer, type Tool } from "@modelcontextprotocol/server";
import { digest } from "../../base/digest.ts";
import type { JsonObject } from "../../base/json.ts";
import { NODE } from "../../base/own-node.ts";
import { VERSION } from "../../base/version.ts";
import type { ToolMessage } from "../../messages/messages.ts";
import type { ToolSpec } from "../../models/model.ts";
import type { Closable } from "../../tools/tool.ts";

/** The name under which an engine knows the card's tools. */
export const LENT_SERVER = "card-tools";

export interface Lender {
  tools(): readonly ToolSpec[];
  /** The signal fires if the engine stops waiting. */
  call(name: string, args: JsonObject, signal: AbortSignal): Promise<Pick<ToolMessage, "content" | "isError">>;
}

export interface LentTools extends Closable {
  /** Whether the engine has listed the tools, or called one. */
  readonly wasUsed: boolean;
  entry(takesHttp: boolean): AcpServer;
}

/** For an engine that takes only stdio servers, as the protocol allows: it posts each line, and prints the answers. */
const BRIDGE = `const { LENT_URL: url, LENT_AUTHORIZATION: authorization } = process.env;
const headers = { authorization, "content-type": "application/json", accept: "application/json, text/event-stream" };
require("node:readline").createInterface({ input: process.stdin }).on("close", () => process.exit()).on("line", (line) =>
  require("node:http").request(url, { method: "POST", headers }, (response) =>
    require("node:readline").createInterface({ input: response }).on("line", (text) => {
      if (/^(data: )?{/.test(text)) console.log(text.replace(/^data: /, ""));
    })).end(line));`;

/** Serves the tools on loopback, to whoever has the token that only the engine is told. */
export async function lendTools(lender: Lender): Promise<LentTools> {
  let wasUsed = false;
  const handler = createMcpHandler(() => {
    const mcp = new McpServer({ name: LENT_SERVER, version: VERSION }, { capabilities: { tools: {} } });
    mcp.server.setRequestHandler("tools/list", () => {
      wasUsed = true;
      const tools = lender.tools().map(({ name, description, inputSchema }) => ({
        ...{ name, description },
        inputSchema: { ...inputSchema, type: "object" } as Tool["inputSchema"],
      }));
      return { tools };
    });
    mcp.server.setRequestHandler("tools/call", async ({ params }, { mcpReq }) => {
      wasUsed = true;
      const { content, isError } = await lender.call(params.name, params.arguments ?? {}, mcpReq.signal);
      return { content, isError } as CallToolResult;
    });
    return mcp;
  });
  const authorization = `Bearer ${randomBytes(24).toString("hex")}`;
  const serve = toNodeHandler(handler);
  const server = createServer((request, response) => {
    // Hashes are compared, so that the time taken tells nothing of the token.
    if (digest(request.headers.authorization ?? "") === digest(authorization)) void serve(request, response);
    else response.writeHead(401).end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/mcp`;
  return {
    get wasUsed() {
      return wasUsed;
    },
    entry(takesHttp) {
      const name = LENT_SERVER;
      if (takesHttp) return { type: "http", name, url, headers: [{ name: "Authorization", value: authorization }] };
      const env = [
        { name: "LENT_URL", value: url },
        { name: "LENT_AUTHORIZATION", value: authorization },
      ];
      return { name, command: NODE, args: ["-e", BRIDGE], env };
    },
    async close() {
      server.close();
      server.closeAllConnections();
      await handler.close();
    },
  };
}
