import type { ServerCallContext, User } from "@a2a-js/sdk/server";
import type { Request, Response } from "express";
import type { Principal } from "../../harness/harness.ts";
import type { RequestLocals } from "../../http/http-options.ts";
import type { FrontOptions } from "../front.ts";

export interface A2aOptions extends FrontOptions {
  /** Fires when the server closes. */
  readonly closing: AbortSignal;
}

/** One request, over either binding. */
export interface A2aRequest extends A2aOptions {
  readonly response: Response<unknown, RequestLocals>;
  readonly principal: Principal;
  /** Fires when nobody is left to answer, or the server closes. */
  readonly signal: AbortSignal;
}

interface A2aUser extends User {
  readonly response: A2aRequest["response"];
}

/** The user is all that the SDK carries from a request to its handler. */
export function userOf(request: Request): A2aUser {
  const response = request.res as A2aRequest["response"];
  return { response, userName: response.locals.principal.name, isAuthenticated: response.locals.needsToken };
}

export function requestOf(options: A2aOptions, context: ServerCallContext): A2aRequest {
  const { response } = context.user as A2aUser;
  const gone = new AbortController();
  const leave = (): void => {
    options.closing.removeEventListener("abort", leave);
    gone.abort();
  };
  options.closing.addEventListener("abort", leave);
  response.once("close", leave);
  if (response.destroyed || options.closing.aborted) leave();
  return { ...options, response, principal: response.locals.principal, signal: gone.signal };
}
