import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { compileSchema } from "../../src/base/json-schema.ts";
import { evalEditorSchema } from "../../src/evals/suite-schema.ts";
import { expandText } from "../../src/project/config/variables.ts";
import { editorSchemas } from "../../src/project/editor-schemas.ts";
import { formatProblem } from "../../src/project/files/problem.ts";
import { load, loadCard, places, wording } from "../support/project.js";
import { card, workspace } from "../support/workspace.js";

const withConfig = (text, options) => load({ "agent-serve.yaml": text }, options);
const retries = async (files, options) => (await load(files, options)).config.llmRetries;

describe("which files are read", () => {
  test("--config-path beats home, which beats the workspace", async () => {
    const files = {
      "fastagent.config.yaml": "llm_retries: 5",
      ".fast-agent/fast-agent.yaml": "llm_retries: 6",
      "c.yaml": "llm_retries: 7",
    };
    expect(await retries(files, { configPath: "c.yaml" })).toBe(7);
    expect(await retries(files)).toBe(6);
    expect(await retries(files, { home: false })).toBe(5);
  });

  test("two configs in a folder are an error, unless one is ours", async () => {
    expect(places(await load({ "fast-agent.yaml": "", "fastagent.config.yaml": "" }))).toEqual([
      "fastagent.config.yaml invalid_config",
    ]);
    const project = await load({ "fast-agent.yaml": "", "agent-serve.yaml": "llm_retries: 9" });
    expect([project.config.llmRetries, places(project, "warnings")]).toEqual([9, ["fast-agent.yaml ignored_file"]]);
  });

  test("a config of ours that one in home hides is pointed out", async () => {
    const project = await load({ ".fast-agent/fast-agent.yaml": "", "agent-serve.yaml": "" });
    expect(places(project, "warnings")).toEqual(["agent-serve.yaml ignored_file"]);
  });

  test("a missing --config-path only warns", async () => {
    const project = await load({}, { configPath: "gone.yaml" });
    expect([project.errors, places(project, "warnings")]).toEqual([[], ["gone.yaml missing_file"]]);
  });

  test("secrets are merged over the config, and both are private", async () => {
    const project = await load({
      "fast-agent.yaml":
        "openai: { base_url: b, api_key: old }\nmcp: { servers: { s: { command: x, env: { A: 1.10 } } } }",
      "fast-agent.secrets.yaml": "\uFEFFopenai:\r\n  api_key: new\r\nmcp: { servers: { s: { env: { B: 007 } } } }",
    });
    expect(project.config.providers).toEqual({ openai: { base_url: "b", api_key: "new" } });
    expect(project.config.servers.s.env).toEqual({ A: "1.10", B: "007" });
    expect(project.privateFiles).toEqual(
      [".env", "fast-agent.yaml", "fast-agent.secrets.yaml"].map((name) => join(project.workspace, name)),
    );
  });

  test("a mistake in a secrets file is placed there, and quotes none of it", async () => {
    const project = await load({
      "agent-serve.yaml": "",
      "agent-serve.secrets.yaml": "\nopenai:\n  api_key: [sk-hidden\n",
    });
    expect(places(project)).toEqual(["agent-serve.secrets.yaml:3 invalid_yaml"]);
    expect(wording(project.errors)).not.toContain("hidden");
  });

  test("agent_cards stands in for the flag", async () => {
    const files = { "agent-serve.yaml": "agent_cards: mine", "mine/a.md": card(), "other/b.md": card() };
    expect((await load(files)).cards).toMatchObject([{ name: "a" }]);
    expect((await load(files, { agentCards: ["other"] })).cards).toMatchObject([{ name: "b" }]);
  });
});

