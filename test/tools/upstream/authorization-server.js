import { generateKeyPairSync } from "node:crypto";
import { createServer } from "node:http";
import Provider from "oidc-provider";
import { listenInTest } from "../../support/loopback.js";
import { httpUpstream } from "../../support/mock-upstream.js";

const SCOPES = "notes:read notes:write";
const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });

/**
 * An upstream that a real authorization server guards. `documents` holds the client ID metadata documents that
 * it can fetch, by URL. With `clients`, it has no dynamic registration. Refresh tokens are good for one use.
 */
export async function guardedUpstream({ era, documents = {}, clients } = {}) {
  const listener = createServer();
  const issuer = await listenInTest(listener);
  const state = { scope: "notes:read", issued: [], expired: new Set(), registrations: 0, grants: [], headers: [] };

  const upstream = await httpUpstream({
    era,
    async guard({ url, headers }, response) {
      if (url === "/about") {
        const metadata = { resource: upstream.url, authorization_servers: [issuer] };
        return response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(metadata));
      }
      const value = headers.authorization?.replace("Bearer ", "");
      const token = state.expired.has(value)
        ? undefined
        : ((await provider.AccessToken.find(value)) ?? (await provider.ClientCredentials.find(value)));
      const valid = token?.aud === upstream.url;
      if (valid && token.scopes.has(state.scope)) return false;
      const error = valid ? 'error="insufficient_scope", ' : "";
      const challenge = `Bearer ${error}resource_metadata="${upstream.origin}/about", scope="${state.scope}"`;
      return response.writeHead(valid ? 403 : 401, { "www-authenticate": challenge }).end();
    },
  });

  const provider = new Provider(issuer, {
    clients,
    jwks: { keys: [key] },
    cookies: { keys: ["test"] },
    scopes: ["openid", "offline_access", ...SCOPES.split(" ")],
    ttl: { ClientCredentials: 600, AccessToken: 600, Grant: 600, Interaction: 600, RefreshToken: 600, Session: 600 },
    findAccount: (_context, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
    fetch: async (url) => (documents[url] ? Response.json(documents[url]) : new Response(null, { status: 404 })),
    features: {
      devInteractions: { enabled: false },
      registration: { enabled: !clients },
      clientCredentials: { enabled: true },
      clientIdMetadataDocument: { enabled: true, ack: "draft-03" },
      resourceIndicators: { getResourceServerInfo: (_context, audience) => ({ audience, scope: SCOPES }) },
    },
  });
  provider.on("registration_create.success", () => state.registrations++);
  provider.on("grant.success", ({ oidc, body }) => {
    state.grants.push({ type: oidc.params.grant_type, client: oidc.client.clientId });
    state.issued.push(body.access_token);
  });

  async function consent(request, response) {
    const { params } = await provider.interactionDetails(request, response);
    if (request.headers["x-refuse"]) {
      return provider.interactionFinished(request, response, {
        error: "access_denied",
        error_description: "No, thanks.",
      });
    }
    const grant = new provider.Grant({ accountId: "operator", clientId: params.client_id });
    grant.addOIDCScope(params.scope);
    grant.addResourceScope(params.resource, params.scope);
    const result = { login: { accountId: "operator" }, consent: { grantId: await grant.save() } };
    return provider.interactionFinished(request, response, result);
  }

  const serve = provider.callback();
  listener.on("request", (request, response) => {
    state.headers.push(request.headers);
    return (request.url.startsWith("/interaction/") ? consent : serve)(request, response);
  });

  const expireTokens = () => {
    for (const token of state.issued) state.expired.add(token);
  };
  return { ...upstream, issuer, state, expireTokens };
}

/** Does what a browser does with a link: follows redirects and keeps cookies. */
export async function browse(link, headers = {}) {
  const cookies = new Map();
  for (let url = link; ; ) {
    const response = await fetch(url, {
      redirect: "manual",
      headers: { ...headers, cookie: [...cookies.values()].join("; ") },
    });
    for (const cookie of response.headers.getSetCookie()) cookies.set(cookie.split("=")[0], cookie.split(";")[0]);
    if (!response.headers.has("location")) return response;
    url = new URL(response.headers.get("location"), url);
  }
}
