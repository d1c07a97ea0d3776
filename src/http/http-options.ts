import type { Request, Router } from "express";
import type { Log } from "../base/log.ts";
import type { Caller, Harness, Principal } from "../harness/harness.ts";

/** A front on HTTP. Host and origin checks, auth and the JSON parser come before `routes`. */
export interface HttpFront {
  readonly routes: Router;
  /** Discovery documents and static files, which need no auth. */
  readonly publicRoutes?: Router;
  close(): Promise<void>;
}

/** Who may reach the fronts, and from where. */
export interface GuardOptions {
  readonly harness: Harness;
  readonly log: Log;
  readonly fronts: readonly HttpFront[];
  /** The address that is listened on. */
  readonly host: string;
  /** Set for middleware, whose app may listen anywhere. */
  readonly isMounted?: boolean | undefined;
  /** Whom that app has signed in, or nobody. It throws to refuse. Tokens win over it. */
  readonly signedIn?: ((request: Request) => Promise<Principal | undefined>) | undefined;
  /** The app has said that it signs everybody in. */
  readonly requiresSignIn?: boolean | undefined;
  /** Each `name:secret`, as typed. Scopes may follow, after spaces. */
  readonly tokens?: readonly string[] | undefined;
  readonly tokenFile?: string | undefined;
  /** Without `tokenFile`, this one is read if it is there. */
  readonly usualTokenFile?: string | undefined;
  /** The claims of a JWT that list its groups or roles. */
  readonly oauthGroupsClaim?: readonly string[] | undefined;
  readonly oauthIssuer?: string | undefined;
  readonly oauthAudience?: string | undefined;
  /** The client as which browsers sign in at the issuer. */
  readonly oauthClientId?: string | undefined;
  /** Set for middleware that leaves the paths of our sign-in pages to its app. */
  readonly lacksPages?: boolean | undefined;
  readonly allowAnonymous?: boolean | undefined;
  readonly publicUrl?: string | undefined;
  readonly allowedHosts?: readonly string[] | undefined;
  readonly allowedOrigins?: readonly string[] | undefined;
}

export interface HttpOptions extends GuardOptions {
  readonly port: number;
  /** Added to a 404, for a client that was given the address without its path. */
  readonly directions?: string | undefined;
  /** `true`, a number of hops, or a list of addresses and subnets. */
  readonly trustProxy?: string | undefined;
  /** The text of `/metrics`. */
  readonly metrics?: (() => Promise<string>) | undefined;
}

export interface HttpServer {
  /** With the port that was bound, and no trailing slash. */
  readonly url: string;
  readonly needsToken: boolean;
  /** Made for a bind off loopback with no auth. To be printed once. */
  readonly generatedToken: string | undefined;
  /** Stops listening, closes the fronts, and lets answers that are on their way leave. Drain the harness first. */
  close(): Promise<void>;
}

/** What routes find in `response.locals`. Public routes have no principal or caller. */
export interface RequestLocals {
  principal: Principal;
  caller: Caller;
  /** `--public-url`, or the origin that the request came to. No trailing slash. */
  baseUrl: string;
  needsToken: boolean;
  /** Whether more than one principal can get in. */
  admitsSeveral(): boolean;
  /** Where a browser signs in, with `--oauth-client-id`. */
  signInUrl?: string;
}
