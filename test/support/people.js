import { generateKeyPairSync } from "node:crypto";
import { createLocalJWKSet, jwtVerify, SignJWT } from "jose";
import Provider, { errors } from "oidc-provider";
import { listenWith } from "./loopback.js";
import { httpUpstream } from "./mock-upstream.js";

// A company's identity provider, an upstream that people sign in to, and their browsers. Each lasts until `close`.

const { privateKey, publicKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
const keys = createLocalJWKSet({ keys: [publicKey.export({ format: "jwk" })] });

const CLIENT_ID = "agent-serve";
export const SECRET_KEY = { AGENT_SERVE_SECRET_KEY: "0123456789abcdef0123456789abcdef" };
const EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange";
const result = { content: [{ type: "text", text: "found" }] };

/** A real authorization server, at which a `browser` is signed in as its person at once. */
async function authorizationServer({ scope, format, ...settings }) {
  const { server, url, close } = await listenWith();
  const provider = new Provider(url, {
    jwks: { keys: [privateKey.export({ format: "jwk" })] },
    cookies: { keys: ["test"] },
    scopes: ["openid", "offline_access", ...scope.split(" ")],
    ttl: { AccessToken: 600, IdToken: 600, Grant: 600, Interaction: 600, RefreshToken: 600, Session: 600 },
    findAccount: (_context, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
    clientBasedCORS: () => false,
    renderError(context, { error_description }) {
      context.body = error_description;
    },
    features: {
      devInteractions: { enabled: false },
      registration: { enabled: !settings.clients },
      revocation: { enabled: true, allowedPolicy: () => true },
      resourceIndicators: {
        getResourceServerInfo: (_context, audience) => ({ audience, scope, accessTokenFormat: format() }),
      },
    },
    ...settings,
  });
  async function consent(request, response) {
    const { params } = await provider.interactionDetails(request, response);
    const accountId = request.headers["x-person"];
    if (request.headers["x-refuse"] === url) {
      return provider.interactionFinished(request, response, { error: "access_denied", error_description: "<No>" });
    }
    const grant = new provider.Grant({ accountId, clientId: params.client_id });
    grant.addOIDCScope(params.scope);
    grant.addResourceScope(params.resource, params.scope);
    const result = { login: { accountId }, consent: { grantId: await grant.save() } };
    return provider.interactionFinished(request, response, result);
  }
  const listen = () => {
    const serve = provider.callback();
    server.on("request", (request, response) =>
      (request.url.startsWith("/interaction/") ? consent : serve)(request, response),
    );
  };
  return { url, provider, listen, close };
}

/**
 * For `--oauth-issuer`. `flags` has that and `--oauth-client-id`, whose callback may be on any loopback port.
 * `sign({ sub, aud, …})` gives an access token. The client `exchanger`, with the secret `exchanger-secret`, may
 * exchange one for another audience, and `exchanges` has its requests. Set `format` to `opaque` for browsers' tokens.
 */
export async function identityProvider({ scope = "hr:read" } = {}) {
  const issuer = { format: "jwt", exchanges: [] };
  const { url, provider, listen, close } = await authorizationServer({
    scope,
    format: () => issuer.format,
    clients: [
      {
        client_id: CLIENT_ID,
        application_type: "native",
        token_endpoint_auth_method: "none",
        redirect_uris: ["http://127.0.0.1/auth/callback"],
      },
      { client_id: "exchanger", client_secret: "exchanger-secret", grant_types: [EXCHANGE], response_types: [] },
    ],
  });
  const sign = (claims) =>
    new SignJWT({ iss: url, exp: Math.floor(Date.now() / 1000) + 3600, ...claims })
      .setProtectedHeader({ alg: "RS256" })
      .sign(privateKey);
  async function exchange(context) {
    const { subject_token, resource, scope } = context.oidc.params;
    issuer.exchanges.push({ ...context.oidc.params });
    const { sub, refuse } = (await jwtVerify(subject_token, keys)).payload;
    if (refuse) throw new errors.InvalidRequest(`${subject_token} may not be exchanged`);
    const access_token = await sign({ sub, aud: resource, scope, jti: String(issuer.exchanges.length) });
    context.body = { access_token, token_type: "Bearer", expires_in: 600 };
  }
  provider.registerGrantType(EXCHANGE, exchange, ["subject_token", "subject_token_type", "resource", "scope"]);
  listen();
  return Object.assign(issuer, { url, sign, close, flags: ["--oauth-issuer", url, "--oauth-client-id", CLIENT_ID] });
}

/**
 * An upstream with the tool `find`, which says `found`, and an authorization server of its own, whose refresh tokens are good for one use.
 * It also takes the JWTs of `identityProvider` that name it. `callers()` gives who made each tool call, `grants` the
 * type of each token request, and `tokens` all that were issued. `expire()` ends the access tokens, and `scope` is
 * what it asks for. Other options are those of `httpUpstream`.
 */
export async function oauthUpstream(options) {
  const authority = await authorizationServer({ scope: "notes:read notes:write", format: () => "opaque" });
  const { provider } = authority;
  const [owners, expired] = [new Map(), new Set()];
  const state = { scope: "notes:read", grants: [], tokens: [], issuer: authority.url };
  provider.on("grant.success", ({ oidc, body }) => {
    state.grants.push(oidc.params.grant_type);
    state.tokens.push(body.access_token, body.refresh_token);
  });
  authority.listen();

  async function verify(value) {
    if (!value || expired.has(value)) return undefined;
    const token = await provider.AccessToken.find(value);
    if (token) return { sub: token.accountId, aud: token.aud, scope: token.scope };
    return (await jwtVerify(value, keys).catch(() => undefined))?.payload;
  }
  const bearerOf = (headers) => headers.authorization?.replace("Bearer ", "");
  const upstream = await httpUpstream({
    tools: [{ name: "find", inputSchema: { type: "object" }, annotations: { readOnlyHint: true }, result }],
    ...options,
    keep: true,
    async guard({ url, headers }, response) {
      if (url === "/about") {
        const metadata = { resource: upstream.url, authorization_servers: [authority.url] };
        return response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(metadata));
      }
      const token = await verify(bearerOf(headers));
      const isValid = token?.aud === upstream.url;
      if (isValid) owners.set(bearerOf(headers), token.sub);
      if (isValid && token.scope?.split(" ").includes(state.scope)) return false;
      const error = isValid ? 'error="insufficient_scope", ' : "";
      const challenge = `Bearer ${error}resource_metadata="${upstream.origin}/about", scope="${state.scope}"`;
      return response.writeHead(isValid ? 403 : 401, { "www-authenticate": challenge }).end();
    },
  });
  return Object.assign(state, upstream, {
    callers: () => upstream.events("tools/call").map(({ headers }) => owners.get(bearerOf(headers))),
    expire() {
      for (const token of owners.keys()) expired.add(token);
    },
    knows: async (token) => (await provider.RefreshToken.find(token)) !== undefined,
    forget: async (token) => (await provider.RefreshToken.find(token))?.destroy(),
    close: () => Promise.all([upstream.close(), authority.close()]),
  });
}

/**
 * The browser of `person`. `open(url, form?)` keeps cookies and follows redirects, but not one that `stopAt` matches.
 * It gives `{ status, text, url, headers }`. `refuse` is the issuer at which the person says no, and `route` may send a
 * request elsewhere, as a load balancer does.
 */
export function browser(person, { refuse = "", route = (url) => url } = {}) {
  const jars = new Map();
  return async function open(start, form, stopAt) {
    let body = form && new URLSearchParams(form);
    for (let url = new URL(start); ; body = undefined) {
      const jar = jars.get(url.origin) ?? new Map();
      const headers = { cookie: [...jar.values()].join("; "), "x-person": person, "x-refuse": refuse };
      const response = await fetch(route(url.href), {
        method: body ? "POST" : "GET",
        body,
        headers,
        redirect: "manual",
      });
      for (const cookie of response.headers.getSetCookie()) jar.set(cookie.split("=")[0], cookie.split(";")[0]);
      jars.set(url.origin, jar);
      const [text, location] = [await response.text(), response.headers.get("location")];
      if (location) url = new URL(location, url);
      if (!location || stopAt?.test(url.href))
        return { status: response.status, text, url: url.href, headers: response.headers };
    }
  };
}
