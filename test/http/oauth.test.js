import { SignJWT, UnsecuredJWT } from "jose";
import { expect, onTestFinished, test } from "vitest";
import { call } from "../support/http-calls.js";
import { mockIssuer } from "../support/issuer.js";
import { startServer } from "./start-server.js";

const now = () => Math.floor(Date.now() / 1000);

async function start(options, prepare) {
  const issuer = await mockIssuer("/realms/team");
  onTestFinished(issuer.close);
  prepare?.(issuer);
  const server = await startServer({ oauthIssuer: issuer.url, ...options });
  const send = (token, headers) => call(`${server.url}/echo`, { token, headers });
  const sendClaims = async (claims, headers) =>
    send(await issuer.sign({ aud: `${server.url}/mcp`, ...claims }), headers);
  return { ...server, issuer, send, sendClaims };
}

test("a 401 leads to the metadata, which names the issuer and the cards' scopes", async () => {
  const { url, issuer } = await start();
  const { headers } = await call(`${url}/mcp`, { body: {} });
  const [, place] = /resource_metadata="(.+?)"/.exec(headers["www-authenticate"]);
  expect(place).toBe(`${url}/.well-known/oauth-protected-resource/mcp`);
  expect((await call(place)).json).toEqual({
    resource: `${url}/mcp`,
    authorization_servers: [issuer.url],
    bearer_methods_supported: ["header"],
    scopes_supported: ["read"],
  });
  expect((await call(`${url}/.well-known/oauth-protected-resource`)).json.resource).toBe(url);
  expect((await call(`${url}/.well-known/oauth-authorization-server`)).status).toBe(404);
});

test("a subject is never a token's name or anonymous, and has only the scopes of its token", async () => {
  const { sendClaims, send } = await start({ tokens: ["carol:secret"] });
  const principalOf = async (claims) => ({ ...(await sendClaims(claims)).json.principal, claims: undefined });
  expect((await send("secret")).json.principal.name).toBe("carol");
  expect(await principalOf({ sub: "carol" })).toEqual({ name: "oauth:carol", scopes: [] });
  expect(await principalOf({ sub: "anonymous", scope: "a b *" })).toEqual({
    name: "oauth:anonymous",
    scopes: ["a", "b", "*"],
  });
  expect((await principalOf({ scp: ["c"], nbf: now() + 5 })).scopes).toEqual(["c"]);
});

test("a token is refused for its issuer, audience, times, subject or signature", async () => {
  const { url, issuer, send, sendClaims } = await start();
  const claims = { iss: issuer.url, aud: `${url}/mcp`, sub: "carol", exp: now() + 60 };
  const stranger = await mockIssuer();
  onTestFinished(stranger.close);
  const answers = await Promise.all([
    sendClaims({ iss: stranger.url }),
    sendClaims({ aud: "https://other.test/mcp" }),
    sendClaims({ aud: undefined }),
    sendClaims({ aud: "http://localhost:1/mcp" }, { host: "localhost:1" }),
    sendClaims({ exp: now() - 1 }),
    sendClaims({ exp: undefined }),
    sendClaims({ nbf: now() + 600 }),
    sendClaims({ sub: undefined }),
    send(await stranger.sign(claims)),
    send(new UnsecuredJWT(claims).encode()),
    send(await new SignJWT(claims).setProtectedHeader({ alg: "HS256" }).sign(new Uint8Array(32))),
    send("not.a.token"),
  ]);
  expect(answers.map(({ status }) => status)).toEqual(answers.map(() => 401));
  for (const { headers } of answers) expect(headers["www-authenticate"]).toContain('error="invalid_token"');
});

test.each([
  [{ publicUrl: "https://agents.test" }, "https://agents.test/mcp"],
  [{ oauthAudience: "api://agents" }, "api://agents"],
])("with %j the audience is %s, and no longer the local address", async (options, aud) => {
  const { sendClaims } = await start(options);
  expect([(await sendClaims({ aud })).status, (await sendClaims({})).status]).toEqual([200, 401]);
});

test("after the issuer rotates its keys, the new one counts and the old one does not", async () => {
  const { url, issuer, send, sendClaims } = await start();
  const old = await issuer.sign({ aud: url });
  expect((await send(old)).status).toBe(200);
  await issuer.rotate();
  await expect.poll(async () => (await sendClaims({})).status, { timeout: 20_000, interval: 200 }).toBe(200);
  expect((await send(old)).status).toBe(401);
});

test("while the issuer is away callers are told to retry, and then get in without a restart", async () => {
  const { issuer, sendClaims } = await start({}, (issuer) => Object.assign(issuer, { away: true }));
  expect(await sendClaims({})).toMatchObject({ status: 503, headers: { "retry-after": "5" } });
  issuer.away = false;
  expect((await sendClaims({})).status).toBe(200);
});

test("a token that is no JWT is refused as such, even while the issuer is away", async () => {
  const { send } = await start({}, (issuer) => Object.assign(issuer, { away: true }));
  expect(await send("opaque")).toMatchObject({ status: 401, json: { detail: expect.stringContaining("signed JWT") } });
});

test("metadata that names another issuer lets nobody in, and the log says why", async () => {
  const { sendClaims, logged } = await start({}, (issuer) => Object.assign(issuer, { name: "https://other.test" }));
  expect((await sendClaims({ iss: "https://other.test" })).status).toBe(503);
  expect(logged.at(-1)).toContain("names another issuer");
});

test("off loopback, the start needs to know the audience", async () => {
  await expect(start({ host: "0.0.0.0" })).rejects.toThrow("Add --public-url or --oauth-audience.");
});
