import { join } from "node:path";
import type { FrontOptions } from "../../fronts/front.ts";
import { findPublicUrl, isLoopback } from "../../http/addresses.ts";
import { HOME_TOKENS } from "../../http/auth/token-lines.ts";
import type { HttpServer } from "../../http/http-options.ts";
import { serveHttp } from "../../http/serve-http.ts";
import { createMetrics } from "../../telemetry/metrics.ts";
import type { Flags } from "../flags.ts";
import { warnOfShell } from "../shell-warning.ts";
import { shellWord } from "../wording.ts";
import type { ServerEndpoint } from "./endpoint.ts";
import { announce } from "./endpoint.ts";
import type { PortTransport } from "./transports.ts";

// Kubernetes and ECS send SIGKILL 30 s after SIGTERM.
const DRAIN_SECONDS = 25;

export function portEndpoint(transports: readonly PortTransport[], flags: Flags): ServerEndpoint {
  const metrics = createMetrics();
  return {
    observer: metrics.observe,
    drainSeconds: DRAIN_SECONDS,
    open: (options) => listen(transports, options, flags, () => metrics.report(options.harness.stats())),
  };
}

async function listen(
  transports: readonly PortTransport[],
  options: FrontOptions,
  flags: Flags,
  metrics: () => Promise<string>,
): Promise<HttpServer> {
  const { harness, log, name } = options;
  const { host = "127.0.0.1", port = 8000 } = flags;
  const publicUrl = findPublicUrl(flags.publicUrl, harness.project.env);
  const onPort: FrontOptions = {
    ...options,
    isLocal: isLoopback(host) && !publicUrl && !flags.allowedHosts?.length && !flags.trustProxy,
    clientSetups: async (target) => (await import("../install/http-setups.ts")).httpSetups(target),
  };
  const fronts = (await Promise.all(transports.map((transport) => transport.fronts(onPort, flags)))).flat();
  const server = await serveHttp({
    harness,
    log,
    fronts,
    host,
    port,
    metrics,
    directions: transports.map(({ protocol, path }) => `${protocol} is at ${path}.`).join(" "),
    tokens: flags.tokens,
    tokenFile: flags.tokenFile,
    usualTokenFile: harness.project.home && join(harness.project.home, HOME_TOKENS),
    oauthGroupsClaim: flags.oauthGroupsClaim,
    oauthIssuer: flags.oauthIssuer,
    oauthAudience: flags.oauthAudience,
    oauthClientId: flags.oauthClientId,
    allowAnonymous: flags.allowAnonymous,
    publicUrl: flags.publicUrl,
    allowedHosts: flags.allowedHosts,
    allowedOrigins: flags.allowedOrigins,
    trustProxy: flags.trustProxy,
  });

  warnOfShell(harness.project, log, { remote: !isLoopback(host) || publicUrl !== undefined });
  if (options.reload && !flags.admins && (server.needsToken || !isLoopback(host) || publicUrl !== undefined)) {
    log.warn("With --reload and no --admins, every caller can reload the cards.");
  }
  // Not through the log, whose records hold no secret.
  if (server.generatedToken) process.stderr.write(`Token: ${server.generatedToken}\n`);

  const base = publicUrl ?? server.url.replace(/\/\/(0\.0\.0\.0|\[::\])/, "//localhost");
  const advice: string[] = [];
  const mcp = transports.find(({ protocol }) => protocol === "MCP");
  if (mcp) {
    const header = server.needsToken && !flags.oauthIssuer ? ' --header "Authorization: Bearer <token>"' : "";
    const words = `${shellWord(name)} ${shellWord(base + mcp.path)}${header}`;
    if (flags.console !== false) advice.push(`Console: ${base}/`);
    advice.push(`Add it to Claude Code: claude mcp add --transport http ${words}`);
  }
  const addresses = transports.map(({ path, protocol }) => `${server.url}${path} (${protocol})`);
  await announce(options, `Listening on ${addresses.join(" and ")}`, advice, mcp !== undefined);
  return server;
}
