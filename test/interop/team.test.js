import { execFile } from "node:child_process";
import { chmodSync, readFileSync } from "node:fs";
import { promisify } from "node:util";
import { marked } from "marked";
import { expect, onTestFinished, test, vi } from "vitest";
import { scriptedModel } from "../../src/testing/scripted-model.ts";
import { callerOf, PRICES } from "../governance/company.js";
import { freePort } from "../support/loopback.js";
import { browser, identityProvider, oauthUpstream, SECRET_KEY } from "../support/people.js";
import { sql, startPostgres } from "../support/postgres.js";
import { agentServe, cleanEnvironment, LAUNCHER, serveHttp } from "../support/serve.js";
import { card, workspace } from "../support/workspace.js";

/** Calls the agent's only tool with the message's last word, and repeats the result. Each reply costs ten cents. */
async function pricedModel(field) {
  const usage = { inputTokens: 1000, outputTokens: 10 };
  const model = await scriptedModel(({ messages, tools }) => {
    const { role, content } = messages.at(-1);
    if (role === "tool") return { usage, text: content };
    return {
      usage,
      toolCalls: [{ name: tools[0].function.name, arguments: { [field]: /(\w+)\W*$/.exec(content)[1] } }],
    };
  });
  onTestFinished(() => model.close());
  return model;
}

test("the team guide's commands print what it shows", async () => {
  const [model, port] = await Promise.all([pricedModel("invoice"), freePort()]);
  const guide = readFileSync(new URL("../../docs/guides/team.md", import.meta.url), "utf8")
    .replace("default_model: sonnet", `${PRICES}default_model: ${model.model}`)
    .replace("2>server.log", `--port ${port} >/dev/null 2>server.log`)
    .replace(":8000", `:${port}`);
  const blocks = marked.lexer(guide).filter(({ type }) => type === "code");
  const textOf = (lang) => blocks.flatMap((block) => (block.lang === lang ? `${block.text}\n` : [])).join("");
  const files = blocks.flatMap(({ lang, text }) => (lang.includes("file=") ? [[lang.split("file=")[1], text]] : []));
  const bin = workspace({ "agent-serve": `#!/bin/sh\nexec "${process.execPath}" "${LAUNCHER}" "$@"\n` });
  chmodSync(`${bin}/agent-serve`, 0o755);
  const { env, remove } = cleanEnvironment({ ...model.env, PATH: `${bin}:${process.env.PATH}` });
  onTestFinished(remove);
  const script = `trap 'kill $! && wait' EXIT\ntrap exit TERM\n${textOf("sh step")}`;
  const cwd = workspace(Object.fromEntries(files));
  const { stdout } = await promisify(execFile)("sh", ["-ec", script], { cwd, env, timeout: 300_000 });
  expect(stdout).toBe(textOf("text output"));
});