describe("home", () => {
  test.each([
    [{}, {}, ".agent-serve"],
    [{ ".fast-agent/x": "" }, {}, ".fast-agent"],
    [{ ".fast-agent/x": "", ".agent-serve/x": "" }, {}, ".agent-serve"],
    [{ "agent-serve.yaml": "home: state" }, {}, "state"],
    [{ "agent-serve.yaml": "home: state" }, { home: "flag" }, "flag"],
    [{}, { env: { FAST_AGENT_HOME: "variable" } }, ".agent-serve"],
  ])("with %j and %j is %s", async (files, options, folder) => {
    const { home, workspace } = await load(files, options);
    expect(home).toBe(join(workspace, folder));
  });

  test("has cards that are found without flags, unless --no-home", async () => {
    const files = { ".agent-serve/agent-cards/a.md": card(), ".agent-serve/tool-cards/t.md": card() };
    expect((await load(files)).cards).toMatchObject([
      { name: "a", agents: ["t"] },
      { name: "t", toolOnly: true },
    ]);
    expect((await load(files, { home: false })).cards).toMatchObject([{ name: "agent", agents: [] }]);
  });

  test("comes from the environment when no workspace is named", async () => {
    const folder = workspace();
    expect((await load({}, { workspace: undefined, env: { FAST_AGENT_HOME: folder } })).home).toBe(folder);
  });

  test("is not made by loading", async () => {
    expect(readdirSync((await load()).workspace)).toEqual([]);
  });
});

test("a model overlay has its own address, key and options, and never its provider's key", async () => {
  const overlay = (name, auth) =>
    `name: ${name}\nprovider: openai\nmodel: m\ndefaults: { temperature: 0.5 }\nconnection: { base_url: u, ${auth} }`;
  const project = await load({
    ".agent-serve/model-overlays/a.yaml": overlay("a", "secret_ref: mine"),
    ".agent-serve/model-overlays/b.yaml": overlay("b", "api_key_env: GONE"),
    ".agent-serve/model-overlays.secrets.yaml": "mine: { api_key: k }",
  });
  expect(project.config.modelOverlays).toMatchObject({
    a: { model: "openai.m?temperature=0.5", baseUrl: "u", apiKey: "k" },
    b: { apiKey: "" },
  });
  expect(places(project, "warnings")).toEqual([".agent-serve/model-overlays/b.yaml:5 missing_key"]);
});

describe("variables", () => {
  test.each([
    ["${A}/${GONE}/$A", "a/${GONE}/$A"],
    ["${GONE:http://h:1}", "http://h:1"],
    ["${GONE:-x}", "x"],
    ["${EMPTY:x}|${EMPTY:-x}", "|x"],
    ["${GONE:}", ""],
    ["${A:-${GONE}}|${GONE:-<${A}>}|${GONE:-${LOST:-x}}", "a|<a>|x"],
  ])("%s gives %j", (text, expected) => {
    expect(expandText(text, { A: "a", EMPTY: "" })).toBe(expected);
  });

  test("the environment beats .env", async () => {
    const { env } = await load(
      { ".env": '\uFEFFA=file\r\nexport B="two words" # note\r\n' },
      { env: { A: "process" } },
    );
    expect(env).toEqual({ A: "process", B: "two words" });
  });

  test("a line of .env that sets nothing is pointed out, and not quoted", async () => {
    const lines = ["# keys", "set A=hunter2", '$env:B="hunter2"', 'PEM="one', "two", 'three" # a key', "", "hunter2"];
    const project = await load({ ".env": lines.join("\n") });
    expect(project.env).toEqual({ PEM: "one\ntwo\nthree" });
    expect(places(project, "warnings")).toEqual([2, 3, 8].map((line) => `.env:${line} unread_line`));
    expect(wording(project.warnings)).not.toContain("hunter2");
  });

  test("a setting that the files lack comes from the environment", async () => {
    const env = { LLM_RETRIES: "4", ANTHROPIC__API_KEY: "k", ANTHROPIC__BASE_URL: "lost", LIMITS__MAX_RUNS: "3" };
    const { config } = await withConfig("anthropic: { base_url: kept }", { env });
    expect(config).toMatchObject({
      llmRetries: 4,
      limits: { maxRuns: 3 },
      providers: { anthropic: { api_key: "k", base_url: "kept" } },
    });
    expect(places(await withConfig("", { env: { LLM_RETRIES: "many" } }))).toEqual(["$LLM_RETRIES invalid_field"]);
  });

  test("a key whose variable is unset is no key", async () => {
    expect((await withConfig("openai:\n  api_key: ${GONE}")).config.providers.openai).toEqual({});
  });
});

