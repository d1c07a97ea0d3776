import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { login } from "../../../src/tools/upstream/login.ts";
import { httpUpstream } from "../../support/mock-upstream.js";
import { browse, guardedUpstream } from "./authorization-server.js";
import { rig } from "./rig.js";

const linkIn = (line) => line.match(/open (http\S+)/)?.[1];

/** Runs `login` with a person who does `visit` with the link, and gives the link. */
async function signIn({ project }, visit = browse) {
  let link;
  let visiting;
  const info = (line) => {
    link ??= linkIn(line);
    visiting ??= visit(link);
  };
  await login({ project, server: "up", log: { debug() {}, info, warn() {}, error() {} } }).finally(() => visiting);
  return new URL(link);
}

function tokenFile({ project }) {
  const folder = join(project.home, "oauth");
  return join(
    folder,
    readdirSync(folder).find((name) => name.endsWith(".json")),
  );
}

test.each(["legacy", "modern", "sse"])(
  "a running server works with a %s upstream as soon as login is done",
  async (era) => {
    const mock = await guardedUpstream({ era });
    const up = rig({ ...mock.config, headers: { "x-team": "for-the-upstream" } });
    await expect(up.list()).rejects.toThrow("It needs a sign-in (HTTP 401). Run `agent-serve login up`");
    expect(existsSync(up.project.home)).toBe(false);

    const link = await signIn(up);
    expect(Object.fromEntries(link.searchParams)).toMatchObject({
      code_challenge_method: "S256",
      resource: mock.url,
      scope: "notes:read offline_access",
    });
    expect(await up.text("echo", { text: "hi" })).toBe("hi");
    if (process.platform !== "win32") expect(statSync(tokenFile(up)).mode & 0o777).toBe(0o600);
    expect(JSON.stringify(mock.state.headers)).not.toContain("for-the-upstream");
    expect(JSON.stringify(up.logged)).not.toContain(mock.state.issued[0]);
  },
);

test("an expired token is refreshed once for all calls, and another process picks up the new one", async () => {
  const mock = await guardedUpstream();
  const up = rig(mock.config);
  await signIn(up);
  const other = rig(mock.config, { workspace: up.project.workspace });
  await Promise.all([up.call("increment"), other.call("increment")]);
  const refreshes = () => mock.state.grants.filter(({ type }) => type === "refresh_token").length;

  mock.expireTokens();
  expect((await Promise.all([1, 2, 3].map(() => up.text("increment")))).sort()).toEqual(["2", "3", "4"]);
  expect(await other.text("increment")).toBe("2");
  expect(refreshes()).toBe(1);

  mock.expireTokens();
  await up.call("echo");
  mock.expireTokens();
  expect(await other.text("increment")).toBe("3");
  expect(refreshes()).toBe(3);
});

test("two processes that meet an expired token together do not spend one refresh token twice", async () => {
  const mock = await guardedUpstream();
  const up = rig(mock.config);
  await signIn(up);
  const both = [up, rig(mock.config, { workspace: up.project.workspace })];
  await Promise.all(both.map((each) => each.call("increment")));
  mock.expireTokens();
  expect(await Promise.all(both.map((each) => each.text("increment")))).toEqual(["2", "2"]);
  expect(mock.state.grants.map(({ type }) => type)).toEqual(["authorization_code", "refresh_token"]);
});

test("a refresh token that is refused, or a damaged file, asks for a new login", async () => {
  const mock = await guardedUpstream();
  const up = rig(mock.config);
  await signIn(up);
  mock.expireTokens();
  const stored = readFileSync(tokenFile(up), "utf8");
  for (const text of [stored.replace('"refresh_token":"', "$&x"), stored.slice(0, 40)]) {
    writeFileSync(tokenFile(up), text);
    await expect(up.list()).rejects.toThrow("agent-serve login up");
  }
});

test("a scope that the server demands later is requested by the next login", async () => {
  const mock = await guardedUpstream();
  const up = rig({ ...mock.config, auth: { scope: "notes:read" } });
  await signIn(up);
  await up.call("echo");
  mock.state.scope = "notes:write";
  await expect(up.call("echo")).rejects.toThrow(
    'The sign-in lacks the scope "notes:write". Run `agent-serve login up`',
  );
  expect((await signIn(up)).searchParams.get("scope")).toBe("notes:read notes:write offline_access");
  expect(await up.text("echo", { text: "hi" })).toBe("hi");
});

