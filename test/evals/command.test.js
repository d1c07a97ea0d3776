import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { parseDocument } from "htmlparser2";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { compileSchema } from "../../src/base/json-schema.ts";
import { isWithinNoise, wilsonInterval } from "../../src/evals/statistics.ts";
import { pdf } from "../support/documents.js";
import { calling, model, obedient, suite, textIn } from "../support/evals.js";
import { openHarness } from "../support/harness.js";
import { stdioUpstream } from "../support/mock-upstream.js";
import { agentServe, LAUNCHER } from "../support/serve.js";
import { card, workspace, writeFiles } from "../support/workspace.js";

const CONFIG = `agent_cards: [agents]
prices: { generic.scripted: { input: 1, output: 0 }, generic.poor: { input: 0.5, output: 0 } }`;

const says = (message, value = message) => ({ description: message, message, assert: [{ type: "contains", value }] });
const project = (tests, files) =>
  workspace({ "agent-serve.yaml": CONFIG, "agents/a.md": card(), "evals/a.yaml": suite(tests), ...files });
const costing = (text) => ({ text, usage: { inputTokens: 1_000_000, outputTokens: 0 } });
const read = (...path) => readFileSync(join(...path), "utf8");

const cli = (cwd, { env, model }, ...args) => agentServe([...args, "--model", model], { cwd, env });

test("a failure shows what was expected, what came and the steps, in the terminal and in each report", async () => {
  const hostile = "<script>alert(1)</script> & \u001b[2J";
  const cwd = project([says("fine"), { ...says(calling(["ls", {}]), "coat"), description: hostile }, says("down")], {
    "agents/a.md": card({ builtin_tools: ["ls"] }),
  });
  const scripted = await model((request) => (obedient(request) === "down" ? { status: 400 } : obedient(request)));
  const { code, stdout } = await cli(cwd, scripted, "eval", "--junit", "out/r.xml", "--html", "out/r.html");
  expect(code).toBe(1);
  expect(stdout).toMatch(
    /^PASS {2}fine\n\nFAIL .*\(evals\/a\.yaml:7\)\n +contains\n +expected: "coat"\n +got: +The folder is empty\.\n +steps:\n.*0\.m0 .*\n.*tool ls /,
  );
  expect(stdout).toMatch(/ERROR down[\s\S]*1 passed, 1 failed, 1 error\n$/);
  expect(existsSync(join(cwd, ".agent-serve"))).toBe(false);

  const [junit, html] = [read(cwd, "out/r.xml"), read(cwd, "out/r.html")];
  const tags = (node) =>
    (node.children ?? []).filter(({ attribs }) => attribs).flatMap((child) => [child, ...tags(child)]);
  const xml = tags(parseDocument(junit, { xmlMode: true }));
  expect(xml.map(({ name }) => name)).toEqual([
    "testsuites",
    "testsuite",
    "testcase",
    "testcase",
    "failure",
    "testcase",
    "error",
  ]);
  expect([xml[0].attribs, xml[3].attribs.name]).toMatchObject([
    { tests: "3", failures: "1", errors: "1" },
    hostile.replace("\u001b", "\ufffd"),
  ]);
  const page = tags(parseDocument(html));
  expect(page.filter(({ name, attribs }) => name === "script" || attribs.src || attribs.href)).toEqual([]);
  expect(page.filter(({ name }) => name === "circle")).toHaveLength(1);
  expect(stdout + junit + html).not.toContain("\u001b");
});

test("--repeat, --compare, --threshold and --baseline give rates that can be compared", async () => {
  const cwd = project([says("steady"), says("shaky")]);
  let asked = 0;
  const scripted = await model((request) =>
    costing(request.model === "poor" && obedient(request) === "shaky" && asked++ % 2 ? "no" : obedient(request)),
  );
  const flags = ["eval", "--repeat", "4", "--threshold", "75%"];
  const compared = await cli(cwd, scripted, ...flags, "--compare", "generic.scripted,generic.poor", "--json");
  expect([compared.code, JSON.parse(compared.stdout)]).toMatchObject([
    0,
    {
      ...{ passed: 3, failed: 1, errors: 0 },
      models: [
        { model: "generic.scripted", passRate: 1, costUsd: 8, latencyMs: expect.any(Number) },
        { model: "generic.poor", passRate: 0.75, costUsd: 4 },
      ],
      tests: [{ flaky: false }, {}, {}, { description: "shaky", flaky: true, passes: 2, interval: [0.15, 0.85] }],
    },
  ]);

  writeFiles(cwd, { "before.json": compared.stdout });
  const later = await cli(
    cwd,
    { ...scripted, model: "generic.poor" },
    "eval",
    "--repeat",
    "4",
    "--threshold",
    "0.8",
    "--baseline",
    "before.json",
  );
  expect(later.code).toBe(1);
  expect(later.stdout).toMatch(/shaky: 2\/4, 50% \(95% interval 15% to 85%\), flaky/);
  expect(later.stdout).toMatch(
    /0 better, 1 worse\.\n {2}worse: {2}shaky: 4\/4 -> 2\/4\nThe difference is within noise/,
  );
});

