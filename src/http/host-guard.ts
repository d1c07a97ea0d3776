import { isIP } from "node:net";
import { hostname } from "node:os";
import type { RequestHandler } from "express";
import { AgentServeError } from "../base/errors.ts";
import { isLoopback, LOOPBACK_NAMES, listed, urlHost } from "./addresses.ts";
import type { GuardOptions } from "./http-options.ts";
import { refuse } from "./refusal.ts";

const HOST = /^([\w.-]+|\[[\da-f:.]+\])(:\d+)?$/;

/** Refuses a name that somebody else points at this server, which is how DNS rebinding begins. */
export function hostGuard(options: GuardOptions, publicUrl: string | undefined): RequestHandler {
  const exposed = !isLoopback(options.host);
  const names = new Set([...LOOPBACK_NAMES, urlHost(options.host).toLowerCase()]);
  if (exposed) names.add(hostname().toLowerCase());
  if (publicUrl) names.add(new URL(publicUrl).hostname);
  const suffixes: string[] = [];
  for (const entry of listed(options.allowedHosts).map(checkEntry)) {
    if (entry.startsWith("*")) suffixes.push(entry.slice(1));
    else names.add(entry);
  }

  function isAllowed(header: string | undefined): boolean {
    const [host, name] = HOST.exec(header?.toLowerCase() ?? "") ?? [];
    if (!host || !name) return false;
    if (names.has(name) || names.has(host)) return true;
    if (suffixes.some((suffix) => name.endsWith(suffix) || host.endsWith(suffix))) return true;
    // An address has no DNS record to rebind.
    return exposed && isIP(name.replace(/^\[|\]$/g, "")) !== 0;
  }

  return (request, response, next) => {
    // A page can set X-Forwarded-Host, so a trusted proxy's name for us does not replace the check of Host.
    const hosts = request.headers["x-forwarded-host"] ? [request.headers.host, request.host] : [request.headers.host];
    const foreign = hosts.findIndex((host) => !isAllowed(host));
    if (foreign === -1) return next();
    const detail = `The host "${hosts[foreign] ?? ""}" is not allowed. Name it with --public-url or --allowed-hosts.`;
    refuse(response, { code: "forbidden", detail });
  };
}

function checkEntry(typed: string): string {
  const entry = urlHost(typed).toLowerCase();
  if (entry === "*" || HOST.test(entry.replace(/^\*\./, ""))) return entry;
  throw new AgentServeError("usage", `"${typed}" is not a host name.`, {
    place: "--allowed-hosts",
    hint: "Give it with no scheme or path, as in agents.example.com or *.example.com.",
  });
}
