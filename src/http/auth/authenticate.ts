import type { Request, RequestHandler, Response } from "express";
import { messageOf } from "../../base/errors.ts";
import type { GuardOptions } from "../http-options.ts";
import { refuse } from "../refusal.ts";
import type { Access } from "./access.ts";
import { findHolder } from "./static-tokens.ts";
import type { Authority, Identity } from "./verifier.ts";

export const METADATA_PATH = "/.well-known/oauth-protected-resource";

/** Puts `principal` and `caller` into `response.locals`, or answers 401. */
export function authenticate(access: Access, { log, lacksPages }: GuardOptions): RequestHandler {
  function admit(verdict: Identity | string, response: Response, next: () => void): void {
    if (typeof verdict === "string") {
      challenge(access, response, verdict);
    } else {
      const caller = lacksPages ? verdict.caller : { ...verdict.caller, baseUrl: response.locals.baseUrl };
      Object.assign(response.locals, { principal: verdict.principal, caller });
      next();
    }
  }

  return (request, response, next) => {
    const { anonymous, signedIn } = access;
    if (anonymous && signedIn) {
      return signedIn(request).then((principal = anonymous) => admit({ principal, caller: {} }, response, next));
    }
    if (anonymous) return admit({ principal: anonymous, caller: {} }, response, next);
    const token = bearerToken(request, access);
    if (token === undefined) return challenge(access, response);
    const principal = findHolder(access.tokens, token);
    if (principal) access.guard?.(response, token, principal);
    if (principal) return admit({ principal, caller: {} }, response, next);
    const authority = authorityFor(token, access);
    if (!authority) {
      const hint = token.includes(":") ? " Send the secret alone, with no name before it." : "";
      return challenge(access, response, `The token is not valid.${hint}`);
    }
    authority.verify(token, request).then(
      (verdict) => admit(verdict, response, next),
      (error: unknown) => {
        log.error(`A token could not be checked with ${authority.issuer}: ${messageOf(error)}`);
        // Not 401, which would make the client drop a token that may be good.
        refuse(response, { code: "unavailable", detail: "The authorization server is away.", retryAfterSeconds: 5 });
      },
    );
  };
}

/** Who holds a token that a person has typed into a page, or why it is refused. */
export async function identify(access: Access, token: string, request: Request): Promise<Identity | string> {
  const principal = findHolder(access.tokens, token);
  if (principal) return { principal, caller: {} };
  const authority = /^[!-~]+$/.test(token) ? authorityFor(token, access) : undefined;
  return authority?.verify(token, request) ?? "The token is not valid.";
}

/** RFC 9728: tells a client where to sign in. */
export function resourceMetadata(access: Access): RequestHandler {
  const authorities = authoritiesOf(access);
  return (request, response, next) => {
    if (authorities.length === 0) return next();
    const scopes = authorities.flatMap((authority) => authority.scopes());
    response.json({
      resource: `${response.locals.baseUrl}${request.path.endsWith("/mcp") ? "/mcp" : ""}`,
      authorization_servers: authorities.map(({ issuer }) => issuer),
      bearer_methods_supported: ["header"],
      scopes_supported: scopes.length > 0 ? scopes : undefined,
    });
  };
}

function authoritiesOf({ oauth, huggingFace }: Access): Authority[] {
  return [oauth, huggingFace].filter((authority) => authority !== undefined);
}

function bearerToken(request: Request, access: Access): string | undefined {
  const header = request.headers.authorization ?? (access.huggingFace && request.get("x-hf-authorization"));
  return /^bearer +([!-~]+)$/i.exec(header ?? "")?.[1];
}

/** Where there are other kinds of token, the Hub is shown only its own. */
function authorityFor(token: string, { hadTokens, oauth, huggingFace }: Access): Authority | undefined {
  return huggingFace && (token.startsWith("hf_") || (!oauth && !hadTokens)) ? huggingFace : oauth;
}

function challenge(access: Access, response: Response, fault?: string): void {
  const parameters = ['realm="agent-serve"'];
  if (fault) parameters.push('error="invalid_token"', `error_description="${fault}"`);
  if (access.oauth || access.huggingFace) {
    const resource = response.req.path.startsWith("/mcp") ? "/mcp" : "";
    parameters.push(`resource_metadata="${response.locals.baseUrl}${METADATA_PATH}${resource}"`);
  }
  response.set("WWW-Authenticate", `Bearer ${parameters.join(", ")}`);
  const detail = fault ?? "Send a token, as Authorization: Bearer <secret>.";
  refuse(response, { code: "unauthorized", detail, members: { sign_in_url: response.locals.signInUrl } });
}
