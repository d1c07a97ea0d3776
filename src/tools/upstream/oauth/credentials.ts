import { extractWWWAuthenticateParams, type FetchLike } from "@modelcontextprotocol/client";
import { createFetch } from "../../../net/fetch.ts";
import { HttpClient } from "../../../net/http-client.ts";
import type { UpstreamSetup } from "../setup.ts";

/** What a server said when it refused a request. */
export interface Challenge {
  readonly serverUrl: string;
  readonly resourceMetadataUrl?: URL | undefined;
  readonly scope?: string | undefined;
}

export interface Credentials {
  /** A `fetch` that carries the access token, and deals with its refusal. */
  authorize(send: FetchLike): FetchLike;
  close(): Promise<void>;
}

export function challengeOf(url: string | URL, response: Response): Challenge | undefined {
  if (response.status !== 401 && response.status !== 403) return undefined;
  const { resourceMetadataUrl, scope, error } = extractWWWAuthenticateParams(response);
  if (response.status === 403 && error !== "insufficient_scope") return undefined;
  return { serverUrl: String(url), resourceMetadataUrl, scope };
}

export function withToken(init: RequestInit | undefined, token: string | undefined): RequestInit {
  const headers = new Headers(init?.headers);
  if (token) headers.set("authorization", `Bearer ${token}`);
  return { ...init, headers };
}

const OAUTH_TIMEOUT_MS = 30_000;

/** For the authorization server, which must not be sent the headers that are meant for the upstream. */
export function oauthFetch({ project }: UpstreamSetup): FetchLike {
  const send = createFetch(new HttpClient(project.env));
  return (url, init) => send(url, { ...init, signal: AbortSignal.timeout(OAUTH_TIMEOUT_MS) });
}
