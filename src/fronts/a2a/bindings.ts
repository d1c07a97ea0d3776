import { A2A_VERSION_HEADER, formatSSEErrorEvent, formatSSEEvent, SSE_HEADERS } from "@a2a-js/sdk";
import { isV1JsonRpcMethod } from "@a2a-js/sdk/compat/v0_3";
import { LegacyJsonRpcTransportHandler } from "@a2a-js/sdk/compat/v0_3/server";
import { toJsonRpcError, VersionNotSupportedError } from "@a2a-js/sdk/errors";
import {
  type A2ARequestHandler,
  JsonRpcTransportHandler,
  ServerCallContext,
  validateVersion,
} from "@a2a-js/sdk/server";
import { restHandler } from "@a2a-js/sdk/server/express";
import type { RequestHandler } from "express";
import { refuse } from "../../http/refusal.ts";
import { userOf } from "./a2a-request.ts";
import { JSON_RPC_PATH, OLD_VERSION } from "./agent-card.ts";

export function restBinding(requestHandler: A2ARequestHandler): RequestHandler {
  const userBuilder = async (request: Parameters<typeof userOf>[0]) => userOf(request);
  return restHandler({ requestHandler, userBuilder, legacyCompat: { enabled: true } });
}

/** Not the SDK's express handler, which prints a stack trace to the console for each stream that is refused. */
export function jsonRpcBinding(handler: A2ARequestHandler): RequestHandler {
  const current = new JsonRpcTransportHandler(handler);
  const old = new LegacyJsonRpcTransportHandler(handler);
  return async (request, response) => {
    if (request.method !== "POST") {
      const detail = `${JSON_RPC_PATH} takes POST, not ${request.method}.`;
      return refuse(response.set("Allow", "POST"), { code: "method_not_allowed", detail });
    }
    const { body } = request;
    if (body === undefined) {
      return refuse(response, {
        code: "usage",
        status: 415,
        detail: "Send JSON, with Content-Type: application/json.",
      });
    }
    const requestedVersion = request.get(A2A_VERSION_HEADER) || OLD_VERSION;
    const isOld = requestedVersion === OLD_VERSION;
    try {
      validateVersion(requestedVersion, await handler.getAgentCard(), "JSONRPC");
      if (isOld && isV1JsonRpcMethod(body.method)) {
        throw new VersionNotSupportedError(`${body.method} needs the header "${A2A_VERSION_HEADER}: 1.0".`);
      }
      const context = new ServerCallContext({ user: userOf(request), requestedVersion });
      const answer = await (isOld ? old : current).handle(body, context);
      if (!(Symbol.asyncIterator in answer)) return void response.json(answer);
      for await (const event of answer) {
        if (!response.headersSent) response.writeHead(200, SSE_HEADERS);
        response.write(formatSSEEvent(event));
      }
      response.end();
    } catch (cause) {
      const failure = { jsonrpc: "2.0", id: body.id ?? null, error: toJsonRpcError(cause) };
      if (response.headersSent) response.end(formatSSEErrorEvent(failure));
      else response.json(failure);
    }
  };
}
