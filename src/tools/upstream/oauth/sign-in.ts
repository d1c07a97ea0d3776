import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import {
  AuthorizationServerMismatchError,
  auth,
  computeScopeUnion,
  type OAuthClientProvider,
  validateAuthorizationResponseIssuer,
} from "@modelcontextprotocol/client";
import { untilAborted, within } from "../../../base/abort.ts";
import type { RemoteServer } from "../../../project/config/config.ts";
import { describeFailure } from "../failures.ts";
import { type UpstreamSetup, upstreamError } from "../setup.ts";
import { type Challenge, oauthFetch } from "./credentials.ts";
import { type Grant, withSecret } from "./grant-file.ts";

const PATIENCE_MS = 600_000;

/** A sign-in whose person is at the authorization server. Plain JSON. */
export interface PendingSignIn {
  readonly serverUrl: string;
  readonly redirectUrl: string;
  readonly state: string;
  readonly scope: string | undefined;
  readonly grant: Grant;
  verifier: string;
  /** Where the person is to go. */
  link: string;
}

interface SignInOptions {
  readonly challenge: Challenge;
  readonly before: Grant;
}

/** The first half of the authorization code flow with PKCE. */
export async function beginSignIn(
  setup: UpstreamSetup<RemoteServer>,
  { challenge, before, redirectUrl }: SignInOptions & { readonly redirectUrl: string },
): Promise<PendingSignIn> {
  const { client } = setup.server.auth;
  // The secret goes to no other issuer than that of the first sign-in, whatever the server says later.
  const registered = client && { client_id: client.id, issuer: client.issuer ?? before.client?.issuer };
  const grant: Grant = { wantedScope: before.wantedScope, client: registered };
  const scope = computeScopeUnion(setup.server.auth.scope ?? challenge.scope, before.wantedScope);
  const pending = {
    serverUrl: challenge.serverUrl,
    redirectUrl,
    state: randomUUID(),
    scope,
    grant,
    verifier: "",
    link: "",
  };
  await auth(providerFor(setup, pending), { ...challenge, scope, fetchFn: oauthFetch(setup) }).catch(failure(setup));
  return pending;
}

/** `answer` is the query with which the person was sent back. Its `state` has been checked. */
export function finishSignIn(
  setup: UpstreamSetup<RemoteServer>,
  pending: PendingSignIn,
  answer: URLSearchParams,
): Promise<Grant> {
  const { serverUrl, scope, grant } = pending;
  const redeem = async (): Promise<Grant> => {
    const iss = answer.get("iss") ?? undefined;
    const authorizationCode = answer.get("code");
    if (!authorizationCode) {
      const expectedIssuer = grant.discovery?.authorizationServerMetadata?.issuer;
      validateAuthorizationResponseIssuer({ iss, expectedIssuer, issParameterSupported: false });
      throw new Error(answer.get("error_description") ?? answer.get("error") ?? "The answer had no code.");
    }
    await auth(providerFor(setup, pending), { serverUrl, scope, authorizationCode, iss, fetchFn: oauthFetch(setup) });
    return { ...grant, tokens: grant.tokens && { scope, ...grant.tokens } };
  };
  return redeem().catch(failure(setup));
}

/** The operator's sign-in, whose answer comes back to a port on this machine. `show` tells them where to go. */
export async function signIn(
  setup: UpstreamSetup<RemoteServer>,
  options: SignInOptions & { readonly show: (link: URL) => void; readonly signal?: AbortSignal },
): Promise<Grant> {
  const { show, signal = new AbortController().signal } = options;
  let pending: PendingSignIn | undefined;
  const callback = await listenForCallback(setup, () => pending?.state);
  try {
    pending = await beginSignIn(setup, { ...options, redirectUrl: callback.url });
    show(new URL(pending.link));
    const answer = await within(PATIENCE_MS, signal, (limit) => untilAborted(callback.answer, limit)).catch(
      failure(setup),
    );
    return await finishSignIn(setup, pending, answer);
  } finally {
    callback.close();
  }
}

function failure(setup: UpstreamSetup): (error: unknown) => never {
  return (error) => {
    throw upstreamError(setup, `The sign-in failed: ${describeFailure(error)}`, hintFor(error));
  };
}

function hintFor(error: unknown): string | undefined {
  if (error instanceof AuthorizationServerMismatchError)
    return "If the new issuer is right, set the server's auth.issuer.";
  const needsClient = /registration/i.test(describeFailure(error));
  return needsClient
    ? "Register a client by hand, and set the server's auth.client_id and auth.client_secret."
    : undefined;
}

/** Collects what the SDK learns into `pending`. Unless the config names a client, each sign-in registers anew, as a server may forget its clients. */
function providerFor({ server, log }: UpstreamSetup<RemoteServer>, pending: PendingSignIn): OAuthClientProvider {
  const { grant, redirectUrl, state } = pending;
  const keep = (part: Grant): void => void Object.assign(grant, part);
  return {
    redirectUrl,
    clientMetadataUrl: server.auth.clientMetadataUrl,
    clientMetadata: {
      client_name: "agent-serve",
      redirect_uris: [redirectUrl],
      grant_types: ["authorization_code", "refresh_token"],
      response_types: ["code"],
      token_endpoint_auth_method: "none",
    },
    sdkLogger: { warn: (text) => log.debug(String(text)) },
    state: () => state,
    clientInformation(context) {
      const { client } = grant;
      if (!server.auth.client || !client) return client;
      client.issuer ??= context?.issuer;
      return withSecret(client, server);
    },
    // Without this, the SDK refuses another issuer instead of registering there.
    ...(!server.auth.client && { saveClientInformation: (client) => keep({ client }) }),
    tokens: () => undefined,
    saveTokens: (tokens) => keep({ tokens }),
    discoveryState: () => grant.discovery,
    saveDiscoveryState: (discovery) => keep({ discovery }),
    saveResourceUrl: (resource) => keep({ resource }),
    codeVerifier: () => pending.verifier,
    saveCodeVerifier(value) {
      pending.verifier = value;
    },
    redirectToAuthorization(link) {
      if (!/^https?:$/.test(link.protocol)) throw new Error("The authorization endpoint is not a web address.");
      pending.link = link.href;
    },
  };
}

interface Callback {
  readonly url: string;
  readonly answer: Promise<URLSearchParams>;
  close(): void;
}

async function listenForCallback(
  setup: UpstreamSetup<RemoteServer>,
  state: () => string | undefined,
): Promise<Callback> {
  const { redirectPort, redirectPath } = setup.server.auth;
  const listener = createServer();
  const answer = new Promise<URLSearchParams>((resolve) => {
    listener.on("request", (request, response) => {
      const url = URL.parse(request.url ?? "", "http://127.0.0.1");
      const ours = url?.pathname === redirectPath && url.searchParams.get("state") === state();
      response.writeHead(ours ? 200 : 400, { "content-type": "text/plain; charset=utf-8", connection: "close" });
      if (!ours) return void response.end("This is not the sign-in that agent-serve is waiting for.");
      response.end("agent-serve has the answer. You can close this page.", () => resolve(url.searchParams));
    });
  });
  try {
    await once(listener.listen(redirectPort, "127.0.0.1"), "listening");
  } catch (error) {
    const reason = `The sign-in cannot listen on port ${redirectPort}: ${describeFailure(error)}`;
    throw upstreamError(setup, reason, "Set the server's auth.redirect_port.");
  }
  const url = `http://127.0.0.1:${(listener.address() as AddressInfo).port}${redirectPath}`;
  return { url, answer, close: () => listener.close().closeAllConnections() };
}