describe("choosing a model", () => {
  const config =
    "default_model: $system.default\nmodel_references:\n  system: { default: usual, fast: $my.quick, loop: $system.loop }\n  my: { quick: quick }";

  test.each([
    ["own", { model: "flag" }, "own"],
    [undefined, { model: "flag" }, "flag"],
    [undefined, { env: { FAST_AGENT_MODEL: "variable" } }, "usual"],
    ["$system.fast", { model: "flag" }, "quick"],
    ["$system.default", { model: "flag" }, "flag"],
    ["$system.gone", { model: "flag" }, "flag"],
    ["$system.loop", {}, "usual"],
    [undefined, { model: "$system.fast" }, "quick"],
    ["own", { forceModel: "forced" }, "forced"],
  ])("a card's %s under %j is %s", async (model, options, expected) => {
    expect((await loadCard(card({ model }), options, { "agent-serve.yaml": config })).model).toBe(expected);
  });

  test("the environment comes last, and there is no built-in model", async () => {
    expect((await loadCard(card(), { env: { FAST_AGENT_MODEL: "variable" } })).model).toBe("variable");
    expect((await loadCard(card())).model).toBeUndefined();
  });

  test("--force-model drops the card's key and its other models", async () => {
    const read = await loadCard(card({ model: "own", api_key: "k", fallback_models: ["b"], subagent_model: "c" }), {
      forceModel: "forced",
    });
    expect(read).toMatchObject({ apiKey: undefined, fallbackModels: [], subagentModel: undefined });
  });
});

describe("settings", () => {
  test("of a provider may be spelt like any other field", async () => {
    const project = await withConfig("OpenAI: { apiKey: 123, base-url: u }\ngroq:\n  apiKey: ${GONE}");
    expect(project.config.providers).toEqual({ openai: { api_key: "123", base_url: "u" }, groq: {} });
    expect(project.warnings).toEqual([]);
  });

  test("are read in their units", async () => {
    const text = [
      "compaction: { auto: off, keepTurns: 0 }",
      "shell_execution: { timeout_seconds: 2m }",
      "budget: { tokens: 10_000 }",
      "profiles: { openai: { excluded_tools: 'ls, grep', general_purpose_subagent: { enabled: false } } }",
      "harness_app: { entrypoint: './app.ts:create' }",
      "logger: { level: error }",
    ].join("\n");
    const { config, workspace, warnings } = await load({ "agent-serve.yaml": text, "app.ts": "" });
    expect(warnings).toEqual([]);
    expect(config).toMatchObject({
      compaction: { auto: false, keepTurns: 0, threshold: 0.85 },
      shell: { timeoutSeconds: 120 },
      budget: { tokens: 10_000 },
      profiles: { openai: { excludedTools: ["ls", "grep"], generalPurposeSubagent: false } },
      harnessApp: { path: join(workspace, "app.ts"), exportName: "create" },
    });
  });

  test.each([
    ["profiles: { openai: { excluded_middleware: [x] } }", "excluded_tools"],
    ["mcp: { targets: [] }", "mcp.servers"],
    ["harness_app: { entrypoint: 'app:create' }", "app.ts:create"],
    ["limits: { max_runs: 0 }", "limits.max_runs"],
    ["shell_execution: { timeout_seconds: soon }", "2m"],
    ["anthropic: { cache_ttl: 2h }", "anthropic.cache_ttl"],
    ["default_environment: docker", "--sandbox"],
  ])("%s is refused", async (line, words) => {
    const { errors } = await withConfig(`\n${line}`);
    expect(errors.map(formatProblem)).toEqual([expect.stringMatching(/agent-serve\.yaml:2: /)]);
    expect(wording(errors)).toContain(words);
  });

  test.each([
    ["defualt_model: x", 'Did you mean "default_model"'],
    ["antropic: { api_key: x }", 'Did you mean "anthropic"'],
    ["openai: { base_uri: x }", 'Did you mean "base_url"'],
    ["ollama: { base_url: x }", 'Did you mean "generic"'],
    ["together: { api_key: x }", 'provider is "generic"'],
    ["model: sonnet", 'Did you mean "default_model"'],
    ["limits: { max_run: 1 }", 'Did you mean "max_runs"'],
    ["shell_execution: { tool_profile: native }", "no effect"],
    ["otel: { enabled: true }", "OTEL_"],
  ])("%s warns", async (line, words) => {
    expect(wording((await withConfig(line)).warnings)).toContain(words);
  });
});

