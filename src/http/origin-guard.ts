import type { Request, RequestHandler } from "express";
import { AgentServeError } from "../base/errors.ts";
import { hostOf, LOOPBACK_NAMES, listed } from "./addresses.ts";
import type { GuardOptions } from "./http-options.ts";
import { refuse } from "./refusal.ts";

const EXPOSED_HEADERS =
  "Mcp-Session-Id, Mcp-Protocol-Version, WWW-Authenticate, Retry-After, Location, Idempotent-Replayed";

/** Lets in the server's own pages and, with CORS, those of `--allowed-origins`. Programs send no origin. */
export function originGuard(options: GuardOptions, publicUrl: string | undefined, needsToken: boolean): RequestHandler {
  const allowed = new Set(listed(options.allowedOrigins).map(checkEntry));
  if (allowed.has("*") && !needsToken && !options.allowAnonymous) {
    throw new AgentServeError("usage", 'With "*" and no authentication, any web page could run your agents.', {
      place: "--allowed-origins",
      hint: "Name the origins, add --token, or accept it with --allow-anonymous.",
    });
  }
  const publicOrigin = publicUrl && new URL(publicUrl).origin;

  return (request, response, next) => {
    const { origin } = request.headers;
    if (allowed.size > 0) response.vary("Origin");
    if (origin === undefined) {
      if (!isEmbeddedElsewhere(request)) return next();
      return refuse(response, { code: "forbidden", detail: "A page of another origin may not load this." });
    }
    if (allowed.has(origin) || allowed.has("*")) {
      response.set({ "Access-Control-Allow-Origin": origin, "Access-Control-Expose-Headers": EXPOSED_HEADERS });
      if (request.method !== "OPTIONS" || !request.headers["access-control-request-method"]) return next();
      response.set({
        "Access-Control-Allow-Methods": "GET, POST, DELETE",
        "Access-Control-Allow-Headers": request.headers["access-control-request-headers"] ?? "",
        "Access-Control-Max-Age": "600",
      });
      return void response.status(204).end();
    }
    if (origin === publicOrigin || isOwn(origin, request)) return next();
    const detail = `The origin "${origin}" is not allowed. Name it with --allowed-origins.`;
    refuse(response, { code: "forbidden", detail });
  };
}

/** The scheme is not compared, because a proxy may have ended TLS. */
function isOwn(origin: string, request: Request): boolean {
  const host = /^https?:\/\/(.+)$/.exec(origin)?.[1];
  if (host === undefined) return false;
  return (
    host === hostOf(request)?.toLowerCase() ||
    LOOPBACK_NAMES.some((name) => host === `${name}:${request.socket.localPort}`)
  );
}

/** Images, scripts and frames are fetched with no `Origin`. A link that a person follows is welcome. */
function isEmbeddedElsewhere({ headers }: Request): boolean {
  const site = headers["sec-fetch-site"];
  return (site === "cross-site" || site === "same-site") && headers["sec-fetch-dest"] !== "document";
}

function checkEntry(typed: string): string {
  if (typed === "*") return typed;
  const url = URL.canParse(typed) ? new URL(typed) : undefined;
  // Not `url.origin`, which is "null" for the schemes of browser extensions and editors.
  if (url?.host && !url.host.includes("*") && url.pathname.length <= 1) return `${url.protocol}//${url.host}`;
  throw new AgentServeError("usage", `"${typed}" is not an origin.`, {
    place: "--allowed-origins",
    hint: "Give a scheme and a host with no path, as in https://app.example.com or http://localhost:5173.",
  });
}
