import type { IncomingMessage } from "node:http";
import { AgentServeError, choiceHint } from "../base/errors.ts";
import type { FrontOptions } from "../fronts/front.ts";
import { mcpOverHttp } from "../fronts/mcp/http.ts";
import { restOverHttp } from "../fronts/rest/rest.ts";
import type { Principal } from "../harness/harness.ts";
import { findPublicUrl } from "../http/addresses.ts";
import { guardedRoutes } from "../http/guarded-routes.ts";
import type { HttpFront } from "../http/http-options.ts";
import type { Middleware, MiddlewareOptions } from "./api.ts";
import { claimsIn, nameIn, scopesIn } from "./auth-info.ts";

/** The app has its own routes under `/api`, so this may never grow: any other is taken only when `routes` names it. */
const ALWAYS_TAKEN = /^\/((mcp|ask|api|api\/events|openapi\.json)\/?(\?|$)|api\/(agents|runs)([/?]|$))/i;

/** The fronts that it makes are added to `opened`, to be closed with the harness. */
export async function mountFronts(
  options: FrontOptions,
  { authenticate, routes: asked = [], ...guards }: MiddlewareOptions,
  opened: HttpFront[],
): Promise<{ middleware: Middleware; pagesUrl: string | undefined }> {
  const groups = await checkGroups(asked);
  const takesPath = (path: string): boolean => ALWAYS_TAKEN.test(path) || groups.includes(groupOf(path));
  const lacksPages = !groups.includes("connections");
  const fronts = [mcpOverHttp(options), restOverHttp({ ...options, takesPath })];
  opened.push(...fronts);
  const { harness, log } = options;
  // The app decides where it listens, so any host but loopback has to be named.
  const mount = { host: "127.0.0.1", isMounted: true, lacksPages, requiresSignIn: authenticate !== undefined };
  const signedIn = (request: IncomingMessage): Promise<Principal | undefined> => principalOf(request, authenticate);
  const { routes } = await guardedRoutes({ ...guards, ...mount, harness, log, fronts, signedIn });
  // The app's other routes are none of our guards' business.
  const middleware: Middleware = (request, response, next) =>
    takesPath(request.url ?? "") ? routes(request as never, response as never, next) : next();
  return { middleware, pagesUrl: lacksPages ? undefined : findPublicUrl(guards.publicUrl, harness.project.env) };
}

function groupOf(path: string): string {
  if (/^\/auth\/(dis)?connect\//i.test(path)) return "connections";
  return /^\/api\/([^/?]+)/i.exec(path)?.[1]?.toLowerCase() ?? "";
}

async function checkGroups(asked: readonly string[] | "all"): Promise<readonly string[]> {
  if (asked.length === 0) return [];
  const { OPERATIONS } = await import("../fronts/rest/api-router.ts");
  const known = [...new Set(OPERATIONS.map(({ path }) => groupOf(path)).filter(Boolean))];
  if (asked === "all") return known;
  const names = [asked].flat();
  const unknown = names.find((name) => !known.includes(name));
  if (unknown === undefined) return names;
  throw new AgentServeError("usage", `"routes" names "${unknown}", but there is no /api/${unknown}.`, {
    place: "middleware",
    hint: choiceHint(String(unknown), known),
  });
}

async function principalOf(
  request: IncomingMessage & { auth?: unknown },
  authenticate: MiddlewareOptions["authenticate"],
): Promise<Principal | undefined> {
  if (!authenticate) {
    const { auth } = request;
    if (auth === undefined || auth === null) return undefined;
    const name = nameIn(auth, 'Set req.auth.extra.sub, or give middleware "authenticate".');
    return { name, scopes: scopesIn(auth), claims: claimsIn(auth) };
  }
  const who = await authenticate(request);
  if (!who) throw new AgentServeError("unauthorized", "Sign in first.");
  const { name, scopes, claims }: Principal = typeof who === "string" ? { name: who } : who;
  const hint = '"authenticate" must give a name, or { name, scopes, claims }.';
  return { name: nameIn({ sub: name }, hint), scopes: scopesIn({ scopes }), claims: claimsIn({ extra: claims }) };
}
