import { createHmac } from "node:crypto";
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { createHarness } from "agent-serve";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { eventually } from "../store/records.js";
import { openEvents } from "../support/http-calls.js";
import { mockIssuer } from "../support/issuer.js";
import { listenWith } from "../support/loopback.js";
import { connectHttp, textOf } from "../support/mcp-clients.js";
import { card } from "../support/workspace.js";
import { company, PRICES, secretOf } from "./company.js";

const HOLDERS = { ann: "", bob: "", fay: "finance:approve", star: "*", root: "", gil: "group:ops", flood: "" };
const hooks = [];
let firm, server, issuer, receiver, ann, bob, fay, root;

beforeAll(async () => {
  issuer = await mockIssuer();
  receiver = await listenWith(async (request, response) => {
    const body = await text(request);
    // The first attempt at a failure's webhook is refused.
    const isRefused = body.includes("run.failed") && !hooks.some((hook) => hook.body === body);
    hooks.push({ body, signature: request.headers["x-agent-serve-signature"], ...JSON.parse(body) });
    response.writeHead(isRefused ? 503 : 204).end();
  });
  firm = await company({
    "tokens.txt": Object.entries(HOLDERS)
      .map(([name, scopes]) => `${name}:${secretOf(name)} ${scopes}\n`)
      .join(""),
    "agent-serve.yaml": `${PRICES}notify: { url: "${receiver.url}/hook", secret: hook-secret }\n`,
  });
  const oauth = ["--oauth-issuer", issuer.url, "--oauth-groups-claim", "realm.roles"];
  server = await firm.serve("--token-file", "tokens.txt", "--admins", "root,group:ops", "--reload", ...oauth);
  [ann, bob, fay, root] = ["ann", "bob", "fay", "root"].map((name) => server.as(name));
});

afterAll(() => Promise.all([firm?.close(), issuer?.close(), receiver?.close()]));

const signedIn = async (claims) => server.as("", await issuer.sign({ aud: server.url, ...claims }));
const auditOf = async (query = "") => (await root.get(`/api/audit?limit=500&${query}`)).entries.reverse();
const linesOf = async (id) => (await auditOf()).filter(({ run_id }) => run_id === id);

test("only those named, and members of a named group, are admins", async () => {
  const callers = {
    named: root,
    "a token's group": server.as("gil"),
    "a JWT's role": await signedIn({ realm: { roles: ["ops"] } }),
    plain: ann,
    "every scope": server.as("star"),
    "a subject of an admin's name": await signedIn({ sub: "root" }),
    "a scope that looks like a group": await signedIn({ scope: "ops group:ops" }),
  };
  for (const [at, [kind, caller]] of Object.entries(callers).entries()) {
    const paths = ["/api/usage", "/api/audit", "/api/runs?principal=bob", "/api/runs?principal=*"];
    const statuses = await Promise.all(paths.map(async (path) => (await caller.send(path)).status));
    expect([kind, (await caller.get("/api")).admin, statuses]).toEqual([
      kind,
      at < 3,
      paths.map(() => (at < 3 ? 200 : 403)),
    ]);
  }
});

test("a JWT's roles count as scopes", async () => {
  expect((await (await signedIn({ realm: { roles: ["hr"] } })).ask("hi", "payroll")).status).toBe(200);
  expect((await (await signedIn({ realm: { roles: ["*"] }, roles: ["hr"] })).ask("hi", "payroll")).status).toBe(404);
});

test("an admin sees and cancels another's run, cannot approve it, and leaves a trace", async () => {
  const { id } = (await bob.ask("pay rent", "clerk")).json;
  expect((await root.get("/api/runs")).runs).toEqual([]);
  expect((await root.get("/api/runs?principal=bob")).runs).toMatchObject([{ id, principal: "bob" }]);
  expect(await root.get(`/api/runs/${id}/steps/0.m0`)).toMatchObject({ kind: "model" });
  expect((await root.post(`/api/runs/${id}/approve`)).status).toBe(403);
  expect((await ann.post(`/api/runs/${id}/cancel`)).status).toBe(404);
  expect((await root.post(`/api/runs/${id}/cancel`)).status).toBe(204);
  expect(await linesOf(id)).toMatchObject([
    { kind: "run", principal: "bob", outcome: "cancelled" },
    { kind: "admin", principal: "root", action: "read_run", subject: "bob" },
    { kind: "refusal", principal: "root", code: "forbidden", action: "approve" },
    { kind: "refusal", principal: "ann", code: "unknown_run" },
    { kind: "admin", principal: "root", action: "cancel_run", subject: "bob" },
  ]);
});