describe("the schemas for editors", () => {
  test("are current; if not, run scripts/write-schemas.js", () => {
    const folder = new URL("../../schemas/", import.meta.url);
    const shipped = readdirSync(folder).map((name) => [name, JSON.parse(readFileSync(new URL(name, folder), "utf8"))]);
    expect(Object.fromEntries(shipped)).toEqual({ ...editorSchemas(), "eval.schema.json": evalEditorSchema() });
  });

  test.each([
    ["card", { servers: "a, b", builtin_tools: "deep", mcp_connect: { s: { target: "x" } } }, { servrs: [] }],
    ["card", { type: "MAKER", worker: "w" }, { type: "chain" }],
    ["config", { mcp: { servers: { s: { command: "x" } } } }, { mcp: { servers: { s: { comand: "x" } } } }],
  ])("take the %s %j and mark %j", async (kind, good, bad) => {
    const check = await compileSchema(editorSchemas()[`${kind}.schema.json`]);
    expect([await check(good), await check(bad)]).toEqual([undefined, expect.any(String)]);
  });
});

describe("settings that limit what is spent or kept", () => {
  test("a misspelt budget is an error, in the config and on a card", async () => {
    for (const slip of ["budget: { tokns: 5 }", "budget: { dollars: 1 }", "budjet: { tokens: 5 }"]) {
      expect(places(await withConfig(slip))).toEqual(["agent-serve.yaml:1 unknown_field"]);
      expect(places(await load({ "agents/a.md": `---\n${slip}\n---\nHi` }))).toEqual(["agents/a.md:2 unknown_field"]);
    }
    expect(wording((await withConfig("budget: { tokns: 5 }")).errors)).toContain('Did you mean "tokens"?');
    expect((await load({ "agents/a.md": "---\nwidget: 1\n---\nHi" })).errors).toEqual([]);
  });

  test("budget.usd is a positive number", async () => {
    expect((await loadCard("---\nbudget: { USD: 0.25, toolCalls: 2 }\n---\nHi")).budget).toEqual({
      usd: 0.25,
      toolCalls: 2,
    });
    expect(places(await withConfig("budget: { usd: 0 }"))).toEqual(["agent-serve.yaml:1 invalid_field"]);
  });

  test("record takes one of three words, and is unset by default", async () => {
    const record = async (text) => (await withConfig(text)).config.record;
    expect([await record("record: off"), await record("record: Metadata"), await record("")]).toEqual([
      "off",
      "metadata",
      undefined,
    ]);
    expect(places(await withConfig("record: none"))).toEqual(["agent-serve.yaml:1 invalid_field"]);
    expect(places(await withConfig("recrod: off"))).toEqual(["agent-serve.yaml:1 unknown_field"]);
  });
});
