import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { stringify } from "yaml";
import { scriptedModel } from "../../../src/testing/scripted-model.ts";
import { call } from "../../support/http-calls.js";
import { connectHttp, textOf } from "../../support/mcp-clients.js";
import { httpUpstream } from "../../support/mock-upstream.js";
import { browser, identityProvider, oauthUpstream, SECRET_KEY } from "../../support/people.js";
import { serveHttp } from "../../support/serve.js";
import { card, newFolder, removeFolder, writeFiles } from "../../support/workspace.js";

const AUDIENCE = "https://agents.test/mcp";
let issuer, notes, wiki, tagged, model, folder, one, two;

/** The message is how many calls to make of the agent's only tool. */
function reply({ messages, tools }) {
  const { role, content } = messages.at(-1);
  if (role === "tool") return `It said: ${content}`;
  return {
    toolCalls: Array.from({ length: Number(content) }, (_, n) => ({ name: tools[0].function.name, arguments: { n } })),
  };
}

beforeAll(async () => {
  const tools = [{ name: "find", inputSchema: { type: "object" } }];
  [issuer, notes, wiki, tagged, model] = await Promise.all([
    identityProvider(),
    oauthUpstream(),
    oauthUpstream({ era: "modern" }),
    httpUpstream({ tools, keep: true }),
    scriptedModel(reply),
  ]);
  const exchange = { grant: "token_exchange", client_id: "exchanger", client_secret: "exchanger-secret" };
  const servers = {
    notes: { url: notes.url, auth: { per_user: true } },
    wiki: { url: wiki.url, auth: { ...exchange, scope: "notes:read" } },
    tagged: { url: tagged.url, shared: true, headers: { "X-Who": "{{caller.name}} of {{caller.claims.org.team}}" } },
  };
  folder = newFolder();
  writeFiles(folder, {
    "agent-serve.yaml": stringify({ mcp: { servers } }),
    ...Object.fromEntries(Object.keys(servers).map((name) => [`agents/${name}.md`, card({ servers: [name] })])),
  });
  const flags = [
    ...issuer.flags,
    "--oauth-audience",
    AUDIENCE,
    "--token",
    "tess:tess-secret",
    "--token",
    "tom:tom-secret",
  ];
  const args = [
    "--agent-cards",
    "agents",
    "--model",
    model.model,
    "--instance-scope",
    "connection",
    "--store",
    "sqlite:data/store.db",
  ];
  const start = () => serveHttp([...args, ...flags], { cwd: folder, env: { ...model.env, ...SECRET_KEY }, keep: true });
  [one, two] = await Promise.all([start(), start()]);
});

afterAll(async () => {
  await Promise.all([one, two].map((server) => server?.stop()));
  await Promise.all([issuer, notes, wiki, tagged, model].map((each) => each?.close()));
  removeFolder(folder);
});

async function person(sub, claims) {
  const token = sub.endsWith("-secret") ? sub : await issuer.sign({ sub, aud: AUDIENCE, ...claims });
  const send = async (path, options, at = one) => (await call(at.url + path, { token, ...options })).json;
  const ask = (agent, prompt = "1", at = one) => send("/ask", { body: { agent, prompt } }, at);
  const resultOf = async (id) => (await send(`/api/runs/${id}`)).result;
  const end = ({ id }) => vi.waitUntil(() => resultOf(id), { timeout: 30_000 });
  async function connect() {
    const run = await ask("notes");
    const page = await browser(sub)(run.questions[0].url);
    expect(page.text).toContain("Connected to notes");
    return end(run);
  }
  return { token, send, ask, end, connect, open: browser(sub) };
}

test("each person signs in once by a link, the waiting run goes on, and the upstream sees each as themselves", async () => {
  const [ann, bob] = [await person("ann"), await person("bob")];
  const asked = model.requests.length;
  const run = await ann.ask("notes");
  const [{ kind, url }] = run.questions;
  expect([run.state, kind, model.requests.length]).toEqual(["waiting", "url", asked]);
  expect(url).not.toContain("ann");

  // Her browser meets the other replica, each time.
  await browser("ann", { route: (link) => link.replace(one.url, two.url) })(url.replace(one.url, two.url));
  expect((await ann.end(run)).answer).toContain("It said: found");
  await bob.connect();
  for (const [who, at] of [
    [ann, two],
    [bob, two],
    [ann, one],
  ])
    expect((await who.ask("notes", "1", at)).answer).toContain("found");
  expect(notes.callers().slice(-5)).toEqual(["ann", "bob", "ann", "bob", "ann"]);

  const stored = readdirSync(join(folder, "data"), { withFileTypes: true }).filter((entry) => entry.isFile());
  const written = [
    ...stored.map(({ name }) => readFileSync(join(folder, "data", name), "latin1")),
    one.stderr(),
    two.stderr(),
  ];
  for (const secret of [...notes.tokens, ann.token])
    expect(written.join() + JSON.stringify(model.requests)).not.toContain(secret);
  expect(JSON.stringify(notes.events())).not.toContain(ann.token);
});