test.each(["payer", "office"])("an approver, and nobody else, lets a call of %s go ahead", async (agent) => {
  const star = server.as("star");
  const { id, questions } = (await star.ask("pay 900 for-the-private-party", agent)).json;
  const statusOf = async (caller, verb = "approve") => (await caller.post(`/api/runs/${id}/${verb}`)).status;
  expect([
    await statusOf(star),
    await statusOf(bob),
    await statusOf(bob, "deny"),
    await statusOf(fay, "reply"),
  ]).toEqual([403, 404, 404, 404]);
  for (const caller of [star, bob, root]) expect(await caller.get("/api/approvals")).toEqual({ approvals: [] });
  const listed = await fay.send("/api/approvals");
  expect(listed.json.approvals).toMatchObject([
    { run_id: id, agent, principal: "star", question: { tool: "pay", arguments: { note: "900" } } },
  ]);
  expect(listed.text).not.toContain("private-party");
  expect((await fay.send(`/api/runs/${id}`)).status).toBe(404);

  expect(await statusOf(fay)).toBe(204);
  expect((await star.settled(id)).result.answer).toBe("paid 900");
  expect(await statusOf(fay)).toBe(409);
  const lines = (await linesOf(id)).filter(({ kind }) => kind !== "refusal");
  const about = { principal: "star", agent, card_hash: expect.stringMatching(/^[\w-]{22}$/) };
  expect(lines.toSorted((a, b) => a.kind.localeCompare(b.kind))).toMatchObject([
    { ...about, kind: "approval", tool: "pay", outcome: "approved", approver: "fay" },
    { ...about, kind: "run", outcome: "completed", front: "rest", cost_usd: 0.2 },
    { ...about, kind: "tool", tool: "pay", outcome: "completed" },
  ]);
  await eventually(() =>
    expect(hooks.filter(({ run_id }) => run_id === id)).toMatchObject([
      { event: "run.waiting", question: { id: questions[0].id, approvers: ["finance:approve"] } },
    ]),
  );
});

test("a call that only the caller has seen is not approved by a second click", async () => {
  const { id } = (await ann.ask("pay 1; pay 2", "payer")).json;
  expect((await server.as("star").post(`/api/runs/${id}/approve`)).status).toBe(204);
  expect((await ann.settled(id)).questions).toMatchObject([{ arguments: { note: "2" } }]);
  expect((await server.as("star").post(`/api/runs/${id}/approve`)).status).toBe(409);
  await fay.get("/api/approvals");
  expect((await fay.post(`/api/runs/${id}/deny`)).status).toBe(204);
  expect((await ann.settled(id)).result.answer).toMatch(/^paid 1; .*not approve/);
});

test("an MCP client is not asked what its user may not approve, and the operator can", async () => {
  const asked = [];
  const onElicit = (params) => asked.push(params) && { action: "accept", content: { approve: true } };
  const client = await connectHttp(server.url, { token: secretOf("fay"), onElicit });
  const waiting = await client.call("payer", { message: "pay 7" });
  expect([asked, textOf(waiting)]).toEqual([
    [],
    expect.stringContaining("somebody else, with the scope finance:approve"),
  ]);
  const { run_id } = waiting._meta;
  expect((await firm.command("runs", "approve", run_id)).code).toBe(0);
  expect(textOf(await client.call("run_status", { run_id }))).toBe("paid 7");
  expect(await linesOf(run_id)).toContainEqual(expect.objectContaining({ approver: "operator" }));
});

test("a failed run is announced, signed, and again if the receiver fails", async () => {
  const { run_id } = (await ann.ask("fail swordfish")).json;
  const ofRun = () => hooks.filter((hook) => hook.run_id === run_id);
  await eventually(() => expect(ofRun()).toHaveLength(2));
  const [{ body, ...hook }] = ofRun();
  const signature = `sha256=${createHmac("sha256", "hook-secret").update(body).digest("hex")}`;
  expect(hook).toMatchObject({ event: "run.failed", principal: "ann", code: "model_failed", signature });
  expect(body).not.toContain("swordfish");
});

test("only an admin reloads, as does SIGHUP, and the log has the new card's hash", async () => {
  writeFileSync(join(firm.folder, "agents/draft.md"), card({}));
  const reload = async (name) => (await connectHttp(server.url, { token: secretOf(name) })).call("reload_agent_cards");
  expect((await reload("star"))._meta.error_code).toBe("forbidden");
  expect((await ann.ask("hi", "draft")).status).toBe(404);
  expect((await reload("root")).isError).toBeFalsy();
  const [{ card_hash }] = await linesOf((await ann.ask("hi", "draft")).json.run_id);
  expect(await auditOf("kind=reload")).toMatchObject([{ principal: "root", cards: { draft: card_hash } }]);
  if (process.platform === "win32") return;
  server.child.kill("SIGHUP");
  await eventually(async () => expect((await auditOf("kind=reload")).at(-1).principal).toBe("operator"));
});

