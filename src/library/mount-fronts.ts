import type { IncomingMessage } from "node:http";
import { AgentServeError } from "../base/errors.ts";
import type { FrontOptions } from "../fronts/front.ts";
import { mcpOverHttp } from "../fronts/mcp/http.ts";
import { restOverHttp } from "../fronts/rest/rest.ts";
import type { Principal } from "../harness/harness.ts";
import { guardedRoutes } from "../http/guarded-routes.ts";
import type { HttpFront } from "../http/http-options.ts";
import { nameIn, scopesIn } from "./auth-info.ts";
import type { Middleware, MiddlewareOptions } from "./harness.ts";

const OUR_PATHS = /^\/((mcp|ask|api|api\/events|openapi\.json)\/?(\?|$)|api\/(agents|runs)([/?]|$))/i;

/** The fronts that it makes are added to `opened`, to be closed with the harness. */
export async function mountFronts(
  options: FrontOptions,
  { authenticate, ...guards }: MiddlewareOptions,
  opened: HttpFront[],
): Promise<Middleware> {
  const fronts = [mcpOverHttp(options), restOverHttp(options)];
  opened.push(...fronts);
  const { harness, log } = options;
  // The app decides where it listens, so any host but loopback has to be named.
  const mount = { host: "127.0.0.1", isMounted: true, requiresSignIn: authenticate !== undefined };
  const signedIn = (request: IncomingMessage): Promise<Principal | undefined> => principalOf(request, authenticate);
  const { routes } = await guardedRoutes({ ...guards, ...mount, harness, log, fronts, signedIn });
  // The app's other routes are none of our guards' business.
  return (request, response, next) =>
    OUR_PATHS.test(request.url ?? "") ? routes(request as never, response as never, next) : next();
}

async function principalOf(
  request: IncomingMessage & { auth?: unknown },
  authenticate: MiddlewareOptions["authenticate"],
): Promise<Principal | undefined> {
  if (!authenticate) {
    const { auth } = request;
    if (auth === undefined || auth === null) return undefined;
    return { name: nameIn(auth, 'Set req.auth.extra.sub, or give middleware "authenticate".'), scopes: scopesIn(auth) };
  }
  const who = await authenticate(request);
  if (!who) throw new AgentServeError("unauthorized", "Sign in first.");
  const { name, scopes } = typeof who === "string" ? { name: who, scopes: [] } : who;
  const hint = '"authenticate" must give a name, or { name, scopes }.';
  return { name: nameIn({ sub: name }, hint), scopes: scopesIn({ scopes }) };
}