test("the statistics are those of the textbooks", () => {
  // Newcombe (1998), "Two-sided confidence intervals for the single proportion", table II.
  expect(
    [
      [81, 263],
      [15, 148],
      [0, 20],
      [1, 29],
    ].map(([passes, runs]) => wilsonInterval({ passes, runs })),
  ).toEqual([
    [0.2553, 0.3662],
    [0.0624, 0.1605],
    [0, 0.1611],
    [0.0061, 0.1718],
  ]);
  // The exact sign test has p = 0.0625 for five changes one way, and 0.031 for six.
  const worse = (count) =>
    Array(count).fill([
      { passes: 1, runs: 1 },
      { passes: 0, runs: 1 },
    ]);
  expect([0, 5, 6].map((count) => isWithinNoise(worse(count)))).toEqual([true, true, false]);
});

test("--max-cost stops the spending, and refuses a model that has no price", async () => {
  const cwd = project(["a", "b", "c", "d"].map((word) => says(word)));
  const scripted = await model((request) => costing(obedient(request)));
  const { code, stdout } = await cli(cwd, scripted, "eval", "--max-cost", "2", "--json");
  expect([code, JSON.parse(stdout)]).toMatchObject([
    1,
    { passed: 2, errors: 2, tests: { 3: { error: expect.stringContaining("--max-cost") } } },
  ]);
  const unpriced = await cli(cwd, { ...scripted, model: "generic.other" }, "eval", "--max-cost", "2");
  expect(unpriced).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("the price of generic.other is not known"),
  });
  expect(scripted.requests).toHaveLength(2);
});

test("tests run side by side", async () => {
  const waiting = [];
  const scripted = await model(async (request) => {
    await new Promise((resolve) => waiting.push(resolve) === 3 && waiting.map((release) => release()));
    return obedient(request);
  });
  expect((await cli(project(["a", "b", "c"].map((word) => says(word))), scripted, "eval")).code).toBe(0);
});

test("init writes a test that fits the editor's schema, and check finds a mistake in one", async () => {
  const cwd = workspace({ "evals/promptfooconfig.yaml": "prompts: [a]\ntests: []" });
  await agentServe(["init"], { cwd });
  const text = read(cwd, "evals/assistant.yaml");
  const fits = await compileSchema(JSON.parse(read(import.meta.dirname, "../../schemas/eval.schema.json")));
  const slipped = text.replace("icontains", "icontians");
  expect([fits(parse(text)), fits(parse(slipped))]).toEqual([undefined, expect.any(String)]);
  writeFiles(cwd, { "evals/slipped.yaml": slipped });
  const { code, stdout } = await agentServe(["check", "--json"], { cwd });
  expect([code, JSON.parse(stdout).errors]).toMatchObject([1, [{ file: join(cwd, "evals/slipped.yaml"), line: 7 }]]);
});