test("a created token works at once, and a removed one stops at once, on open sessions too", async () => {
  const file = join(firm.folder, "tokens.txt");
  const { stdout } = await firm.command("token", "create", "zoë", "hr", "--token-file", "tokens.txt");
  const token = stdout.trim();
  expect([token.length, readFileSync(file, "utf8").includes(token)]).toEqual([48, false]);
  const zoe = server.as("", token);
  expect((await zoe.ask("hi", "payroll")).status).toBe(200);
  expect((await server.as("", /sha256:\w+/.exec(readFileSync(file, "utf8"))[0]).send("/api")).status).toBe(401);
  const session = await connectHttp(server.url, { token });
  const [hers, anns] = await Promise.all(
    [token, secretOf("ann")].map((token) => openEvents(`${server.url}/api/events`, { token })),
  );

  // A slip elsewhere in the file must not keep the removed token alive.
  writeFileSync(file, readFileSync(file, "utf8").replace(/^zoë.*/m, "no colon here"));
  expect((await zoe.send("/api")).status).toBe(401);
  await expect(session.tools()).rejects.toThrow();
  await expect(hers.ended()).rejects.toThrow();
  await ann.ask("still here");
  await anns.until("run");
  anns.leave();
  expect(server.stderr()).toContain("tokens.txt:8");
  appendFileSync(file, `late:${secretOf("late")}\r\n`);
  expect((await server.as("late").get("/api")).principal).toBe("late");
});

test("the audit log has no text of callers, models or tools, and a flood takes few lines", async () => {
  const flood = server.as("flood");
  await flood.ask("look swordfish");
  await (await connectHttp(server.url, { token: secretOf("flood") }))
    .call("payroll", { message: "swordfish" })
    .catch(() => {});
  for (let round = 0; round < 5; round++) {
    await Promise.all(
      Array.from({ length: 20 }, (_, at) => [
        flood.ask("hi", `swordfish${round}${at}`),
        server.as(`swordfish${at}`).send("/swordfish"),
      ]).flat(),
    );
  }
  const lines = await auditOf();
  expect(JSON.stringify(lines)).not.toContain("swordfish");
  const refusals = lines.filter(({ kind, principal }) => kind === "refusal" && principal === "flood");
  expect(refusals[0]).toMatchObject({ code: "unknown_agent", agent: "payroll", front: "mcp" });
  expect(refusals.length).toBeLessThanOrEqual(42);
  expect(refusals.reduce((sum, { count = 1 }) => sum + count, 0)).toBe(101);
  expect(lines).toContainEqual(expect.objectContaining({ code: "unauthorized", address: "127.0.0.1" }));

  const printed = await firm.command("audit", "--principal", "flood", "--agent", "chat", "--since", "1h", "--json");
  expect(
    printed.stdout
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line)),
  ).toEqual(await auditOf("principal=flood&agent=chat"));
  const first = await root.get("/api/audit?principal=flood&limit=3");
  const rest = await root.get(`/api/audit?principal=flood&cursor=${first.next_cursor}`);
  expect([...first.entries, ...rest.entries].reverse()).toEqual(await auditOf("principal=flood"));
});

test("a request that is sent again with its Idempotency-Key gets the first run", async () => {
  const send = (caller, prompt, key = "order-1", more = {}) =>
    caller.send("/ask", { body: { prompt, ...more }, headers: { "idempotency-key": key } });
  const before = firm.model.requests.length;
  const replies = await Promise.all([1, 2, 3].map(() => send(ann, "look once")));
  replies.push(await send(ann, "look once", '"order-1"'));
  expect(replies.map(({ json }) => json)).toEqual(replies.map(() => ({ ...replies[0].json, answer: "saw once" })));
  expect(replies.filter(({ headers }) => headers["idempotent-replayed"])).toHaveLength(3);
  expect(firm.model.requests).toHaveLength(before + 2);
  expect((await send(ann, "look twice")).json).toMatchObject({
    status: 422,
    detail: expect.stringContaining("another request"),
  });
  expect((await send(bob, "look once")).json.run_id).not.toBe(replies[0].json.run_id);
  // A refusal does not use the key up.
  expect((await send(ann, "hi", "order-2", { agent: "nobody" })).status).toBe(404);
  expect((await send(ann, "hi", "order-2")).status).toBe(200);
  const waits = [
    await send(ann, "pay 5", "order-3", { agent: "clerk" }),
    await send(ann, "pay 5", "order-3", { agent: "clerk" }),
  ];
  expect(waits).toMatchObject([{ status: 202 }, { status: 202, json: { id: waits[0].json.id } }]);
  expect((await send(ann, "hi", "k".repeat(256))).status).toBe(400);
});

test("in an app, only a principal whose scopes are listed is an approver", async () => {
  const { model, env } = firm.model;
  const harness = await createHarness({ workspace: firm.folder, agentCards: "agents", model, env });
  onTestFinished(() => harness.close());
  const run = harness.run("payer", "pay 3", { principal: "ann" });
  for await (const { type } of run) if (type === "question") break;
  const approver = { principal: "fay", scopes: ["finance:approve"] };
  const [{ runId, question, caller }] = await harness.runs.waiting(approver);
  const accept = (options) => harness.runs.answer(runId, question.id, { action: "accept" }, options);
  expect([caller, await harness.runs.waiting({ principal: "bob" })]).toEqual(["ann", []]);
  await expect(accept({ principal: "bob" })).rejects.toMatchObject({ code: "unknown_run" });
  await expect(accept({ ...approver, principal: "ann" })).rejects.toMatchObject({ code: "forbidden" });
  await accept(approver);
  expect((await run.result).text).toBe("paid 3");
});