test("on two replicas, people act as themselves, are approved, limited and audited, and one is erased", async () => {
  const [postgres, issuer, notes, model] = await Promise.all([
    startPostgres(),
    identityProvider(),
    oauthUpstream(),
    pricedModel("query"),
  ]);
  onTestFinished(() => Promise.all([postgres.close(), issuer.close(), notes.close()]));
  const store = await postgres.createDatabase();
  const cwd = workspace({
    "agent-serve.yaml": `${PRICES}mcp: { servers: { notes: { url: "${notes.url}", auth: { per_user: true } } } }`,
    "agents/finder.md": card({ servers: ["notes"], approve: ["find"], approvers: ["group:finance"] }),
  });
  const options = { cwd, env: { ...model.env, ...SECRET_KEY, AGENT_SERVE_STORE: store } };
  const aud = "https://agents.test/mcp";
  const flags = [
    ...["--agent-cards", "agents", "--model", model.model, "--instance-scope", "connection", ...issuer.flags],
    ...["--oauth-audience", aud, "--oauth-groups-claim", "groups", "--admins", "group:platform"],
    // Monthly, so that midnight seldom resets it during the test.
    ...["--spend-limit", "0.4/month"],
  ];
  const replicas = await Promise.all([1, 2].map(() => serveHttp(flags, options)));
  const person = async (sub, ...groups) => {
    const token = await issuer.sign({ sub, aud, groups });
    return replicas.map(({ url }) => callerOf(url, token));
  };
  const [ann, bob, fay, ops] = await Promise.all([
    person("ann"),
    person("bob"),
    person("fay", "finance"),
    person("ops", "platform"),
  ]);

  /** Calls at one replica, and does all else at the other. */
  async function find(sub, caller, at, word, more) {
    const first = (await caller[at].ask(`Find ${word}`, undefined, more)).json;
    const { id, questions } = first;
    if (questions[0].kind === "url")
      await browser(sub)(questions[0].url.replace(replicas[at].url, replicas[1 - at].url));
    const waiting = async () => (await fay[1 - at].get("/api/approvals")).approvals.find(({ run_id }) => run_id === id);
    const { question_id, principal } = await vi.waitUntil(waiting, { timeout: 60_000 });
    expect([principal, (await caller[1 - at].post(`/api/runs/${id}/approve`, { question_id })).status]).toEqual([
      `oauth:${sub}`,
      403,
    ]);
    expect((await fay[1 - at].post(`/api/runs/${id}/approve`, { question_id })).status).toBe(204);
    expect((await caller[1 - at].settled(id)).result.answer).toBe("found");
    return first;
  }
  const anns = await find("ann", ann, 0, "annword");
  const bobs = await find("bob", bob, 1, "bobword");
  await find("ann", ann, 1, "annword", { conversation_id: anns.conversation_id });
  expect(notes.callers()).toEqual(["ann", "bob", "ann"]);
  for (const replica of ann)
    expect((await replica.ask("Find more")).json).toMatchObject({ status: 429, code: "spend_limit" });

  const auditOf = async (name) => {
    const { entries } = await ops[0].get(`/api/audit?principal=oauth:${name}`);
    expect(JSON.stringify(entries)).not.toMatch(/annword|bobword/);
    return entries
      .map(({ kind, outcome, code, approver }) => [kind, code ?? outcome, approver].join(" ").trim())
      .sort();
  };
  const perRun = ["approval approved oauth:fay", "refusal forbidden", "run completed", "tool completed"];
  const annsLines = [...perRun, ...perRun, "refusal spend_limit", "refusal spend_limit"].sort();
  await vi.waitFor(
    async () => expect([await auditOf("ann"), await auditOf("bob")]).toEqual([annsLines, perRun]),
    30_000,
  );

  const tables = await sql(store, "SELECT schemaname, tablename FROM pg_tables WHERE schemaname LIKE 'agent_serve%'");
  async function dump() {
    const rows = [];
    for (const { schemaname, tablename } of tables)
      rows.push(await sql(store, `SELECT * FROM ${schemaname}."${tablename}"`));
    return JSON.stringify(rows);
  }
  expect(await dump()).toContain("annword");
  const exported = (await agentServe(["principals", "export", "oauth:ann"], options)).stdout;
  expect(JSON.parse(exported)).toMatchObject({ runs: [{}, {}], conversations: [{}], credentials: [{}] });
  for (const other of [...notes.tokens, "bobword"]) expect(exported).not.toContain(other);
  expect(await agentServe(["principals", "erase", "oauth:ann"], options)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("PostgreSQL keeps"),
  });
  expect(await dump()).not.toContain("annword");
  for (const replica of ann) {
    expect((await replica.send(`/api/runs/${anns.id}`)).status).toBe(404);
    expect((await replica.get("/api/connections")).connections).toMatchObject([{ connected: false }]);
    expect((await replica.ask("Find more")).json.code).toBe("spend_limit");
  }
  expect(await auditOf("ann")).toEqual(expect.arrayContaining(perRun));

  expect((await bob[0].get(`/api/runs/${bobs.id}/steps/0.m0`)).input.messages[0].content[0].text).toBe("Find bobword");
  expect((await find("bob", bob, 0, "again", { conversation_id: bobs.conversation_id })).questions[0].kind).toBe(
    "approval",
  );
  expect([notes.callers().at(-1), JSON.stringify(model.requests.at(-1))]).toEqual([
    "bob",
    expect.stringContaining("bobword"),
  ]);
  await Promise.all(replicas.map((replica) => replica.stop()));
});
