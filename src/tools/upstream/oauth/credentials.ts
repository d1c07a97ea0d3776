import { extractWWWAuthenticateParams, type FetchLike, refreshAuthorization } from "@modelcontextprotocol/client";
import { digest } from "../../../base/digest.ts";
import { createFetch } from "../../../net/fetch.ts";
import { HttpClient } from "../../../net/http-client.ts";
import type { RemoteServer } from "../../../project/config/config.ts";
import type { UpstreamContext } from "../../sources.ts";
import type { UpstreamSetup } from "../setup.ts";
import type { CredentialKey } from "./credential-store.ts";
import { type Grant, withSecret } from "./grant-file.ts";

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

/** The credentials of one principal. */
export interface CallerCredentials extends Credentials {
  /** Gets from the call what they need, such as a sign-in, and does `work`. */
  asCaller<T>(context: UpstreamContext, work: () => Promise<T>): Promise<T>;
}

/** Named after the URL and the client too, so that a token never goes to another server that takes over the name. */
export function credentialKey(principal: string, { name, url, auth }: RemoteServer): CredentialKey {
  return { principal, name: `${name} ${digest([url, auth.client?.id, auth.perUser]).slice(0, 16)}` };
}

/** The grant with new tokens, or nothing if it has no way to get any. */
export async function refreshGrant<Held extends Grant>(
  setup: UpstreamSetup<RemoteServer>,
  grant: Held,
): Promise<Held | undefined> {
  const { tokens, client, discovery, resource } = grant;
  if (!tokens?.refresh_token || !client || !discovery) return undefined;
  const fresh = await refreshAuthorization(discovery.authorizationServerUrl, {
    metadata: discovery.authorizationServerMetadata,
    clientInformation: withSecret(client, setup.server),
    refreshToken: tokens.refresh_token,
    resource,
    fetchFn: oauthFetch(setup),
  });
  return { ...grant, tokens: { scope: tokens.scope, ...fresh, issuer: tokens.issuer } };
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
