import { Router } from "express";
import type { HttpFront } from "../../http/http-options.ts";
import type { FrontOptions } from "../front.ts";

/** `/ask`, `/api` and `/openapi.json`. Their code and schemas load with the first request for them. */
export function restOverHttp(options: FrontOptions): HttpFront {
  const closing = new AbortController();
  let loaded: Promise<Router> | undefined;
  const routes = Router().all(["/ask", "/api{/*rest}", "/openapi.json"], async (request, response, next) => {
    loaded ??= import("./api-router.ts").then(({ apiRouter }) => apiRouter(options, closing.signal));
    (await loaded)(request, response, next);
  });
  return { routes, close: async () => closing.abort() };
}
