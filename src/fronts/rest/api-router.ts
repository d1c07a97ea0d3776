import { setMaxListeners } from "node:events";
import { type Request, type RequestHandler, Router } from "express";
import type * as z from "zod";
import { AgentServeError } from "../../base/errors.ts";
import { refuse } from "../../http/refusal.ts";
import type { FrontOptions } from "../front.ts";
import { ADMIN_OPERATIONS } from "./admin-operations.ts";
import { AGENT_OPERATIONS } from "./agent-operations.ts";
import { CONNECTION_OPERATIONS } from "./connection-operations.ts";
import { CONVERSATION_OPERATIONS } from "./conversation-operations.ts";
import { EVAL_OPERATIONS } from "./eval-operations.ts";
import { MEMORY_OPERATIONS } from "./memory-operations.ts";
import type { Operation, RestCall } from "./operation.ts";
import { RUN_OPERATIONS } from "./run-operations.ts";

const DOCUMENTED: readonly Operation[] = [
  ...AGENT_OPERATIONS,
  ...MEMORY_OPERATIONS,
  ...RUN_OPERATIONS,
  ...CONVERSATION_OPERATIONS,
  ...CONNECTION_OPERATIONS,
  ...EVAL_OPERATIONS,
  ...ADMIN_OPERATIONS,
];

export const OPERATIONS: readonly Operation[] = [
  ...DOCUMENTED,
  {
    id: "getOpenApi",
    method: "get",
    path: "/openapi.json",
    summary: "This document. It needs a token, because it names the caller's agents.",
    async handle(call) {
      const served = DOCUMENTED.filter(({ path }) => call.takesPath?.(path) ?? true);
      return (await import("./openapi.ts")).openApiDocument(served, call);
    },
  },
];

const ALLOWED = { get: "GET, HEAD", post: "POST", delete: "DELETE" } as const;
const MOST_FAULTS_NAMED = 8;

export function apiRouter(options: FrontOptions, closing: AbortSignal): Router {
  setMaxListeners(0, closing);
  const router = Router();
  for (const path of new Set(OPERATIONS.map((operation) => operation.path))) {
    const operations = OPERATIONS.filter((operation) => operation.path === path);
    const allow = operations.map(({ method }) => ALLOWED[method]).join(", ");
    const route = router.route(routeOf(path));
    for (const operation of operations) route[operation.method](handlerOf(operation, options, closing));
    route.all((request, response) => {
      const detail = `${path} takes ${allow}, not ${request.method}.`;
      refuse(response.set("Allow", allow), { code: "method_not_allowed", detail });
    });
  }
  return router;
}

/** A file's name may have slashes, whether or not the caller escapes them. */
function routeOf(path: string): string {
  return path
    .replace(/\{\w+\}/, ":target")
    .replace("files/{name}", "files/*name")
    .replace(/\{(\w+)\}/g, ":$1");
}

function handlerOf(operation: Operation, options: FrontOptions, closing: AbortSignal): RequestHandler {
  return async (request, untyped) => {
    const response = untyped as RestCall["response"];
    if (operation.body && hasUnreadBody(request)) {
      return refuse(response, {
        code: "usage",
        status: 415,
        detail: "Send JSON, with Content-Type: application/json.",
      });
    }
    response.set({ "Cache-Control": "no-store", "X-Content-Type-Options": "nosniff" });
    const json = await operation.handle({
      ...options,
      request,
      response,
      closing,
      principal: response.locals.principal,
      target: String(request.params.target),
      body: operation.body && parse(operation.body, request.body ?? {}),
      query: operation.query && parse(operation.query, request.query),
    });
    if (response.headersSent) return;
    if (json === undefined) response.status(204).end();
    else response.json(json);
  };
}

function hasUnreadBody({ body, headers }: Request): boolean {
  return body === undefined && (Number(headers["content-length"]) > 0 || headers["transfer-encoding"] !== undefined);
}

function parse(schema: z.ZodType, value: unknown): unknown {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  const faults = parsed.error.issues
    .slice(0, MOST_FAULTS_NAMED)
    .map(({ path, message }) => (path.length > 0 ? `"${path.join(".")}": ${message}` : message));
  throw new AgentServeError("invalid_input", `The request is not valid: ${faults.join("; ")}.`);
}