test("a link connects nobody but the person whom it was made for, in the browser that proved it", async () => {
  const [cy, di] = [await person("cy"), await person("di")];
  const [{ url }] = (await cy.ask("notes")).questions;
  expect(await di.open(url)).toMatchObject({ status: 403, text: expect.stringContaining("made for somebody else") });

  const atUpstream = await cy.open(url, undefined, new RegExp(`^${notes.issuer}`));
  expect(new URL(atUpstream.url).searchParams.get("code_challenge_method")).toBe("S256");
  expect(await di.open(atUpstream.url)).toMatchObject({ status: 403, text: expect.stringContaining("did not begin") });
  for (const who of [cy, di])
    expect((await who.send("/api/connections")).connections).toMatchObject([{ connected: false }]);
});

test("with a static token, the page asks for it", async () => {
  const tess = await person("tess-secret");
  const run = await tess.ask("notes");
  const [{ url }] = run.questions;
  const open = browser("tess at notes");
  expect((await open(url)).text).toContain('name="token"');
  expect((await open(url, { token: "wrong" })).status).toBe(401);
  expect((await open(url, { token: "tom-secret" })).status).toBe(403);
  expect((await open(url, { token: " tess-secret\n" })).text).toContain("Connected to notes");
  await tess.end(run);
  expect(notes.callers().at(-1)).toBe("tess at notes");
});

test.each(["legacy", "modern"])(
  "a %s MCP client gets the link as URL elicitation, and may accept before the person has signed in",
  async (client) => {
    const { token, open } = await person(`${client} user`);
    const links = [];
    const onElicit = ({ mode, url }) => {
      links.push(mode);
      setImmediate(() => open(url));
      return { action: "accept" };
    };
    const { ask } = await connectHttp(one.url, { client, token, onElicit, capabilities: { elicitation: { url: {} } } });
    expect(await ask("notes", "1")).toContain("It said: found");
    expect(links).toEqual(["url"]);
  },
);

test("a client that cannot be asked gets the link as text, and so does one whose person declines", async () => {
  const eve = await person("eve");
  const plain = await connectHttp(one.url, { token: eve.token });
  const waiting = await plain.call("notes", { message: "1" });
  const [link] = /http:\S+by=token|http:\S+for=\w+/.exec(textOf(waiting));
  const other = await eve.ask("notes");
  await eve.send(`/api/runs/${other.id}/reply`, { body: { action: "decline" } });
  expect((await eve.end(other)).error.message).toContain(`Sign in at ${link}`);

  const refusal = await browser("eve", { refuse: notes.issuer })(link);
  expect(refusal.text).toContain("The sign-in failed: &#60;No&#62;");
  await eve.open(link);
  expect((await eve.end({ id: waiting._meta.run_id })).answer).toContain("found");
});

test("calls side by side on two replicas share one refresh", async () => {
  const fay = await person("fay");
  await fay.connect();
  notes.expire();
  const before = notes.grants.length;
  const answers = await Promise.all([one, two, one, two].map((at) => fay.ask("notes", "3", at)));
  for (const { answer } of answers) expect(answer).toContain("It said: found");
  expect(notes.grants.slice(before)).toEqual(["refresh_token"]);
});

test("a sign-in that has ended, or that lacks a scope, is asked for again", async () => {
  const gil = await person("gil");
  await gil.connect();
  await notes.forget(notes.tokens.at(-1));
  notes.expire();
  expect((await gil.connect()).answer).toContain("It said: found");
  notes.scope = "notes:write";
  const { answer } = await gil.connect().finally(() => Object.assign(notes, { scope: "notes:read" }));
  expect(answer).toContain("It said: found");
  expect((await gil.ask("notes")).answer).toContain("It said: found");
});

test("a person disconnects by REST or on the page: it holds on every replica, and the token is revoked", async () => {
  const [hal, ivy] = [await person("hal"), await person("ivy")];
  await ivy.connect();
  await hal.connect();
  const refreshToken = notes.tokens.at(-1);
  expect(await notes.knows(refreshToken)).toBe(true);
  await hal.send("/api/connections/notes", { method: "DELETE" }, two);
  expect([await notes.knows(refreshToken), (await hal.ask("notes")).state]).toEqual([false, "waiting"]);
  expect((await hal.send("/api/connections/note", { method: "DELETE" })).detail).toContain('Did you mean "notes"?');

  const [{ url, connected }] = (await ivy.send("/api/connections")).connections;
  const [, action] = /action="([^"]+)"/.exec((await ivy.open(url)).text);
  expect([connected, (await ivy.open(action, {})).text]).toEqual([true, expect.stringContaining("Disconnected")]);
  expect((await ivy.ask("notes")).state).toBe("waiting");
});

