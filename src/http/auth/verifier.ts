import type { Request } from "express";
import type { Caller, Principal } from "../../harness/harness.ts";

export interface Identity {
  readonly principal: Principal;
  readonly caller: Caller;
}

/** Who holds the token, or why it is refused. Rejects when whoever vouches for it cannot be asked. An ID token has its own `audience`. */
type Verify = (token: string, request: Request, audience?: string) => Promise<Identity | string>;

/** An authorization server, at which callers sign in. */
export interface Authority {
  readonly issuer: string;
  /** What a client should ask for. */
  scopes(): readonly string[];
  readonly verify: Verify;
}

export const AUTHORITY_TIMEOUT_MS = 10_000;
