import type { Request } from "express";
import { createRemoteJWKSet, customFetch, errors, type JWTPayload, type JWTVerifyGetKey, jwtVerify } from "jose";
import { AgentServeError, messageOf } from "../../base/errors.ts";
import { once } from "../../base/once.ts";
import { createFetch } from "../../net/fetch.ts";
import { HttpClient } from "../../net/http-client.ts";
import { issuerMetadata } from "../../net/issuer-metadata.ts";
import { isLoopback, LOOPBACK_NAMES, listed, parseWebUrl } from "../addresses.ts";
import type { GuardOptions } from "../http-options.ts";
import { AUTHORITY_TIMEOUT_MS, type Authority } from "./verifier.ts";

interface Issuer {
  readonly name: string;
  readonly keys: JWTVerifyGetKey;
}

/** A token signed by an unknown key makes us fetch the keys again, at most this often. */
const KEY_COOLDOWN_MS = 1000;
const CLOCK_SKEW_SECONDS = 30;
const JWT_SHAPE = /^[^.]+\.[^.]+\.[^.]*$/;
const EXPIRED = "The token has expired.";

/** Checks JWT access tokens against the keys that the issuer publishes. */
export function oauthAuthority(issuer: string, options: GuardOptions, publicUrl: string | undefined): Authority {
  const url = parseWebUrl(issuer, "--oauth-issuer");
  if (url.protocol !== "https:" && !isLoopback(url.hostname)) {
    throw new AgentServeError("usage", "An issuer off loopback must use https.", { place: "--oauth-issuer" });
  }
  const audienceOf = audienceRule(options, publicUrl);
  const send = createFetch(new HttpClient(options.harness.project.env));
  const findIssuer = once(() => discover(url, send));
  findIssuer().catch((error: unknown) => options.log.warn(`--oauth-issuer: ${messageOf(error)}`));

  return {
    issuer,
    scopes: () => [...new Set(options.harness.project.cards.flatMap((card) => card.requiredScopes))],
    async verify(token, request, audience) {
      // Before the issuer is asked: a mistyped secret is wrong even while the issuer is away.
      if (!JWT_SHAPE.test(token)) return "The token is not valid: it is neither a known secret nor a signed JWT.";
      const { name, keys } = await findIssuer();
      try {
        const { payload } = await jwtVerify(token, keys, {
          issuer: name,
          audience: audience ?? audienceOf(request),
          requiredClaims: ["exp"],
          clockTolerance: CLOCK_SKEW_SECONDS,
        });
        // The tolerance is for a token that seems not yet valid. A client can always replace an expired one.
        if (Number(payload.exp) * 1000 <= Date.now()) return EXPIRED;
        if (typeof payload.sub !== "string" || !payload.sub) return "The token names no subject.";
        const groups = options.oauthGroupsClaim?.flatMap((claim) => groupsIn(payload, claim));
        // A client can ask for any scope, so with the flag only the claim can put it in a group.
        const granted = scopesOf(payload).filter((scope) => !groups || !scope.startsWith("group:"));
        const scopes = [...granted, ...(groups ?? []).flatMap((group) => [group, `group:${group}`])];
        const principal = { name: `oauth:${payload.sub}`, scopes, groups, claims: payload };
        return { principal, caller: { subjectToken: token } };
      } catch (error) {
        return faultOf(error);
      }
    },
  };
}

/** Never taken from the Host header, with which a caller could pass off a token meant for another server. */
function audienceRule(options: GuardOptions, publicUrl: string | undefined): (request: Request) => string[] {
  const { oauthAudience } = options;
  const spellings = (base: string): string[] => [`${base}/mcp`, base, `${base}/`];
  if (oauthAudience) return () => [oauthAudience];
  if (publicUrl) return () => spellings(publicUrl);
  if (isLoopback(options.host) && listed(options.allowedHosts).length === 0) {
    return ({ socket }) => LOOPBACK_NAMES.flatMap((name) => spellings(`http://${name}:${socket.localPort}`));
  }
  throw new AgentServeError("usage", "The audience that tokens must name is not known.", {
    place: "--oauth-issuer",
    hint: "Add --public-url or --oauth-audience.",
  });
}

async function discover(issuer: URL, send: typeof fetch): Promise<Issuer> {
  const metadata = await issuerMetadata(issuer, "jwks_uri", send);
  const timing = { cooldownDuration: KEY_COOLDOWN_MS, timeoutDuration: AUTHORITY_TIMEOUT_MS };
  const keys = createRemoteJWKSet(new URL(metadata.jwks_uri), { ...timing, [customFetch]: send });
  return { name: metadata.issuer, keys };
}

/** RFC 9068 has `scope`; Entra and Okta have `scp`. */
function scopesOf({ scope, scp }: JWTPayload): string[] {
  return [scope, scp].flat().flatMap((value) => (typeof value === "string" ? value.split(" ").filter(Boolean) : []));
}

/** Auth0 names its claims by URL, dots and all. Keycloak nests them, as in `realm_access.roles`. */
function groupsIn(payload: JWTPayload, claim: string): string[] {
  const value = payload[claim] ?? claim.split(".").reduce<unknown>((parent, key) => Object(parent)[key], payload);
  return [value].flat().filter((group): group is string => typeof group === "string" && group !== "");
}

const KEY_FETCH_FAULTS = new Set([errors.JOSEError.code, errors.JWKSTimeout.code, errors.JWKSInvalid.code]);

/** Throws again what is no fault of the token. */
function faultOf(error: unknown): string {
  if (!(error instanceof errors.JOSEError) || KEY_FETCH_FAULTS.has(error.code)) throw error;
  if (error instanceof errors.JWTExpired) return EXPIRED;
  if (error instanceof errors.JWTClaimValidationFailed)
    return `The token's ${error.claim} claim does not fit this server.`;
  return "The token is not valid.";
}
