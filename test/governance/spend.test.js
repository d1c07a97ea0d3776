import { createHarness } from "agent-serve";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { mockIssuer } from "../support/issuer.js";
import { connectHttp, textOf } from "../support/mcp-clients.js";
import { agentServe } from "../support/serve.js";
import { card, workspace } from "../support/workspace.js";
import { company, PRICES, secretOf } from "./company.js";

const LIMITS = "spend_limits: { principals: { rich: $50/Month, none: 0/day }, agents: { costly: 0.3/day } }\n";
const tokens = ["ann", "bob", "cat", "dan", "rich", "none", "root"].flatMap((name) => [
  "--token",
  `${name}:${secretOf(name)}`,
]);
let firm, issuer, one, other;

beforeAll(async () => {
  // A day's limit would begin anew in the middle of a test.
  const untilMidnight = 86_400_000 - (Date.now() % 86_400_000);
  if (untilMidnight < 120_000) await new Promise((resolve) => setTimeout(resolve, untilMidnight));
  [firm, issuer] = await Promise.all([company({ "agent-serve.yaml": PRICES + LIMITS }), mockIssuer()]);
  const flags = [...tokens, "--spend-limit", "0.3/day", "--instance-scope", "request", "--record", "off"];
  [one, other] = await Promise.all([
    firm.serve(...flags, "--reload"),
    firm.serve(...flags, "--admins", "root", "--oauth-issuer", issuer.url),
  ]);
}, 240_000);

afterAll(() => Promise.all([firm?.close(), issuer?.close()]));

test("a principal's limit holds across processes, and the refusal says when it resets", async () => {
  for (const server of [one, other, one]) expect((await server.as("ann").ask("hi")).status).toBe(200);
  const asked = firm.model.requests.length;
  const midnight = new Date().setUTCHours(24, 0, 0, 0);
  const { json, headers } = await other.as("ann").ask("hi");
  const detail = `You have reached your spend limit of $0.3 a day. It resets at ${new Date(midnight).toISOString().slice(0, 19)}Z.`;
  expect(json).toMatchObject({ status: 429, code: "spend_limit", detail });
  expect(Number(headers["retry-after"])).toBeGreaterThanOrEqual((midnight - Date.now()) / 1000);
  const refused = await (await connectHttp(one.url, { token: secretOf("ann") })).call("chat", { message: "hi" });
  expect([refused.isError, refused._meta.error_code, textOf(refused)]).toEqual([true, "spend_limit", detail]);
  expect((await one.as("none").ask("hi")).json.code).toBe("spend_limit");
  expect(firm.model.requests).toHaveLength(asked);
});

test("a run stops at the limit, and runs side by side pass it by at most one model call each", async () => {
  const long = Array(20)
    .fill("look")
    .map((word, at) => `${word} ${at}`)
    .join("; ");
  const before = firm.model.requests.length;
  const { json, headers } = await one.as("bob").ask(long);
  expect(json).toMatchObject({ code: "spend_limit", run_id: expect.any(String) });
  const untilReset = () => (new Date().setUTCHours(24, 0, 0, 0) - Date.now()) / 1000;
  expect(Number(headers["retry-after"])).toBeGreaterThanOrEqual(untilReset());
  expect(firm.model.requests).toHaveLength(before + 3);
  const replies = await Promise.all([one, other, one, other].map((server) => server.as("cat").ask(long)));
  expect(replies.map(({ json }) => json.code)).toEqual(Array(4).fill("spend_limit"));
  expect(firm.model.requests.length - before - 3).toBeLessThanOrEqual(2 + 4);
  const { _meta } = await (await connectHttp(one.url, { token: secretOf("dan") })).call("chat", { message: long });
  expect(_meta).toMatchObject({ error_code: "spend_limit", run_state: "failed" });
  expect(_meta.retry_after_seconds).toBeGreaterThanOrEqual(untilReset());
});

test("a named principal has their own limit, and an agent's holds when another calls it", async () => {
  const rich = one.as("rich");
  expect((await rich.ask("hi", "relay")).status).toBe(200);
  expect((await rich.ask("hi", "relay")).json.detail).toContain('Agent "costly" has reached its spend limit');
  expect((await rich.ask("hi", "costly")).status).toBe(429);
  expect((await rich.ask("fail now")).status).toBe(502);
  expect((await rich.ask("look around")).status).toBe(200);

  const { usage, limits } = await other.as("root").get("/api/usage?by=agent,day&principal=rich");
  const day = new Date().toISOString().slice(0, 10);
  expect(usage).toMatchObject([
    { agent: "chat", day, runs: 2, failures: 1, tool_calls: 1, input_tokens: 2000, output_tokens: 20, cost_usd: 0.2 },
    { agent: "relay", day, runs: 2, failures: 1, model_calls: 3, cost_usd: 0.3, mean_duration_ms: expect.any(Number) },
  ]);
  expect(limits).toContainEqual(
    expect.objectContaining({ name: "rich", period: "month", limit_usd: 50, spent_usd: 0.5 }),
  );
  expect(limits).toContainEqual(expect.objectContaining({ kind: "agent", name: "costly", spent_usd: 0.3 }));
  expect((await other.as("root").get("/api/usage?until=2001-01-01")).usage).toEqual([]);
});

