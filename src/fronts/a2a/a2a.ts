import { setMaxListeners } from "node:events";
import { A2A_VERSION_HEADER } from "@a2a-js/sdk";
import type { RequestHandler } from "express";
import { Router } from "express";
import type { HttpFront } from "../../http/http-options.ts";
import type { FrontOptions } from "../front.ts";
import { CARD_PATH, JSON_RPC_PATH, REST_PATH, serveAgentCard } from "./agent-card.ts";
import { jsonRpcBinding, restBinding } from "./bindings.ts";
import { requestHandler } from "./request-handler.ts";

/** The agent card, and A2A's JSON-RPC and HTTP+JSON bindings. A task is a run, under the same id. */
export function a2aOverHttp(options: FrontOptions): HttpFront {
  const closing = new AbortController();
  setMaxListeners(0, closing.signal);
  const handler = requestHandler({ ...options, closing: closing.signal });
  return {
    publicRoutes: Router().get(CARD_PATH, versionIntoHeader, serveAgentCard(options)),
    routes: Router()
      .all(JSON_RPC_PATH, versionIntoHeader, jsonRpcBinding(handler))
      .use(REST_PATH, versionIntoHeader, restBinding(handler)),
    close: async () => closing.abort(),
  };
}

/** The protocol allows the version in the query, and ignores its patch number. The SDK reads only an exact header. */
const versionIntoHeader: RequestHandler = (request, _response, next) => {
  const version = request.get(A2A_VERSION_HEADER) || request.query[A2A_VERSION_HEADER];
  if (typeof version === "string") {
    request.headers[A2A_VERSION_HEADER.toLowerCase()] = version.replace(/^(\d+\.\d+)\.\d+$/, "$1");
  }
  next();
};