describe("a stored run", () => {
  const idOf = ({ stderr }) => /run_\w+/.exec(stderr)[0];

  test("becomes a test that replays, and runs again on today's card with no call made", async () => {
    const upstream = stdioUpstream({ tools: ["increment", "echo"], instructions: "Count." });
    const fields = { mcp_connect: { maps: upstream.config }, memory: "user", use_history: true, attachments: true };
    const cwd = workspace({
      "agent-serve.yaml": CONFIG,
      "agents/a.md": card(fields, "Be brief. {{serverInstructions}}"),
      "a.pdf": pdf([["A page."]]),
    });
    const scripted = await model((request) => {
      const last = request.messages.at(-1);
      if (!textIn(last).startsWith("count")) return last.role === "tool" ? `It is ${textIn(last)}` : obedient(request);
      const names = textIn(request.messages[0]).includes("Be loud")
        ? ["maps__increment", "maps__echo"]
        : ["maps__increment"];
      return { toolCalls: names.toReversed().map((name) => ({ name })) };
    });
    await cli(
      cwd,
      scripted,
      "run",
      "a",
      calling(["write_file", { file_path: "/memories/MEMORY.md", content: "Ann" }]),
      "--resume",
    );
    const id = idOf(await cli(cwd, scripted, "run", "a", "count", "--attach", "a.pdf", "--resume"));

    const asked = scripted.requests.length;
    const added = await agentServe(["eval", "add", id], { cwd });
    expect(added).toMatchObject({ code: 0, stderr: expect.stringMatching(/^[^\n]*a real caller's text[^\n]*\n$/) });
    const file = readdirSync(join(cwd, "evals")).find((name) => name.endsWith(".yaml"));
    expect(parse(read(cwd, "evals", file)).tests).toMatchObject([
      {
        memory: { a: { "/memories/MEMORY.md": "Ann" } },
        history: { a: { length: 4 } },
        assert: [
          { type: "contains", value: "It is 1" },
          { type: "trajectory:tool-used", value: "maps__increment" },
        ],
      },
    ]);
    const starts = upstream.pids().length;
    writeFiles(cwd, { [`evals/${file.replace(".yaml", ".recordings")}/gone.json`]: "{}" });
    expect(await agentServe(["eval", "--mode", "replay"], { cwd })).toMatchObject({
      code: 0,
      stderr: expect.stringMatching(/^[^\n]*gone\.json is the recording of no test[^\n]*\n$/),
    });
    expect([upstream.pids().length, scripted.requests.length]).toEqual([starts, asked]);

    writeFiles(cwd, { "agents/a.md": card(fields, "Be loud.") });
    const { code, stdout } = await cli(cwd, scripted, "runs", "replay", id);
    expect([code, stdout]).toEqual([0, expect.stringMatching(/It is 1 +\| It is 1\nnot run, .*: maps__echo \{\}\n$/)]);
    expect(upstream.events("tools/call")).toHaveLength(1);
  });

  test("keeps the claims that its card quotes and no others, and says so if the card has come to need one more", async () => {
    const store = `sqlite:${join(workspace(), "s.db")}`;
    const cards = { a: { body: "For {{caller.claims.org.team}}", model: "passthrough" } };
    const { start, harness, folder: cwd } = await openHarness({ cards, script: [], store, config: parse(CONFIG) });
    const claims = { org: { team: "red" }, email: "ann@example.com" };
    const { id, ended } = await start("a", "hi", { principal: { name: "ann", claims } });
    await ended;
    expect(JSON.stringify(await harness.runs.record(id, "operator"))).not.toContain(claims.email);

    const run = (...words) => agentServe([...words, id, "--store", store], { cwd });
    expect(await run("eval", "add")).toMatchObject({ code: 0 });
    const file = readdirSync(join(cwd, "evals")).find((name) => name.endsWith(".yaml"));
    expect(parse(read(cwd, "evals", file)).tests[0].caller).toEqual({ name: "ann", claims: { org: claims.org } });
    expect(await run("runs", "replay")).toMatchObject({ code: 0 });
    writeFiles(cwd, { "agents/a.md": card({ model: "passthrough" }, "{{caller.claims.email}}") });
    expect((await run("runs", "replay")).stderr).toContain("without the claim for {{caller.claims.email}}");
  });

  test("whose text was not kept is refused", async () => {
    const cwd = workspace({ "agent-serve.yaml": CONFIG, "agents/a.md": card({ model: "passthrough" }) });
    const id = idOf(await agentServe(["run", "a", "hi", "--record", "metadata"], { cwd }));
    expect(await agentServe(["eval", "add", id], { cwd })).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("--record"),
    });
    expect(existsSync(join(cwd, "evals"))).toBe(false);
  });
});

test("in a program of the user's own, eval is a command only where it was no agent and no message", async () => {
  const library = pathToFileURL(join(LAUNCHER, "../../dist/index.js"));
  const cwd = workspace({
    "program.mjs": `import { defineAgent, main } from "${library}";
      await main([defineAgent({ name: process.env.NAME, model: "passthrough" })]);`,
    "evals/a.yaml": suite([says("hi")]),
  });
  const run = async (NAME, ...args) => (await agentServe(args, { cwd, env: { NAME }, launcher: "program.mjs" })).stdout;
  expect(await Promise.all([run("eval", "eval", "evals"), run("poet", "eval", "this"), run("poet", "eval")])).toEqual([
    "evals\n",
    "eval this\n",
    expect.stringContaining("1 passed"),
  ]);
});
