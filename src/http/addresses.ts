import { isIPv6 } from "node:net";
import type { Request } from "express";
import { AgentServeError } from "../base/errors.ts";
import type { Env } from "../project/config/config.ts";

export const LOOPBACK_NAMES = ["localhost", "127.0.0.1", "[::1]"];

export function isLoopback(host: string): boolean {
  return /^(localhost|127(\.\d{1,3}){3}|::1|\[::1\])$/i.test(host);
}

/** The address as a URL spells it. */
export function urlHost(host: string): string {
  return isIPv6(host) ? `[${host}]` : host;
}

/** The host that the caller asked for, with its port, which `request.host` lacks in an app on express 4. */
export function hostOf(request: Request): string | undefined {
  return request.headers["x-forwarded-host"] ? request.host : request.headers.host;
}

/** An `http` or `https` URL that the setting at `place` gave. */
export function parseWebUrl(text: string, place: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url && /^https?:$/.test(url.protocol) && !(url.username || url.password || url.search || url.hash)) return url;
  throw new AgentServeError("usage", "This must be an http or https URL with no password, query or fragment.", {
    place,
    hint: "For example: https://agents.example.com",
  });
}

/** Where callers reach the server, if any setting says. No trailing slash. */
export function findPublicUrl(flag: string | undefined, env: Env): string | undefined {
  const settings = {
    "--public-url": flag,
    FAST_AGENT_PUBLIC_URL: env.FAST_AGENT_PUBLIC_URL,
    FAST_AGENT_OAUTH_RESOURCE_URL: env.FAST_AGENT_OAUTH_RESOURCE_URL,
    SPACE_HOST: env.SPACE_HOST && `https://${env.SPACE_HOST.split(",")[0]}`,
  };
  for (const [place, text] of Object.entries(settings)) {
    if (!text) continue;
    const { origin, pathname } = parseWebUrl(text, place);
    return origin + pathname.replace(/(\/mcp)?\/*$/, "");
  }
  return undefined;
}

/** The items of a flag that may be repeated, or hold a list with commas. */
export function listed(values: readonly string[] = []): string[] {
  return values.flatMap((value) => value.split(/[\s,]+/)).filter(Boolean);
}
