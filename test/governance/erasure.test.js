import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { eventually } from "../store/records.js";
import { connectHttp } from "../support/mcp-clients.js";
import { card } from "../support/workspace.js";
import { company, secretOf } from "./company.js";

test("a principal is exported, and erased from a running server and its file, and nobody else is", async () => {
  const firm = await company({ "agents/team.md": card({ memory: "shared" }) });
  onTestFinished(() => firm.close());
  const tokens = ["ann", "bob", "root"].flatMap((name) => ["--token", `${name}:${secretOf(name)}`]);
  const server = await firm.serve(...tokens, "--admins", "root");
  const [ann, bob, root] = ["ann", "bob", "root"].map((name) => server.as(name));
  const long = (word) => `${word} `.repeat(2000);
  const bobs = (await bob.ask(`keep bobword; ${long("bobword")}`)).json;
  await bob.ask("keep teamword", "team");
  const anns = (await ann.ask(`keep annword-memory; look annword-tool; ${long("annword-long")}`)).json;
  await ann.send("/ask", { body: { prompt: "annword-keyed" }, headers: { "idempotency-key": "annword-key" } });
  await (await connectHttp(server.url, { token: secretOf("ann") })).ask("chat", "annword-session");
  const waiting = (await ann.ask("pay annword-waiting", "clerk")).json;
  const hanging = ann.ask("hang annword-running");
  await eventually(() => expect(JSON.stringify(firm.model.requests)).toContain("annword-running"));
  const home = join(firm.folder, ".agent-serve");
  writeFileSync(join(home, "store.db.format-1"), "");

  const { stdout } = await firm.command("principals", "export", "ann");
  const exported = JSON.parse(stdout);
  expect(exported.memories).toMatchObject([{ agent: "chat", files: { "/memories/MEMORY.md": "annword-memory" } }]);
  for (const word of ["long", "tool", "session"])
    expect(JSON.stringify(exported.conversations)).toContain(`annword-${word}`);
  for (const word of ["long", "tool", "keyed", "waiting"])
    expect(JSON.stringify(exported.runs)).toContain(`annword-${word}`);
  expect(stdout).not.toContain("bobword");

  const erased = await firm.command("principals", "erase", "ann");
  expect(erased).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^Erased ann.*shared memory of team.*store\.db\.format-1/s),
  });
  expect((await hanging).json.code).toBe("cancelled");
  expect((await ann.get("/api/runs")).runs).toEqual([]);
  for (const path of [`runs/${anns.run_id}`, `runs/${waiting.id}`, `conversations/${anns.conversation_id}`]) {
    expect((await ann.send(`/api/${path}`)).status).toBe(404);
  }
  const { entries } = await root.get("/api/audit");
  expect(entries).toContainEqual(expect.objectContaining({ kind: "run", run_id: anns.run_id }));
  expect(entries).toContainEqual(expect.objectContaining({ kind: "admin", action: "erase", subject: "ann" }));
  expect((await root.get("/api/usage?principal=ann")).usage[0].cost_usd).toBeGreaterThanOrEqual(0.6);

  await bob.ask("again", undefined, { conversation_id: bobs.conversation_id });
  expect(JSON.stringify(firm.model.requests.at(-1).messages)).toContain(long("bobword"));
  // Parts of a request are stored once, and what was erased must be stored again.
  const { run_id } = (await ann.ask("back")).json;
  expect((await ann.get(`/api/runs/${run_id}/steps/0.m0`)).input.tools).toContainEqual(
    expect.objectContaining({ name: "look" }),
  );

  await server.stop("SIGKILL");
  const files = readdirSync(home)
    .map((name) => join(home, name))
    .filter((path) => statSync(path).isFile());
  const bytes = files.map((path) => readFileSync(path, "latin1")).join("");
  expect([bytes.includes("annword"), bytes.includes("bobword")]).toEqual([false, true]);
});