test("a client ID metadata document takes the place of registration", async () => {
  const clientMetadataUrl = "https://client.example.com/agent-serve.json";
  const document = {
    client_id: clientMetadataUrl,
    client_name: "agent-serve",
    application_type: "native",
    redirect_uris: ["http://127.0.0.1/callback"],
    grant_types: ["authorization_code", "refresh_token"],
    token_endpoint_auth_method: "none",
  };
  const mock = await guardedUpstream({ documents: { [clientMetadataUrl]: document } });
  await signIn(rig({ ...mock.config, auth: { clientMetadataUrl } }));
  expect(mock.state).toMatchObject({ registrations: 0, grants: [{ client: clientMetadataUrl }] });
});

test("an answer with another state is ignored, and a refusal is reported and stores nothing", async () => {
  const up = rig((await guardedUpstream()).config);
  const visit = async (link) => {
    const stray = await fetch(`${new URL(link).searchParams.get("redirect_uri")}?code=a&state=b`);
    await browse(link, { "x-refuse": "1" });
    expect(stray.status).toBe(400);
  };
  await expect(signIn(up, visit)).rejects.toThrow('upstream "up": The sign-in failed: No, thanks.');
  expect(existsSync(up.project.home)).toBe(false);
});

test("with no home, the link goes to the operator's log and not to the caller", async () => {
  const up = rig((await guardedUpstream()).config, { home: undefined });
  await expect(signIn(up)).rejects.toThrow("nowhere to keep the tokens");
  await expect(up.list()).rejects.toThrow(/^(?!.*http:).*link in agent-serve's log/);
  await expect.poll(() => up.logged.warn.some(linkIn), { timeout: 20_000 }).toBe(true);
  await browse(linkIn(up.logged.warn.find(linkIn)));
  await expect.poll(() => up.text("echo", { text: "hi" }), { timeout: 20_000 }).toBe("hi");
});

test("login says when there is nothing to sign in to", async () => {
  const { config } = await httpUpstream();
  await expect(login({ ...rig(config), server: "upp" })).rejects.toThrow('Did you mean "up"?');
  await expect(signIn(rig({ command: "node" }))).rejects.toThrow("Only a server with a URL");
  await expect(signIn(rig({ ...config, headers: { Authorization: "Bearer a" } }))).rejects.toThrow(
    "does not use OAuth",
  );
  await expect(signIn(rig(config))).rejects.toThrow("It asks for no sign-in");
});

test("a refused token of the operator's own is reported as such", async () => {
  const mock = await guardedUpstream();
  const up = rig({ ...mock.config, headers: { Authorization: "Bearer wrong" } });
  await expect(up.list()).rejects.toThrow("HTTP 401");
  expect(mock.state.headers).toEqual([]);
});

const SECRET = "registered-secret";
const withClient = (mock, client) =>
  rig({ ...mock.config, auth: { client: { id: "ours", secret: SECRET, ...client } } });

test("a client registered by hand signs in and refreshes, and its secret is not stored", async () => {
  const client = { client_id: "ours", client_secret: SECRET, application_type: "native" };
  const flow = { redirect_uris: ["http://127.0.0.1/callback"], grant_types: ["authorization_code", "refresh_token"] };
  const mock = await guardedUpstream({ clients: [{ ...client, ...flow }] });
  await expect(signIn(rig(mock.config))).rejects.toThrow("set the server's auth.client_id");
  await expect(signIn(withClient(mock, { issuer: "https://other.test" }))).rejects.toThrow("auth.issuer");
  const up = withClient(mock);
  await signIn(up);
  mock.expireTokens();
  expect(await up.text("echo", { text: "hi" })).toBe("hi");
  expect(mock.state.grants).toEqual(["authorization_code", "refresh_token"].map((type) => ({ type, client: "ours" })));
  expect(readFileSync(tokenFile(up), "utf8")).not.toContain(SECRET);
});

test("client credentials need no person, and calls that meet an expired token or a new scope share one renewal", async () => {
  const flow = { redirect_uris: [], response_types: [], grant_types: ["client_credentials"] };
  const mock = await guardedUpstream({ clients: [{ client_id: "ours", client_secret: SECRET, ...flow }] });
  const grant = "client_credentials";
  await expect(withClient(mock, { grant, issuer: "https://other.test" }).list()).rejects.toThrow("No token was issued");
  expect(mock.state.headers.filter(({ authorization }) => authorization)).toEqual([]);
  await expect(withClient(mock, { grant, secret: "wrong" }).list()).rejects.toThrow(
    /authentication failed.*client_secret/,
  );

  const up = withClient(mock, { grant, issuer: mock.issuer });
  const echoes = () => Promise.all(["a", "b", "c"].map((text) => up.text("echo", { text })));
  await echoes();
  mock.expireTokens();
  await echoes();
  mock.state.scope = "notes:write";
  expect(await echoes()).toEqual(["a", "b", "c"]);
  expect(mock.state.grants).toHaveLength(3);
  expect(existsSync(up.project.home)).toBe(false);
});
