import { Router } from "express";
import { once } from "../../base/once.ts";
import type { HttpFront } from "../../http/http-options.ts";
import type { FrontOptions } from "../front.ts";

/** `/ask`, `/api` and `/openapi.json`. Their code and schemas load with the first request for them. */
export function restOverHttp(options: FrontOptions): HttpFront {
  const closing = new AbortController();
  const router = once(async () => (await import("./api-router.ts")).apiRouter(options, closing.signal));
  const routes = Router().all(["/ask", "/api{/*rest}", "/openapi.json"], async (request, response, next) => {
    (await router())(request, response, next);
  });
  return { routes, close: async () => closing.abort() };
}
