import { once } from "node:events";
import { createServer, IncomingMessage, type Server, ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import express, { type Express, Router } from "express";
import { AgentServeError, hasCode, messageOf, systemCodeOf } from "../base/errors.ts";
import { hasLostChunk } from "../base/load-chunk.ts";
import { urlHost } from "./addresses.ts";
import { guardedRoutes, notFound } from "./guarded-routes.ts";
import type { HttpFront, HttpOptions, HttpServer } from "./http-options.ts";
import { refuse } from "./refusal.ts";

/** Longer than load balancers keep an idle connection, so that they never use one that we are closing. */
const KEEP_ALIVE_MS = 620_000;
const BACKLOG = 4096;
const CLOSE_GRACE_MS = 2000;
const CLOSE_SWEEP_MS = 20;

export async function serveHttp(options: HttpOptions): Promise<HttpServer> {
  const { harness, host, metrics } = options;
  const fronts = metrics ? [...options.fronts, metricsFront(metrics)] : options.fronts;
  const app = express().disable("x-powered-by").disable("etag");
  if (options.trustProxy !== undefined) trustProxy(app, options.trustProxy);
  const { routes, needsToken, generatedToken } = await guardedRoutes({ ...options, fronts });

  // Before the guards, because a load balancer's probe names any host.
  app.get(["/healthz", "/readyz"], async (_request, response, next) => {
    if (!(await hasLostChunk())) return next();
    refuse(response, { code: "unavailable", detail: "A part of the server failed to load. Restart it." });
  });
  app.get("/healthz", (_request, response) => response.json({ status: "ok" }));
  app.get("/readyz", (_request, response) =>
    harness.ready().then(
      () => response.json({ status: "ok" }),
      // Anybody may ask, so the cause is told without the store's address.
      (error: unknown) =>
        hasCode(error, "shutting_down")
          ? refuse(response, { code: "shutting_down", detail: "The server is shutting down." })
          : refuse(response, { code: "store_failed", detail: "The store's database cannot be reached." }),
    ),
  );
  app.use(routes, notFound(options.directions));

  const server = serverFor(app);
  const port = await listen(server, options);
  let closed: Promise<void> | undefined;
  return {
    url: `http://${urlHost(host)}:${port}`,
    needsToken,
    generatedToken,
    close: () => (closed ??= close(server, fronts)),
  };
}

function metricsFront(metrics: () => Promise<string>): HttpFront {
  const routes = Router().get("/metrics", async (_request, response) => {
    const text = await metrics();
    response.setHeader("Content-Type", "text/plain; version=0.0.4; charset=utf-8").end(text);
  });
  return { routes, close: async () => {} };
}

function trustProxy(app: Express, setting: string): void {
  const flags: Readonly<Record<string, boolean>> = { true: true, false: false };
  try {
    app.set("trust proxy", /^\d+$/.test(setting) ? Number(setting) : (flags[setting] ?? setting));
  } catch (cause) {
    throw new AgentServeError("usage", `"${setting}" does not say which proxies to trust.`, {
      place: "--trust-proxy",
      hint: "Give a number of hops, loopback, or addresses and subnets such as 10.0.0.0/8.",
      cause,
    });
  }
}

/** Node's own time-outs bound only the reading of a request, so an answer may take as long as its run. */
function serverFor(app: Express): Server {
  // Express swaps the prototype of each request and response, which is slow unless they are born with it.
  class AppRequest extends IncomingMessage {}
  class AppResponse extends ServerResponse<AppRequest> {}
  app.request = Object.setPrototypeOf(AppRequest.prototype, app.request);
  app.response = Object.setPrototypeOf(AppResponse.prototype, app.response);
  const classes = { IncomingMessage: AppRequest, ServerResponse: AppResponse as typeof ServerResponse };
  return createServer(
    { ...classes, keepAliveTimeout: KEEP_ALIVE_MS, keepAlive: true, keepAliveInitialDelay: 60_000 },
    app,
  );
}

async function listen(server: Server, { host, port }: HttpOptions): Promise<number> {
  try {
    await once(server.listen({ host, port, backlog: BACKLOG }), "listening");
    return (server.address() as AddressInfo).port;
  } catch (cause) {
    const reasons: Readonly<Record<string, string>> = {
      EADDRINUSE: `Port ${port} on ${host} is already in use. Stop what holds it, or choose another with --port.`,
      EACCES: `This user may not listen on port ${port}. Choose another with --port.`,
      EADDRNOTAVAIL: `${host} is not an address of this machine. Choose another with --host.`,
    };
    const reason = reasons[systemCodeOf(cause)];
    throw new AgentServeError("start_failed", reason ?? `Cannot listen on ${host}:${port}: ${messageOf(cause)}`, {
      cause,
    });
  }
}

async function close(server: Server, fronts: readonly HttpFront[]): Promise<void> {
  const closed = once(server.close(), "close");
  const sweep = setInterval(() => server.closeIdleConnections(), CLOSE_SWEEP_MS);
  const deadline = setTimeout(() => server.closeAllConnections(), CLOSE_GRACE_MS);
  await Promise.allSettled([closed, ...fronts.map((front) => front.close())]);
  clearInterval(sweep);
  clearTimeout(deadline);
}
