import { chmodSync, existsSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";
import { describe, expect, test } from "vitest";
import { silentLog } from "../../src/base/log.ts";
import { rerun } from "../../src/evals/stored-run.ts";
import { ANONYMOUS } from "../../src/harness/harness.ts";
import { project } from "../cli/support.js";
import { openHarness } from "../support/harness.js";
import { expectToEnd, isRunning } from "../support/processes.js";
import { agentServe, serveHttp } from "../support/serve.js";
import { workspace, writeFiles } from "../support/workspace.js";

const MOCK = fileURLToPath(new URL("../support/mock-engine.js", import.meta.url));
const TOOLS = { "tools.js": "export const add = ({ a, b }) => String(a + b);" };
const ADDS = { function_tools: ["../tools.js:add"] };

/** An entry of `acp_agents` that plays these turns, and what it has been sent. */
function mockEngine(turns = [], manner = {}) {
  const LOG = join(workspace(), "log");
  const entries = () => (existsSync(LOG) ? readFileSync(LOG, "utf8").trimEnd().split("\n").map(JSON.parse) : []);
  const having = (key) => entries().filter((entry) => key in entry);
  const sent = (name) => entries().flatMap(({ method, params }) => (method === name ? [params] : []));
  return {
    entry: {
      command: process.execPath,
      args: [MOCK],
      env: { LOG, PLAY: JSON.stringify(turns), MANNER: JSON.stringify(manner) },
    },
    ...{ having, sent },
    prompts: () => sent("session/prompt").map(({ prompt }) => prompt[0].text),
    until: (key, count = 1) => expect.poll(() => having(key).length, { timeout: 30_000 }).toBeGreaterThanOrEqual(count),
  };
}

async function onEngine(turns, { card, cards, manner, name = "mock", files, config, ...options } = {}) {
  const engine = mockEngine(turns, manner);
  const opened = await openHarness({
    cards: { helper: { model: `acp.${name}`, body: "Be brief.", ...card }, ...cards },
    config: { acp_agents: { [name]: engine.entry }, ...config },
    files: { ...TOOLS, ...files },
    script: [],
    ...options,
  });
  return { ...opened, engine };
}

const toolSteps = (run) => run.view().steps.filter(({ kind }) => kind === "tool");

describe("an engine's turn", () => {
  test("has the instruction and the history, in the workspace, and its processes end with it", async () => {
    const { call, engine, folder } = await onEngine([[{ spawn: true }, { say: "Hel" }, { say: "lo." }]]);
    expect(await call("helper", "First.")).toMatchObject({ state: "completed", text: "Hello." });
    await call("helper", "/logout");
    const [first, second] = engine.prompts();
    expect(first).toBe("<instructions>\nBe brief.\n</instructions>\n\nFirst.");
    expect(second).toMatch(/<user>\s+First\..*<assistant>\s+Hello\..*The user writes:\s+\/logout$/s);
    expect(engine.sent("session/new")[0]).toEqual({ cwd: folder, mcpServers: [] });
    expect(engine.having("pid").map(({ pid }) => isRunning(pid))).toEqual([false, false]);
    expect(engine.having("env")[0].env).not.toHaveProperty("GENERIC_BASE_URL");
    await expectToEnd(...engine.having("child").map(({ child }) => child));
  });

  test("is not started to run a stored run again, which must have no side effects", async () => {
    const { harness, engine } = await onEngine([[{ say: "Hello." }]]);
    const run = await harness.run({ input: { arguments: { message: "Hi." } }, principal: ANONYMOUS, front: "rest" });
    await run.result;
    const record = await harness.runs.record(run.id, "operator");
    await expect(rerun({ record, project: harness.project, log: silentLog })).rejects.toThrow("runs on an engine");
    expect(engine.prompts()).toHaveLength(1);
  });

  test("shows its steps, plan and usage, and answers with what it said after the last step", async () => {
    const read = { toolCallId: "1", kind: "read", title: "Read a.txt", rawInput: { path: "a.txt" } };
    const content = [{ type: "content", content: { type: "text", text: "alpha" } }];
    const entries = [{ content: "Look", status: "completed", priority: "high" }];
    const usage = { totalTokens: 130, inputTokens: 20, outputTokens: 10, cachedReadTokens: 100 };
    const { start, engine } = await onEngine(
      [
        [
          { say: "Let me look." },
          { update: { sessionUpdate: "plan", entries } },
          { update: { sessionUpdate: "tool_call", ...read } },
          { update: { sessionUpdate: "tool_call_update", toolCallId: "1", status: "completed", content } },
          { say: "It is alpha." },
          { end: { stopReason: "end_turn", usage } },
        ],
      ],
      { manner: { capabilities: { sessionCapabilities: { systemPrompt: {} } } } },
    );
    const run = await start("helper", "Go.");
    expect(await run.ended).toMatchObject({ text: "It is alpha.", usage: { inputTokens: 120, outputTokens: 10 } });
    expect(toolSteps(run)).toMatchObject([
      { name: "read", source: "engine", state: "completed", input: { title: "Read a.txt" }, output: "alpha" },
    ]);
    expect(run.view().plan).toEqual([{ content: "Look", status: "completed" }]);
    expect(engine.sent("session/new")[0].systemPrompt.content).toEqual([{ type: "text", text: "Be brief." }]);
    expect(engine.prompts()).toEqual(["Go."]);
  });

  test("an answer that does not fit the schema is repaired in the same session", async () => {
    const tool_output_schema = { type: "object", properties: { total: { type: "integer" } }, required: ["total"] };
    const { call, engine } = await onEngine([[{ say: "Five" }], [{ say: '{"total":5}' }]], {
      card: { tool_output_schema },
    });
    expect((await call("helper", "Count.")).structured).toEqual({ total: 5 });
    expect(engine.prompts()).toEqual([
      expect.stringContaining('"total"'),
      expect.stringMatching(/^That answer cannot/),
    ]);
    expect(engine.having("pid")).toHaveLength(1);
  });

  test("a router can decide on one, which may do nothing but answer", async () => {
    const { call, engine, folder } = await onEngine(
      [
        [
          { ask: { kind: "read" } },
          { update: { sessionUpdate: "tool_call", toolCallId: "t", title: "" } },
          { say: '{"agent":"b"}' },
        ],
      ],
      {
        card: { type: "router", agents: ["a", "b"] },
        cards: { a: {}, b: {} },
        script: ({ messages }) => `I am ${messages[0].content}`,
      },
    );
    expect((await call("helper", "Go.")).text).toContain("I am b");
    expect(engine.sent("session/new")[0].cwd).not.toBe(folder);
  });

  test.each([
    ["a cancel", {}, "cancelled"],
    ["its time budget", { budget: { seconds: 2 } }, "limit_reached"],
  ])("ends with %s", async (_, card, code) => {
    const { start, engine } = await onEngine([[{ spawn: true }, { hang: true }]], { card });
    const cancelling = new AbortController();
    const run = await start("helper", "Go.", { signal: cancelling.signal });
    if (code === "cancelled") await engine.until("hanging").then(() => cancelling.abort());
    expect((await run.ended).error.code).toBe(code);
    await expectToEnd(
      ...engine.having("pid").map(({ pid }) => pid),
      ...engine.having("child").map(({ child }) => child),
    );
    if (code === "cancelled") expect(engine.sent("session/cancel")).toHaveLength(1);
  });

  test.each([
    [[{ say: "Half" }, { die: "out of memory" }], /ended \(exit code 3\).*out of memory/],
    [[{ say: "Half" }, { end: { stopReason: "max_tokens" } }], /limit of tokens/],
    [[{ say: "No" }, { end: { stopReason: "refusal" } }], /refused/],
    [[{ flood: 9 }], /more than 8000000 characters/],
    [[{ noise: 129 }], /more than 128 MiB/],
    [[{ repeat: [10_001, { sessionUpdate: "plan", entries: [] }] }], /more than 10000 plans/],
  ])("is no answer after %j, and is not tried again", async (moves, message) => {
    const { call, engine } = await onEngine([moves]);
    expect(await call("helper", "Go.")).toMatchObject({ state: "failed", text: expect.stringMatching(message) });
    expect(engine.prompts()).toHaveLength(1);
  });

  test("is not repeated after a crash, which also ends its processes", async () => {
    const engine = mockEngine([[{ hang: true }]]);
    const cwd = project({ helper: { model: "acp.mock" } }, { config: { acp_agents: { mock: engine.entry } } });
    const first = await serveHttp([], { cwd });
    const body = JSON.stringify({ prompt: "Go.", background: true });
    const post = { method: "POST", headers: { "content-type": "application/json" }, body };
    const { id } = await (await fetch(`${first.url}/api/agents/helper/runs`, post)).json();
    await engine.until("hanging");
    await first.stop("SIGKILL");
    await expectToEnd(engine.having("pid")[0].pid);

    const second = await serveHttp([], { cwd });
    const read = async () => (await fetch(`${second.url}/api/runs/${id}`)).json();
    await expect.poll(async () => (await read()).state, { timeout: 30_000 }).toBe("failed");
    expect(JSON.stringify(await read())).toContain("outcome is unknown");
    expect(engine.having("pid")).toHaveLength(1);
  });
});

describe("lent tools", () => {
  test.each([
    ["HTTP", undefined],
    ["stdio", { capabilities: {} }],
  ])("are listed and called over %s, as steps", async (_, manner) => {
    const { start, engine } = await onEngine([[{ list: true }, { call: ["add", { a: 2, b: 3 }] }]], {
      card: ADDS,
      manner,
    });
    const run = await start("helper", "Go.");
    expect((await run.ended).text).toBe("5");
    expect(
      run
        .view()
        .steps.slice(1)
        .map(({ name, output }) => [name, output]),
    ).toEqual([
      ["acp.mock", "add"],
      ["add", "5"],
      ["acp.mock", "5"],
    ]);
    expect(engine.prompts()).toHaveLength(1);
  });

  test("wait for approval, and only the engine can reach them", async () => {
    const ask = { kind: "other", title: "mcp__card-tools__add" };
    const { start, harness, engine } = await onEngine([[{ ask }, { call: ["add", { a: 2, b: 3 }] }]], {
      card: { ...ADDS, approve: ["add"] },
    });
    const run = await start("helper", "Go.");
    const question = await run.question;
    expect(question).toMatchObject({ tool: "add", arguments: { a: 2, b: 3 } });
    const [{ url }] = engine.sent("session/new")[0].mcpServers;
    expect((await fetch(url, { method: "POST" })).status).toBe(401);
    await harness.runs.answer(run.id, ANONYMOUS, {
      questionId: question.id,
      answer: { action: "decline" },
      by: "person",
    });
    expect((await run.ended).text).toMatch(/did not approve/);
    expect(run.view().steps[1].output).toBe("allow_once ");
  });

  test("a result for which the engine did not wait is told to it, and its answer before that is void", async () => {
    const turns = [[{ abandon: ["add", { a: 2, b: 3 }] }, { say: "It timed out." }], [{ say: "Five." }]];
    const { start, harness, engine } = await onEngine(turns, { card: { ...ADDS, approve: ["add"] } });
    const run = await start("helper", "Go.");
    const question = await run.question;
    process.kill(engine.having("pid")[0].pid, "SIGUSR2");
    await engine.until("stopped");
    await harness.runs.answer(run.id, ANONYMOUS, {
      questionId: question.id,
      answer: { action: "accept" },
      by: "person",
    });
    expect((await run.ended).text).toBe("Five.");
    expect(engine.prompts()[1]).toMatch(/<tool_result name="add">\s+5/);
  });

  test("count against the budget, with the engine's own", async () => {
    const moves = [{ ask: { kind: "think" } }, { call: ["add", { a: 1, b: 1 }] }];
    const { call } = await onEngine([moves], { card: { ...ADDS, budget: { tool_calls: 1 } } });
    expect((await call("helper", "Go.")).text).toMatch(/budget of 1 tool calls/);
  });
});

describe("permission requests", () => {
  const at = (kind, ...paths) => ({ kind, locations: paths.map((path) => ({ path })) });
  const run = (command) => ({ kind: "execute", rawInput: { command } });
  const REQUESTS = {
    think: { kind: "think" },
    read: at("read", "a.txt"),
    edit: at("edit", "a.txt"),
    delete: at("delete", "a.txt"),
    ls: run("ls"),
    rm: run("ls; rm a.txt"),
    fetch: { kind: "fetch" },
    // Never allowed.
    secret: at("read", ".env"),
    outside: at("read", "../elsewhere"),
    oneOutside: at("move", "a.txt", "../b.txt"),
    diff: { kind: "edit", content: [{ type: "diff", path: "../b.txt", newText: "" }] },
    input: { kind: "edit", rawInput: { file_path: "agents/helper.md" } },
    hooks: at("edit", ".claude/settings.json"),
    mode: { kind: "switch_mode" },
    unknown: { title: "Something" },
  };
  const READER = { filesystem: "workspace", builtin_tools: ["read_file"] };

  test.each([
    [{}, {}, "think read"],
    [{ allowWrite: true, allowWeb: true }, {}, "think read edit delete fetch"],
    [{ shell: true }, {}, "think read edit delete ls rm"],
    [{ shell: true }, { ...READER, shell_allow: ["ls"] }, "think read ls"],
    [{ allowWrite: true }, { builtin_tools: ["deep"] }, "think"],
    [{ allowWrite: true }, { builtin_tools: [] }, "think"],
    [{ allowWrite: true }, { tools: "Read" }, "think read"],
    [{ allowWrite: true }, { ...READER, builtin_tools: ["write_file"] }, "think edit"],
    [{ shell: true }, { disallowedTools: "Write, Edit, Bash" }, "think read"],
  ])("with %j, a card with %j allows: %s", async (flags, card, allowed) => {
    const { start } = await onEngine([Object.values(REQUESTS).map((ask) => ({ ask }))], { card, flags });
    const started = await start("helper", "Go.");
    const answers = (await started.ended).text.trim().split(" ");
    const expected = Object.keys(REQUESTS).map((name) =>
      allowed.split(" ").includes(name) ? "allow_once" : "reject_once",
    );
    expect(answers).toEqual(expected);
    expect(toolSteps(started).map(({ state }) => state === "completed")).toEqual(
      expected.map((one) => one === "allow_once"),
    );
  });

  test("approve holds for the engine's own tools, and a command cannot pass for a lent tool", async () => {
    const moves = [{ ask: at("edit", "a.txt") }, { ask: { ...run("add"), title: "card-tools add" } }];
    const { start, harness } = await onEngine([moves], {
      card: { ...ADDS, approve: ["edit_file"] },
      flags: { allowWrite: true },
    });
    const started = await start("helper", "Go.");
    const question = await started.question;
    expect(question).toMatchObject({ source: "engine", arguments: { paths: ["a.txt"] } });
    await harness.runs.answer(started.id, ANONYMOUS, {
      questionId: question.id,
      answer: { action: "decline" },
      by: "person",
    });
    expect((await started.ended).text).toBe("reject_once reject_once ");
    expect(toolSteps(started)[1].output).toContain("--shell");
    expect(harness.agents(ANONYMOUS)[0].annotations.readOnlyHint).toBe(false);
  });

  test("another product's ask holds for a tool that only the engine has", async () => {
    const { start } = await onEngine([[{ ask: at("edit", "a.txt") }]], {
      card: { type: "agent", permission: { edit: "ask" } },
      flags: { allowWrite: true },
    });
    const started = await start("helper", "Go.");
    expect(await Promise.race([started.question, started.ended])).toMatchObject({ tool: "write_file" });
  });

  test("an engine's search of the web is off unless it is granted and needs no approval", async () => {
    const isDenied = async (card, flags) => {
      const { call, engine } = await onEngine([], { name: "gemini", card, flags });
      await call("helper", "Go.");
      return engine.having("policy")[0].policy.includes("google_web_search");
    };
    const web = { allowWeb: true };
    const denied = [isDenied({}, {}), isDenied({ approve: ["web_search"] }, web), isDenied({}, web)];
    expect(await Promise.all(denied)).toEqual([true, true, false]);
  });

  test.each(["cancelled", "end_turn"])(
    "an engine that stops (%s) at a refusal is told why, and goes on",
    async (stopReason) => {
      const turns = [
        [{ say: "I will edit it." }, { ask: { ...at("edit", "a.txt"), silently: true } }, { end: { stopReason } }],
        [{ say: "I could not." }],
      ];
      const { call, engine } = await onEngine(turns);
      expect((await call("helper", "Go.")).text).toBe("I could not.");
      expect(engine.prompts()[1]).toContain("--allow-write");
    },
  );

  test("a known engine that will not enter its restricted mode is not prompted", async () => {
    const manner = {
      modes: { currentModeId: "agent", availableModes: [] },
      errors: { "session/set_mode": { code: -32602, message: "No such mode" } },
    };
    const { call, engine } = await onEngine([], { name: "codex", manner });
    expect((await call("helper", "Go.")).text).toMatch(/restricted mode "read-only"/);
    expect(engine.having("env")[0].env.INITIAL_AGENT_MODE).toBe("read-only");
    expect(engine.prompts()).toEqual([]);
  });
});

describe("choosing an engine", () => {
  test("a missing sign-in, program or name gets the way to mend it, and a fallback may answer", async () => {
    const { call, engine } = await onEngine([], {
      name: "claude",
      manner: { errors: { "session/new": { code: -32000, message: "Authentication required" } } },
      cards: {
        missing: { model: "acp.opencode" },
        slip: { model: "acp.codx" },
        spare: { model: "acp.opencode", fallback_models: ["passthrough"] },
      },
      flags: { env: { PATH: workspace() } },
    });
    expect((await call("helper", "Go.")).error).toMatchObject({
      code: "missing_key",
      message: expect.stringContaining("claude auth login"),
    });
    expect(engine.sent("authenticate")).toEqual([]);
    expect((await call("missing", "Go.")).text).toContain("npm install -g opencode-ai");
    expect((await call("slip", "Go.")).text).toContain('Did you mean "codex"');
    expect((await call("spare", "Go.")).text).toBe("Go.");
  });

  test("one that is installed is mentioned, and never started", async () => {
    const bin = workspace({ codex: "#!/bin/sh\ntouch started\n" });
    chmodSync(join(bin, "codex"), 0o755);
    const options = { cwd: workspace(), env: { PATH: `${bin}${delimiter}${process.env.PATH}` } };
    const offer = "--model acp.codex, after npm install -g @agentclientprotocol/codex-acp";
    expect((await agentServe(["init"], options)).stdout).toContain(offer);
    expect(await agentServe(["run", "assistant", "Hi"], options)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(offer),
    });
    expect(existsSync(join(options.cwd, "started"))).toBe(false);
  });

  test("a server that others can reach refuses it, at the start and at a reload", async () => {
    const cwd = project({ helper: { fallback_models: ["acp.codex"] } });
    const publicly = ["--public-url", "https://agents.example.com", "--allow-anonymous"];
    const refused = await agentServe(["--port", "0", ...publicly], { cwd });
    expect(refused.stderr).toMatch(/others can reach.*Give helper/);
    expect(refused.code).not.toBe(0);

    writeFiles(cwd, { "agents/helper.md": "---\n---\nHelp." });
    const server = await serveHttp([...publicly, "--reload"], { cwd });
    writeFiles(cwd, { "agents/helper.md": "---\nmodel: ACP.codex\n---\nHelp." });
    server.child.kill("SIGHUP");
    await server.waitForStderr(/Nothing was reloaded.*others can reach/);
  });

  test("a server that an engine started, with nothing but its PATH, does not start that engine", async () => {
    const { call, engine } = await onEngine([]);
    await call("helper", "Go.");
    const inner = await onEngine([], { flags: { env: { PATH: engine.having("env")[0].env.PATH } } });
    expect((await inner.call("helper", "Go.")).text).toMatch(/call itself without end/);
    expect(inner.engine.having("pid")).toEqual([]);
  });

  test("only so many run at once, which ends one that calls this server over HTTP", async () => {
    const { start, call, engine } = await onEngine([[{ hang: true }]], {
      card: { use_history: false },
      scope: "request",
    });
    await Promise.all(Array.from({ length: 8 }, () => start("helper", "Go.")));
    await engine.until("hanging", 8);
    expect((await call("helper", "Go.")).error.code).toBe("overloaded");
  });
});