test("token exchange gives the upstream a token of its own for each person, from our issuer and once for all calls", async () => {
  const [ann, bob] = [await person("ann"), await person("bob")];
  await Promise.all([ann.ask("wiki", "2"), ann.ask("wiki", "2")]);
  await bob.ask("wiki");
  expect(wiki.callers()).toEqual(["ann", "ann", "ann", "ann", "bob"]);
  const subject_token_type = "urn:ietf:params:oauth:token-type:access_token";
  expect(issuer.exchanges).toMatchObject(
    [ann, bob].map(({ token }) => ({ subject_token: token, subject_token_type, resource: wiki.url })),
  );
  expect([JSON.stringify(wiki.events()).includes(ann.token), wiki.grants]).toEqual([false, []]);

  wiki.expire();
  expect((await ann.ask("wiki", "3")).answer).toContain("It said: found");
  expect(issuer.exchanges).toHaveLength(3);
});

test("a token that cannot be exchanged fails the call, and the error does not quote it", async () => {
  const zed = await person("zed", { refuse: true });
  const { code, detail } = await zed.ask("wiki");
  expect([code, detail.includes("may not be exchanged"), detail.includes(zed.token)]).toEqual([
    "upstream_failed",
    true,
    false,
  ]);
  expect((await (await person("tess-secret")).ask("wiki")).detail).toContain("no token of the caller's to exchange");
});

test("headers name each caller, on a session of their own though the server is shared", async () => {
  const ask = async (sub, team) => (await person(sub, { org: { team } })).ask("tagged");
  for (const [sub, team] of [
    ["ann", "red"],
    ["bob", "{{caller.name}}"],
    ["ann", "red"],
  ])
    await ask(sub, team);
  const seen = tagged.events("tools/call").map(({ headers }) => headers);
  expect(seen.map((headers) => headers["x-who"])).toEqual([
    "oauth:ann of red",
    "oauth:bob of {{caller.name}}",
    "oauth:ann of red",
  ]);
  expect(new Set(seen.map((headers) => headers["mcp-session-id"])).size).toBe(2);

  const sent = tagged.events().length;
  expect(await ask("cy", undefined)).toMatchObject({
    status: 403,
    detail: expect.stringContaining('no claim "org.team"'),
  });
  expect((await ask("cy", "red\r\nX-Admin: 1")).detail).toContain("only printable ASCII");
  expect(tagged.events()).toHaveLength(sent);
});

test("a browser signs in at the issuer with PKCE, and is handed a token for the console", async () => {
  const { sign_in_url } = (await call(`${one.url}/api`)).json;
  const open = browser("ann");
  const { url } = await open(`${sign_in_url}?fragment=/runs/"><b>`, undefined, /code_challenge/);
  expect(Object.fromEntries(new URL(url).searchParams)).toMatchObject({
    code_challenge_method: "S256",
    resource: AUDIENCE,
  });
  const back = await open(url, undefined, /\/auth\/callback/);
  expect((await browser("bob")(back.url)).status).toBe(403);
  const { text, headers } = await open(back.url);
  expect([text.includes("<b>"), headers.get("cache-control")]).toEqual([false, "no-store"]);
  const [, token] = /data-token="([^"]+)"/.exec(text);
  expect((await call(`${one.url}/api`, { token })).json.principal).toBe("oauth:ann");
});

test("where access tokens are opaque, the ID token proves who connects, and the console is told why it gets none", async () => {
  issuer.format = "opaque";
  expect((await (await person("jo")).connect()).answer).toContain("found");
  expect((await browser("jo")(`${one.url}/auth/sign-in`)).text).toContain("your access token is not for this server");
  issuer.format = "jwt";
});

test("an agent's details are those that this caller would get", async () => {
  const kim = await person("kim");
  expect(await kim.send("/api/agents/wiki")).toMatchObject({ problems: [], tools: [{ name: "wiki__find" }] });
  expect((await kim.send("/api/agents/notes")).problems).toEqual([expect.stringContaining("not signed in")]);
});

test("a page of another origin cannot post to the sign-in pages, and a made-up callback connects nobody", async () => {
  const headers = { origin: "https://other.test" };
  for (const path of ["connect", "disconnect"]) {
    expect((await call(`${one.url}/auth/${path}/notes`, { method: "POST", headers })).status).toBe(403);
  }
  const [{ url }] = (await (await person("lee")).ask("notes")).questions;
  const atUpstream = await browser("lee")(url, undefined, new RegExp(`^${notes.issuer}`));
  const back = await browser("mal")(atUpstream.url, undefined, /\/callback/);
  const kept = Buffer.from(JSON.stringify({ principal: "oauth:lee", ticket: "guess" })).toString("base64url");
  const cookie = `agent-serve-${new URL(back.url).searchParams.get("state")}=${kept}`;
  expect(await call(back.url, { headers: { cookie } })).toMatchObject({
    status: 403,
    text: expect.stringContaining("has expired"),
  });
});
