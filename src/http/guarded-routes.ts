import { isIP } from "node:net";
import { json, type RequestHandler, Router } from "express";
import { once } from "../base/once.ts";
import { findPublicUrl, hostOf, isLoopback, listed } from "./addresses.ts";
import { admitsSeveral, decideAccess } from "./auth/access.ts";
import { authenticate, METADATA_PATH, resourceMetadata } from "./auth/authenticate.ts";
import { hostGuard } from "./host-guard.ts";
import type { GuardOptions, HttpServer } from "./http-options.ts";
import { originGuard } from "./origin-guard.ts";
import { type Refusal, refuse, refuseOnError } from "./refusal.ts";

const READS = new Set(["GET", "HEAD"]);

export interface GuardedRoutes extends Pick<HttpServer, "needsToken" | "generatedToken"> {
  /** Middleware for any express app. What no front answers goes on, once it has passed the guards. */
  readonly routes: Router;
}

/** The fronts behind the checks of host, origin and token. Whatever is not in `publicRoutes` needs auth. */
export async function guardedRoutes(options: GuardOptions): Promise<GuardedRoutes> {
  const { harness, log, fronts } = options;
  const publicUrl = findPublicUrl(options.publicUrl, harness.project.env);
  const exposure = exposureOf(options, publicUrl);
  if (exposure) harness.expose(exposure);
  const access = await decideAccess(options, publicUrl);
  const needsToken = access.anonymous === undefined;

  const routes = Router();
  routes.use(
    auditRefusals(harness),
    hostGuard(options, publicUrl),
    originGuard(options, publicUrl, needsToken),
    (request, response, next) => {
      response.locals.baseUrl = publicUrl ?? `${request.protocol}://${hostOf(request)}${request.baseUrl}`;
      response.locals.needsToken = needsToken;
      response.locals.admitsSeveral = () => admitsSeveral(access);
      if (options.oauthClientId) response.locals.signInUrl = `${response.locals.baseUrl}/auth/sign-in`;
      next();
    },
  );
  const documents = Router();
  for (const { publicRoutes } of fronts) if (publicRoutes) documents.use(publicRoutes);
  documents.get(`${METADATA_PATH}{/*resource}`, resourceMetadata(access));
  // Clients probe for discovery documents, and take a 401 for a failed sign-in.
  documents.get("/.well-known/*document", notFound());
  // What is public can only be read, which also keeps calls off this path.
  routes.use((request, response, next) => (READS.has(request.method) ? documents(request, response, next) : next()));
  const pages = once(async () => (await import("./browser/sign-in-pages.ts")).signInPages(access, options));
  routes.use("/auth", async (request, response, next) => (await pages())(request, response, next));
  routes.use(authenticate(access, options), jsonBody(harness.project.config.limits.requestBytes));
  for (const front of fronts) routes.use(front.routes);
  routes.use(refuseOnError(log));
  return { routes, needsToken, generatedToken: access.generatedToken };
}

/** How callers from other machines come, if they can. */
function exposureOf(
  options: GuardOptions & { trustProxy?: unknown },
  publicUrl: string | undefined,
): string | undefined {
  if (options.isMounted) return "the app that has this middleware may listen anywhere";
  if (!isLoopback(options.host)) return `${options.host} is not loopback`;
  if (publicUrl && !isLoopback(new URL(publicUrl).hostname)) return `this one is at ${publicUrl}`;
  if (listed(options.allowedHosts).length > 0) return "--allowed-hosts lets others in";
  return options.trustProxy && options.trustProxy !== "false" ? "--trust-proxy puts it behind a proxy" : undefined;
}

export function notFound(hint?: string): RequestHandler {
  return (request, response) => {
    const detail = `There is no ${request.method} ${request.baseUrl}${request.path}.${hint ? ` ${hint}` : ""}`;
    refuse(response, { code: "not_found", detail });
  };
}

/** Those of the guards. The harness itself tells of what it refuses to a caller who got in. */
function auditRefusals({ admin }: GuardOptions["harness"]): RequestHandler {
  return (request, response, next) => {
    response.once("finish", () => {
      const { statusCode, locals } = response;
      if (locals.principal || (statusCode !== 401 && statusCode !== 403)) return;
      // Behind a trusted proxy, it comes from a header.
      const address = isIP(request.ip ?? "") ? request.ip?.replace(/%.*/, "") : undefined;
      admin.refused({ code: statusCode === 401 ? "unauthorized" : "forbidden", address });
    });
    next();
  };
}

/** Parses a JSON body of at most `limit` bytes into `request.body`. */
function jsonBody(limit: number): RequestHandler {
  const parse = json({ limit, type: ["application/json", "application/*+json"] });
  const tooLarge: Refusal = {
    code: "limit_reached",
    status: 413,
    detail: `The request body is larger than ${limit} bytes (limits.request_bytes).`,
  };
  return (request, response, next) => {
    // The parser would read all of an oversized body before it refused it, whether or not its length is given.
    if (Number(request.headers["content-length"]) > limit) return refuse(response, tooLarge);
    parse(request, response, (error) => {
      if (response.headersSent) return;
      if (error?.type === "entity.too.large") return refuse(response, tooLarge);
      if (error?.type !== "entity.parse.failed") return next(error);
      refuse(response, { code: "usage", detail: `The request body is not valid JSON: ${error.message}` });
    });
    if (request.headers["content-length"] !== undefined || !request.readableFlowing) return;
    let received = 0;
    request.on("data", ({ length }: Buffer) => {
      received += length;
      if (received > limit && !response.headersSent) refuse(response, tooLarge);
    });
  };
}
