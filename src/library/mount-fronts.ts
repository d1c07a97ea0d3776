import type { FrontOptions } from "../fronts/front.ts";
import { mcpOverHttp } from "../fronts/mcp/http.ts";
import { restOverHttp } from "../fronts/rest/rest.ts";
import { guardedRoutes } from "../http/guarded-routes.ts";
import type { HttpFront } from "../http/http-options.ts";
import type { Middleware, MiddlewareOptions } from "./harness.ts";

const OUR_PATHS = /^\/((mcp|ask|api|api\/events|openapi\.json)\/?(\?|$)|api\/(agents|runs)([/?]|$))/i;

/** The fronts that it makes are added to `opened`, to be closed with the harness. */
export async function mountFronts(
  options: FrontOptions,
  guards: MiddlewareOptions,
  opened: HttpFront[],
): Promise<Middleware> {
  const fronts = [mcpOverHttp(options), restOverHttp(options)];
  opened.push(...fronts);
  const { harness, log } = options;
  // The app decides where it listens, so any host but loopback has to be named.
  const { routes } = await guardedRoutes({ ...guards, harness, log, fronts, host: "127.0.0.1", isMounted: true });
  // The app's other routes are none of our guards' business.
  return (request, response, next) =>
    OUR_PATHS.test(request.url ?? "") ? routes(request as never, response as never, next) : next();
}
