import { expect, test } from "vitest";
import { call } from "../support/http-calls.js";
import { startServer } from "./start-server.js";

const LONG = "0123456789abcdef";
const principalOf = async (url, token) => (await call(`${url}/echo`, { token })).json.principal;

test("tokens come from flags, the environment and a file, each with its scopes", async () => {
  const { url } = await startServer({
    tokens: ["ann:a:b#c", "ann:older"],
    env: { AGENT_SERVE_TOKENS: "bob:b1 hr:read write, cy:c1 *,\n" },
    files: { "tokens.txt": "\uFEFFdee:d1\r\n\r\n# the team\r  eve:e1\tread  # until May\r\n" },
    tokenFile: "tokens.txt",
  });
  expect(await Promise.all(["a:b#c", "older", "b1", "c1", "d1", "e1"].map((token) => principalOf(url, token)))).toEqual(
    [
      { name: "ann", scopes: [] },
      { name: "ann", scopes: [] },
      { name: "bob", scopes: ["hr:read", "write"] },
      { name: "cy" },
      { name: "dee", scopes: [] },
      { name: "eve", scopes: ["read"] },
    ],
  );
});

test("only the whole secret, as a bearer token, gets in, and it is lent to nobody", async () => {
  const { url } = await startServer({ tokens: ["ann:secret"] });
  const send = (authorization) => call(`${url}/echo?access_token=secret`, { headers: { authorization } });
  expect((await send("bearer  secret")).json.caller).toEqual({ baseUrl: url });
  for (const header of ["Bearer secre", "Bearer secrets", "Bearer ann:secret", "Bearer ", "Basic secret", "secret"]) {
    const { status, headers } = await send(header);
    expect([header, status, headers["www-authenticate"]]).toEqual([header, 401, expect.stringMatching(/^Bearer /)]);
  }
});

test.each([
  [{ tokens: ["hunter2"] }, /--token: .*name:secret/],
  [{ tokens: ["ann:"] }, /--token: /],
  [{ tokens: [":hunter2"] }, /--token: /],
  [{ tokens: ["Anonymous:hunter2"] }, /kept for callers with no token/],
  [{ tokens: ["ann:hunter2", "bob:hunter2"] }, /"ann" and "bob" have the same secret/],
  [{ env: { AGENT_SERVE_TOKENS: "ann:a,hunter2" } }, /AGENT_SERVE_TOKENS, entry 2/],
  [{ files: { t: "ann:a\nhunter2" }, tokenFile: "t" }, /t:2: /],
  [{ files: { t: "ann:hunter2 read, write" }, tokenFile: "t" }, /t:1: .*with spaces/],
  [{ files: { t: Buffer.from("\uFEFFann:hunter2", "utf16le") }, tokenFile: "t" }, /not UTF-8/],
  [{ files: { t: "# nobody\n" }, tokenFile: "t" }, /holds no token/],
  [{ tokenFile: "missing" }, /--token-file: .*missing/],
  [{ tokens: ["ann:hunter2"], allowAnonymous: true }, /--allow-anonymous: /],
  [{ oauthAudience: "x" }, /needs --oauth-issuer/],
  [{ oauthIssuer: "" }, /--oauth-issuer: /],
  [{ env: { FAST_AGENT_SERVE_OAUTH: "hugginface" } }, /FAST_AGENT_SERVE_OAUTH: .*Did you mean "huggingface"/],
])("%j stops the start, and no secret is repeated", async (options, message) => {
  const error = await startServer(options).catch((error) => error);
  expect(error.message).toMatch(message);
  expect(error.message).not.toContain("hunter2");
});

test("a bind off loopback warns and makes a token, which is not logged", async () => {
  const { url, generatedToken, needsToken, logged } = await startServer({ host: "0.0.0.0" });
  expect([needsToken, generatedToken.length]).toEqual([true, 48]);
  expect((await call(`${url}/echo`)).status).toBe(401);
  expect(await principalOf(url, generatedToken)).toEqual({ name: "owner" });
  expect(logged).toEqual([expect.stringContaining("not loopback")]);
  expect(logged[0]).not.toContain(generatedToken);
});

test("a caller who sends the whole of name:secret is told what to send", async () => {
  const { url } = await startServer({ tokens: [`ann:${LONG}`] });
  const { status, json } = await call(`${url}/echo`, { token: `ann:${LONG}` });
  expect([status, json.detail]).toEqual([
    401,
    "The token is not valid. Send the secret alone, with no name before it.",
  ]);
});

test("--allow-anonymous opens a bind off loopback, but grants no scope", async () => {
  const { url, generatedToken, logged } = await startServer({ host: "0.0.0.0", allowAnonymous: true });
  expect(generatedToken).toBeUndefined();
  expect(await principalOf(url)).toEqual({ name: "anonymous", scopes: [] });
  expect(logged).toEqual([expect.stringContaining("no authentication")]);
});

test.each([
  [{}, undefined],
  [{ publicUrl: "https://agents.example.com" }, []],
  [{ allowedHosts: ["agents.example.com"], allowAnonymous: true }, []],
])("on loopback with %j and no token, a caller's scopes are %j", async (options, scopes) => {
  expect(await principalOf((await startServer(options)).url)).toEqual({ name: "anonymous", scopes });
});

test.each([
  ["shared", [`ann:${LONG}`, `bob:${LONG}2`], [expect.stringContaining("each other's history")]],
  ["shared", [`ann:${LONG}`, `ann:${LONG}2`], []],
  ["connection", [`ann:${LONG}`, `bob:${LONG}2`], []],
  ["request", ["ann:abc"], [expect.stringContaining("short enough to guess")]],
])("in %s scope, the tokens %j get the warnings that they deserve", async (scope, tokens, warnings) => {
  expect((await startServer({ scope, tokens })).logged).toEqual(warnings);
});
