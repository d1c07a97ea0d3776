import { classifyInboundRequest, ProtocolErrorCode } from "@modelcontextprotocol/server";
import { type Request, Router } from "express";
import type { HttpFront } from "../../http/http-options.ts";
import type { FrontOptions } from "../front.ts";
import { Servers } from "./servers.ts";
import { LegacyHttp } from "./streamable/legacy.ts";
import { ModernHttp } from "./streamable/modern.ts";
import { type McpResponse, TransportRefusal } from "./streamable/refusal.ts";

/** Serves both protocol eras at `/mcp`. */
export function mcpOverHttp(options: FrontOptions): HttpFront {
  const { harness, log } = options;
  const servers = new Servers(options);
  const legacy = new LegacyHttp(options, servers);
  const modern = new ModernHttp(servers, log, harness.project.config.limits.maxSessions);
  const stopListening = harness.onReload(() => {
    legacy.listeners.announceReload();
    modern.announceReload();
  });

  function route(request: Request, response: McpResponse): Promise<void> {
    const { method, body } = request;
    const protocolVersionHeader = request.get("mcp-protocol-version");
    const isModern = protocolVersionHeader?.startsWith("2026-") === true;
    if (method === "GET" && !isModern) return legacy.get(request, response);
    if (method === "DELETE" && !isModern) return legacy.delete(request, response);
    if (method !== "POST") {
      response.setHeader("allow", isModern ? "POST" : "GET, POST, DELETE");
      throw new TransportRefusal(405, "Method not allowed.");
    }
    if (body === undefined) {
      if (request.is("application/json") === false)
        throw new TransportRefusal(415, "Content-Type must be application/json.");
      throw new TransportRefusal(400, "The body must be a JSON-RPC message.", ProtocolErrorCode.ParseError);
    }
    // The modern handler classifies for itself, and words the refusal of whatever is neither.
    const isLegacy =
      !isModern && classifyInboundRequest({ httpMethod: method, protocolVersionHeader, body }).kind === "legacy";
    return (isLegacy ? legacy : modern).post(request, response);
  }

  return {
    routes: Router().all("/mcp", async (request: Request, response) => {
      try {
        await route(request, response as McpResponse);
      } catch (error) {
        if (!(error instanceof TransportRefusal)) throw error;
        error.answer(request, response);
      }
    }),
    async close() {
      stopListening();
      servers.close();
      legacy.close();
      await modern.close();
    },
  };
}
