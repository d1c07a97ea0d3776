import { existsSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { calls, callThenRelay, openHarness, toolNames } from "../support/harness.js";
import { httpUpstream } from "../support/mock-upstream.js";
import { load, places, wording } from "../support/project.js";
import { agentServe } from "../support/serve.js";
import { card, workspace } from "../support/workspace.js";

const READ = "ls read_file glob grep";
const ALL = "ls read_file write_file edit_file glob grep execute";
const FLAGS = { allowWrite: true, shell: true };
const folderOf = (path) => path.replace(/\/[^/]+$/, "");
const textOf = (fields) => (typeof fields === "string" ? fields : card(fields));
const toml = (lines) => `name = "a"\ndescription = "Looks."\n${lines}\ndeveloper_instructions = """\nOne.\nTwo.\n"""\n`;

const read = (path, fields, options = FLAGS, files = {}) =>
  load({ [path]: textOf(fields), ...files }, { agentCards: [folderOf(path)], ...options });

/** A harness on one file of another product, whose agent is called `a`. */
const open = (path, fields, { script = () => "ok", flags, files, ...rest } = {}) =>
  openHarness({
    cards: {},
    files: { [path]: textOf(fields), ...files },
    flags: { agentCards: [folderOf(path)], ...flags },
    script,
    ...rest,
  });

async function firstRequest(...args) {
  const { call, model } = await open(...args);
  expect((await call("a", "go")).text).toBe("ok");
  return { tools: toolNames(model.requests[0]), system: model.requests[0].messages[0].content };
}

describe("under --allow-write --shell", () => {
  const [claude, opencode, kiro] = [".claude/agents/a.md", ".opencode/agents/a.md", ".kiro/agents/a.md"];
  const rule = (capability, effect, match) => ({ capability, effect, match });

  test.each([
    [opencode, { mode: "subagent" }, ALL],
    [opencode, { mode: "subagent", permission: { edit: "deny", bash: "deny" } }, READ],
    [opencode, { permission: { edit: "deny", bash: "deny" }, tools: { webfetch: false } }, READ],
    [opencode, { permission: { "*": "deny", read: "allow" } }, "read_file"],
    [opencode, { permission: { read: "allow", "*": "deny" } }, ""],
    [opencode, { permission: "deny" }, ""],
    [opencode, { tools: { read: true, write: false, bash: false } }, READ],
    [opencode, { permission: { edit: { "*": "deny", "docs/*": "allow" }, bash: "deny" } }, READ],
    [opencode, { permission: { read: { "*.key": "deny" }, edit: "deny", bash: "deny" } }, "ls glob"],
    [opencode, { permission: { edit: "deny", external_directory: "deny" } }, READ],
    [opencode, { permissions: ["edit", "shell"].map((action) => ({ action, resource: "*", effect: "deny" })) }, READ],
    ["anywhere/a.md", { mode: "subagent", permission: { Edit: "Deny", BASH: "deny" } }, READ],
    [".cursor/agents/a.md", { model: "inherit" }, ALL],
    [".cursor/agents/a.md", { model: "inherit", readonly: true }, READ],
    [".cursor/agents/a.md", { readonly: "yes", shell: true, builtin_tools: ["delete", "ls"] }, "ls"],
    ["anywhere/a.md", { type: "agent", readonly: true, builtin_tools: ["ls", "write_file"] }, "ls"],
    [claude, { permissionMode: "plan" }, READ],
    [claude, { permissionMode: "paln" }, READ],
    [claude, { permissionMode: "acceptEdits" }, ALL],
    [claude, { isolation: "worktree" }, READ],
    [claude, { hooks: { PreToolUse: [{ matcher: "Bash|Edit|Write", hooks: [] }] } }, READ],
    [claude, { hooks: { PreToolUse: [{ hooks: [] }] } }, ""],
    [claude, { tools: "Read(src/**), Glob" }, "glob"],
    [
      ".gemini/agents/a.md",
      { tools: ["read_file", "list_directory", "glob", "grep_search", "replace", "run_shell_command"] },
      "ls read_file edit_file glob grep execute",
    ],
    [".codex/agents/a.toml", toml(""), ALL],
    [".codex/agents/a.toml", toml('sandbox_mode = "read-only"'), READ],
    [".codex/agents/a.toml", toml('sandbox_mode = "workspace-write"'), "ls read_file write_file edit_file glob grep"],
    [".codex/agents/a.toml", toml('default_permissions = ":read-only"'), READ],
    [".codex/agents/a.toml", toml("features.shell_tool = false"), "ls read_file write_file edit_file glob grep"],
    [".codex/agents/a.toml", toml("tools.view_image = true"), ALL],
    [claude, { "allowed-tools": "Read, Grep" }, "read_file grep"],
    [kiro, { allowedTools: ["read"] }, ALL],
    ["anywhere/a.md", { type: "agent", isolation: "worktree", builtin_tools: ["ls", "write_file"] }, "ls"],
    [kiro, { tools: ["read", "write", "shell"], excludedTools: ["write", "shell"] }, READ],
    [kiro, { permissions: [rule("fs_write", "deny"), rule("shell", "deny"), rule("all", "allow")] }, READ],
    [kiro, { permissions: { rules: [rule("fs_write", "deny", ["*.lock"]), rule("shell", "deny")] } }, READ],
    [
      ".kiro/agents/a.json",
      JSON.stringify({
        prompt: "Hi",
        tools: ["fs_read", "execute_bash"],
        toolsSettings: { execute_bash: { deniedCommands: ["rm\\s+-rf"] } },
      }),
      READ,
    ],
  ])("%s with %j has %j", async (path, fields, tools) => {
    const { cards, errors, warnings } = await read(path, fields);
    expect([...errors, ...warnings.filter(({ code }) => code === "unknown_field")]).toEqual([]);
    expect(cards[0].builtinTools.join(" ")).toBe(tools);
  });

  test.each([
    [{ permission: { edit: "never" } }, '"never"'],
    [{ permission: { bsah: "deny" } }, 'Did you mean "Bash"?'],
    [{ permision: { edit: "deny" } }, 'Did you mean "permission"?'],
    [{ permissions: [{ effect: "deny" }] }, '"capability"'],
    [{ disalowedTools: "Bash" }, 'Did you mean "disallowedTools"?'],
  ])("the unclear restriction %j stops the start", async (fields, cause) => {
    expect(wording((await read(opencode, fields)).errors)).toContain(cause);
  });

  test.each(['web_search = "disabled"', "tools.web_search = false"])("Codex's %s takes the web away", async (line) => {
    const { cards } = await read(".codex/agents/a.toml", toml(line), { allowWeb: true });
    expect(cards[0].builtinTools.join(" ")).toBe(READ);
  });

  test("a hook withholds the tool that it guards from a card of ours too", async () => {
    const fields = { type: "agent", builtin_tools: ["ls"], hooks: { PreToolUse: [{ matcher: "Bash" }] } };
    expect((await read("anywhere/a.md", fields)).cards[0].builtinTools).toEqual(["ls"]);
  });

  test("--subagents does not give a task tool that the file denies", async () => {
    const { cards } = await read(opencode, { permission: { task: "deny" } }, { subagents: true });
    expect(cards[0].builtinTools.join(" ")).toBe(READ);
  });

  test("ask makes the call wait for a person", async () => {
    const script = callThenRelay("write_file", { file_path: "x", content: "y" });
    const { start, folder } = await open(opencode, { permission: { edit: "ask" } }, { script, flags: FLAGS });
    expect(await (await start("a", "go")).question).toMatchObject({ kind: "approval", tool: "write_file" });
    expect(existsSync(join(folder, "x"))).toBe(false);
  });
});

test("a Codex file gives its name, description and prompt, and other TOML is passed over", async () => {
  const text = `\uFEFF${toml("").replaceAll("\n", "\r\n")}`;
  const project = await read("any/x.toml", text, {}, { "any/pyproject.toml": "[project]" });
  expect(project.cards).toMatchObject([{ name: "a", description: "Looks.", instruction: ["One.\nTwo."] }]);
  expect(places(await read(".codex/agents/a.toml", 'name = "a"\nmodel ='))).toContain(
    ".codex/agents/a.toml:2 invalid_yaml",
  );
});

test.each([
  [".codex/agents/a.toml", ""],
  [".codex/agents/a.toml", "\uFEFF# To do\r\n"],
  [".kiro/agents/a.json", "{}"],
])("%s that holds %j is no agent, and the others are served", async (path, text) => {
  const project = await read(path, text, FLAGS, { [`${folderOf(path)}/b.md`]: card({}) });
  expect([project.cards.map(({ name }) => name), project.errors]).toEqual([["b"], []]);
  expect(places(project, "warnings")).toContain(`${path}:1 not_a_card`);
});

test("limits, models and prompt files carry over, and an agent that is switched off is not served", async () => {
  const env = { ANTHROPIC_API_KEY: "k" };
  const fields = { model: "anthropic/claude-sonnet-4-5#high", steps: 3, temperature: 0.1, timeout_mins: 2 };
  const { cards } = await read(
    ".opencode/agents/a.md",
    fields,
    { env },
    { ".opencode/agents/b.md": card({ disable: true }) },
  );
  expect(cards).toMatchObject([
    {
      model: "anthropic.claude-sonnet-4-5",
      requestParams: { maxIterations: 3, temperature: 0.1 },
      budget: { seconds: 120 },
    },
  ]);
  const kiro = await read(
    ".kiro/agents/a.json",
    '{ "prompt": "file://./p.txt", }',
    {},
    { ".kiro/agents/p.txt": "From a file." },
  );
  expect(kiro.cards[0].instruction).toEqual(["From a file."]);
});

test("a file that could be anybody's is Claude Code's among several of those, unless a card of ours is there", async () => {
  const theirs = Object.fromEntries(["b", "c", "d"].map((name) => [`x/${name}.md`, card({ model: "inherit" })]));
  const productAmong = async (files) =>
    (await read("x/a.md", { name: "a", description: "d", model: "sonnet" }, {}, files)).cards[0].foreign?.product;
  expect(await productAmong(theirs)).toBe("Claude Code");
  expect(await productAmong({ ...theirs, "x/e.md": card({ type: "agent" }) })).toBeUndefined();
});

describe("an upstream's tools", () => {
  const tools = [{ name: "save" }, { name: "erase" }, { name: "look", annotations: { readOnlyHint: true } }];

  test.each([
    [".claude/agents/a.md", { tools: "mcp__up", disallowedTools: "mcp__up__erase" }, "up__save up__look"],
    [".claude/agents/a.md", { tools: [], disallowedTools: "mcp__up" }, ""],
    [".claude/agents/a.md", { tools: [], permissionMode: "plan" }, "up__look"],
    [".opencode/agents/a.md", { permission: { "*": "deny", "up_*": "allow", up_erase: "deny" } }, "up__save up__look"],
    [".gemini/agents/a.md", { tools: ["mcp_up_save"] }, "up__save"],
    [".kiro/agents/a.md", { tools: ["@up"], excludedTools: ["@up/save"] }, "up__erase up__look"],
    [
      ".kiro/agents/a.md",
      { tools: ["@up"], permissions: [{ capability: "mcp", effect: "deny", match: ["up/e*"] }] },
      "up__save up__look",
    ],
  ])("in %s with %j are %j, even with --servers", async (path, fields, offered) => {
    const config = { mcp: { servers: { up: (await httpUpstream({ tools })).config } } };
    expect((await firstRequest(path, fields, { config, flags: { servers: "up" } })).tools.join(" ")).toBe(offered);
  });

  test.each([
    [{ excludeTools: ["erase"] }, {}],
    [{ includeTools: ["save", "look"] }, {}],
    [{ disabledTools: "erase" }, {}],
    [{ allowedTools: ["save", "look"] }, {}],
    [{}, { tools: { exclude: ["erase"] } }],
  ])("that a config file hides with %j and %j are neither offered nor run", async (filter, settings) => {
    const upstream = await httpUpstream({ tools });
    const { call, model } = await openHarness({
      cards: { a: { servers: ["up"] } },
      files: { ".mcp.json": JSON.stringify({ mcpServers: { up: { ...upstream.config, ...filter } }, ...settings }) },
      flags: { configPath: ".mcp.json" },
      script: [calls("up__erase"), "ok"],
    });
    await call("a", "go");
    expect([toolNames(model.requests[0]), upstream.events("tools/call")]).toEqual([["up__save", "up__look"], []]);
  });

  test.each([
    ["enabled = false", ""],
    ['disabled_tools = ["erase"]', "up__save up__look"],
    ['enabled_tools = ["save"]', "up__save"],
  ])("of the config are narrowed by a Codex agent's %s", async (line, offered) => {
    const config = { mcp: { servers: { up: (await httpUpstream({ tools })).config } } };
    const text = toml(`mcp_servers.up.${line}`);
    const request = await firstRequest(".codex/agents/a.toml", text, { config, flags: { servers: "up" } });
    expect(request.tools.join(" ")).toBe(`${READ} ${offered}`.trim());
  });

  test.each([
    ["opencode.json", (up) => JSON.stringify({ mcp: { up }, permission: { "*": "ask", "*_erase": "deny" } })],
    [
      ".claude/settings.json",
      (up) => JSON.stringify({ mcpServers: { up }, permissions: { ask: ["mcp__up"], deny: ["mcp__up__erase"] } }),
    ],
    [
      ".codex/config.toml",
      ({ url }) =>
        `[mcp_servers.up]\nurl = "${url}"\ndisabled_tools = ["up__erase"]\ntools.save.approval_mode = "prompt"`,
    ],
  ])("are hidden, or wait for a person, as the rules in %s say", async (configPath, write) => {
    const { start, model } = await openHarness({
      cards: { a: { servers: ["up"] } },
      files: { [configPath]: write((await httpUpstream({ tools })).config) },
      flags: { configPath },
      script: [calls("up__save")],
    });
    expect(await (await start("a", "go")).question).toMatchObject({ kind: "approval", tool: "up__save" });
    expect(toolNames(model.requests[0])).toEqual(["up__save", "up__look"]);
  });

  test("and the skills of its plugin reach a plugin's agent", async () => {
    const files = {
      "plugins/docs/.claude-plugin/plugin.json": '{"name":"docs"}',
      "plugins/docs/.mcp.json": JSON.stringify({ up: (await httpUpstream({ tools })).config }),
      "plugins/docs/skills/house-style/SKILL.md": card(
        { name: "house-style", description: "Style." },
        "See ${CLAUDE_PLUGIN_ROOT}/x.",
      ),
    };
    const fields = { tools: "mcp__plugin_docs_up__save", skills: ["house-style"] };
    const { tools: offered, system } = await firstRequest("plugins/docs/agents/a.md", fields, { files });
    expect(offered).toEqual(["read_skill", "up__save"]);
    expect(system).toMatch(/See \S+plugins.docs\/x\./);
    expect(wording((await read("plugins/docs/agents/a.md", { skills: ["gone"] }, {}, files)).warnings)).toContain(
      "not found: gone",
    );
  });
});

test("a plugin's manifest may name other places for its servers and skills", async () => {
  const { cards } = await read("p/agents/a.md", { skills: ["style"] }, FLAGS, {
    "p/.claude-plugin/plugin.json": JSON.stringify({ mcpServers: "./config/servers.json", skills: ["./more/"] }),
    "p/config/servers.json": JSON.stringify({ up: { command: "x", args: ["${CLAUDE_PLUGIN_ROOT}"] } }),
    "p/more/style/SKILL.md": card({ name: "style", description: "Style." }, "Be brief."),
  });
  expect(cards[0].servers.map(({ server }) => server.args)).toEqual([[expect.stringMatching(/[/\\]p$/)]]);
  expect(cards[0].instruction[0]).toContain("Be brief.");
});

describe("instruction files", () => {
  const NAMES =
    "CLAUDE.md CLAUDE.local.md AGENTS.md GEMINI.md .github/copilot-instructions.md .kiro/steering/a.md .cursorrules";
  const files = Object.fromEntries(NAMES.split(" ").map((name) => [name, `[${name}]`]));

  test.each([
    [".claude/agents/a.md", {}, "CLAUDE.md CLAUDE.local.md"],
    [".claude/agents/a.md", { project_instructions: false }, ""],
    [".github/agents/a.md", {}, ".github/copilot-instructions.md AGENTS.md"],
    [".opencode/agents/a.md", {}, "AGENTS.md"],
    [".gemini/agents/a.md", {}, "GEMINI.md"],
    [".cursor/agents/a.md", {}, "AGENTS.md .cursorrules"],
    [".codex/agents/a.toml", toml(""), "AGENTS.md"],
    [".kiro/agents/a.md", { resources: ["file://GEMINI.md"] }, "AGENTS.md .kiro/steering/a.md GEMINI.md"],
    ["ours/a.md", {}, ""],
    ["ours/a.md", { project_instructions: true }, "AGENTS.md CLAUDE.md CLAUDE.local.md"],
  ])("%s with %j gets %j", async (path, fields, names) => {
    const { system } = await firstRequest(path, fields, { files });
    expect([...system.matchAll(/^\[(.+)\]$/gm)].map(([, name]) => name).join(" ")).toBe(names);
  });

  test("are text, follow imports inside the workspace only, and are read at each call", async () => {
    const outside = workspace({ "x.md": "OUTSIDE" });
    const lines = ["\uFEFF{{file:.env}} ${PATH}", "See @docs/1.md.", "`@code.md`", "```", "@code.md", "```"];
    const { call, model, folder } = await open(
      ".claude/agents/a.md",
      {},
      {
        files: {
          "CLAUDE.md": [...lines, `@.env @link.md @${outside}/x.md @docs @gone.md`].join("\r\n"),
          ...Object.fromEntries([1, 2, 3, 4, 5].map((n) => [`docs/${n}.md`, `LEVEL${n} @${n + 1}.md @../CLAUDE.md`])),
          ".claude/rules/api.md": card({ paths: ["api/**"] }, "CONDITIONAL"),
          ".env": "KEY=PRIVATE",
          "code.md": "CODE",
        },
      },
    );
    symlinkSync(join(outside, "x.md"), join(folder, "link.md"));
    await call("a", "one");
    writeFileSync(join(folder, "CLAUDE.md"), "NEW".padEnd(300_000, "."));
    await call("a", "two");
    const [first, second] = model.requests.map(({ messages }) => messages[0].content);
    expect(first).toMatch(/\{\{file:\.env\}\} \$\{PATH\}.*rules\/api\.md.*api\/\*\*/s);
    expect(first.match(/LEVEL\d|OUTSIDE|PRIVATE|CODE|CONDITIONAL/g)).toEqual(["LEVEL1", "LEVEL2", "LEVEL3", "LEVEL4"]);
    expect(second).toMatch(/NEW\.+\n\[The rest is left out/);
    expect(second.length).toBeLessThan(201_000);
  });
});

test("an agent is told what is withheld, and nothing if nothing is", async () => {
  const system = async (tools) => (await firstRequest(".claude/agents/a.md", { tools })).system;
  expect(await system("Read, Bash, WebFetch, mcp__db__query")).toMatch(
    /withheld.*mcp__db__query.*web_fetch.*execute \(Bash\)/,
  );
  expect(await system("Read")).toBe("You help.");
});

test.runIf(process.platform === "linux" && existsSync("/usr/bin/bwrap"))(
  "in the sandbox, a read-only agent has a shell that cannot change the workspace",
  async () => {
    const script = callThenRelay("execute", {
      command: "cat sub/f; echo x > sub/f; echo x > new; echo x > .cursor/new",
    });
    const files = { "sub/f": "kept", "sub/.env": "A=1" };
    const { call, folder } = await open(
      ".cursor/agents/a.md",
      { readonly: true },
      { script, files, flags: { sandbox: true } },
    );
    const { text } = await call("a", "go");
    expect([text.includes("kept"), text.match(/Read-only file system/g).length]).toEqual([true, 3]);
    expect(readFileSync(join(folder, "sub/f"), "utf8")).toBe("kept");
  },
);

test("check gives each such file a verdict, with the flag for what it lacks", async () => {
  const cwd = workspace({
    "agents/reader.md": card({ tools: "Read" }),
    "agents/builder.md": card({ tools: "Write, Bash, WebSearch, mcp__db__query", "disable-model-invocation": true }),
    "agents/ours.md": card({ description: "Ours." }),
  });
  const check = async (...flags) => (await agentServe(["check", "--agent-cards", "agents", ...flags], { cwd })).stdout;
  const lines = (await check()).split("\n").slice(-4, -2);
  expect(lines[0]).toMatch(
    /^builder \(Claude Code\): lacks disable-model-invocation .*mcp__db__query .*--config-path.*web_search \(pass --allow-web\); write_file \(pass --allow-write\); execute \(pass --sandbox or --shell\)/,
  );
  expect(lines[1]).toBe("reader (Claude Code): works as at home.");
  const { agents } = JSON.parse(await check("--json", "--shell", "--allow-web"));
  expect(agents.map(({ verdict }) => verdict?.lacks.flatMap(({ what }) => what))).toEqual([
    ["disable-model-invocation", "mcp__db__query", "web_search"],
    undefined,
    [],
  ]);
});

describe("an entry of approve", () => {
  test.each(["“write_file”", "wrte_file"])("written as %s still guards its tool", async (entry) => {
    const cards = { a: { builtin_tools: ["write_file"], approve: [entry] } };
    const { start } = await openHarness({
      cards,
      script: callThenRelay("write_file", { file_path: "x", content: "y" }),
    });
    expect(await (await start("a", "go")).question).toMatchObject({ tool: "write_file" });
  });

  test("that matches no tool is quoted by check, and by check --connect if it could be an upstream's", async () => {
    const { config } = await httpUpstream({ tools: [{ name: "save" }] });
    const cwd = workspace({
      "agents/a.md": card({
        builtin_tools: ["delete", "execute"],
        function_tools: ["f.js:send"],
        approve: ["delte", "Send", "execute", "nothing"],
      }),
      "agents/f.js": "/** Sends. */\nexport function send() {}\n",
      "agents/b.md": card({
        mcp_connect: { up: config },
        tool_search: true,
        approve: ["save", "up__sav", "other__save"],
      }),
    });
    const quoted = async (...flags) => {
      const args = ["check", "--json", "--agent-cards", "agents", "--model", "passthrough", ...flags];
      const { warnings } = JSON.parse((await agentServe(args, { cwd })).stdout);
      return warnings.filter(({ code }) => code === "idle_approval").map(({ message }) => message.split('"')[1]);
    };
    expect(await quoted()).toEqual(["delte", "nothing", "other__save"]);
    expect(await quoted("--connect")).toEqual(["delte", "nothing", "up__sav", "other__save"]);
  });
});