test("usage is printed as CSV in which a name stays text", async () => {
  const sub = 'x";=1+1,\n@y';
  await other.as("", await issuer.sign({ aud: other.url, sub })).ask("hi");
  const library = await createHarness({
    workspace: firm.folder,
    agentCards: "agents",
    model: firm.model.model,
    env: firm.model.env,
    store: `sqlite:${firm.folder}/.agent-serve/store.db`,
  });
  await library.run("chat", "hi", { principal: "=cmd|calc" }).result;
  await library.close();
  const { stdout } = await firm.command("usage", "--by", "principal,model", "--csv");
  expect(stdout).toMatch(
    /^principal,model,model_calls,input_tokens,output_tokens,cached_tokens,cost_usd,unpriced_calls\n/,
  );
  expect(stdout).toContain(`\n"'=cmd|calc",generic.scripted,1,1000,10,0,0.1,0\n`);
  expect(stdout).toContain('\n"oauth:x"";=1+1,\n@y",generic.scripted,1,');
});

test("with --reload and no --admins, the start warns that every caller can reload", () => {
  expect(one.stderr()).toContain("every caller can reload");
});

async function start(config, options) {
  const folder = workspace({
    "agents/a.md": card({}),
    "agents/b.md": card({ model: "generic.other" }),
    "agent-serve.yaml": config,
  });
  const { model, env } = firm.model;
  const harness = await createHarness({
    workspace: folder,
    agentCards: "agents",
    model,
    env,
    store: `sqlite:${folder}/s.db`,
    ...options,
  });
  onTestFinished(() => harness.close());
  return harness;
}

test.each([
  ["spend_limits: { server: 5/day }", /price of generic\.other is not known/],
  ["spend_limits: { agents: { a: 5/day } }", /needs a store that lasts/, { store: "memory" }],
  ["spend_limits: { agents: { c: 5/day } }", /There is no agent "c"/],
  ["spend_limits: { server: 5/week }", /yaml:2.*"5\/week".*such as 5\/day/],
  ["spend_limits: { server: 5 }", /such as 5\/day/],
  ["spend_limits: { principal: { ann: 5/day } }", /Did you mean "principals"/],
  ["spend_limit: { server: 5/day }", /Did you mean "spend_limits"/],
])("%s stops the start", async (line, reason, options) => {
  await expect(start(PRICES + line, options)).rejects.toThrow(reason);
});

test("check finds what would stop a server with limits, and approvers who have nothing to decide", async () => {
  const cwd = workspace({ "agents/a.md": card({ approvers: ["boss"], model: "generic.other" }) });
  const { stdout } = await agentServe(["check", "--json", "--agent-cards", "agents", "--spend-limit", "5/day"], {
    cwd,
  });
  expect(JSON.parse(stdout).errors).toMatchObject([{ message: expect.stringContaining("price of generic.other") }]);
  expect(JSON.parse(stdout).warnings).toContainEqual(expect.objectContaining({ code: "idle_approval" }));
});

test("a limit begins anew with its day or month, in UTC", async () => {
  const prices = "prices: { generic.scripted: { input: 100, output: 0 }, generic.other: { input: 0, output: 0 } }\n";
  const harness = await start(`${prices}spend_limits: { server: [0.1/day, 0.2/month] }`);
  vi.useFakeTimers({ toFake: ["Date"] });
  onTestFinished(() => vi.useRealTimers());
  const outcomes = [];
  for (const time of ["01-30T00:00", "01-30T23:59", "01-31T00:00", "01-31T12:00", "02-01T00:00"]) {
    vi.setSystemTime(new Date(`2031-${time}Z`));
    outcomes.push(
      await harness.run("a", "hi").result.then(
        () => "ran",
        ({ message }) => /a \w+\. .*/.exec(message)[0],
      ),
    );
  }
  expect(outcomes).toEqual([
    "ran",
    "a day. It resets at 2031-01-31T00:00:00Z.",
    "ran",
    "a month. It resets at 2031-02-01T00:00:00Z.",
    "ran",
  ]);
});
