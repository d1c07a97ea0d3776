import { homedir } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { load, places, wording } from "../support/project.js";

const UP = { command: "node", args: ["up.mjs"] };

function read(configPath, content, env = {}, files = {}) {
  const text = typeof content === "string" ? content : JSON.stringify(content);
  return load({ [configPath]: text, ...files }, { configPath, servers: "up", env });
}

async function serverOf(...args) {
  const project = await read(...args);
  expect([...project.errors, ...project.warnings]).toEqual([]);
  return { ...project.config.servers.up, at: (...path) => join(project.workspace, ...path) };
}

test.each([
  [".vscode/mcp.json", { servers: { up: { type: "stdio", ...UP } }, inputs: [] }],
  [".vscode/settings.json", { "editor.tabSize": 2, mcp: { servers: { up: UP } } }],
  [".cursor/mcp.json", { mcpServers: { up: { ...UP, autoApprove: ["save"], disabled: false } } }],
  ["plugin/.mcp.json", { up: UP }],
  [".gemini/settings.json", { theme: "x", mcpServers: { up: { ...UP, trust: true, timeout: 30000 } } }],
  ["opencode.jsonc", { model: "x", mcp: { up: { type: "local", command: ["node", "up.mjs"], enabled: true } } }],
  [".zed/settings.json", { context_servers: { up: UP } }],
  [
    ".codex/config.toml",
    'model = "x"\n[mcp_servers.up]\ncommand = "node"\nargs = ["up.mjs"]\nstartup_timeout_sec = 20',
  ],
  [".mcp.json", '\uFEFF// a\r\n{ /* b */ "mcpServers": { "up": { "command": "node", // c\r\n"args": ["up.mjs",] } } }'],
])("%s gives its server", async (path, content) => {
  const server = await serverOf(path, content);
  expect(server).toMatchObject({ ...UP, cwd: server.at() });
});

test("what looks like a comment inside a string is kept", async () => {
  const { args } = await serverOf(
    ".mcp.json",
    '// a\n{"mcpServers":{"up":{"command":"x","args":["a // b","/* c */"]}}}',
  );
  expect(args).toEqual(["a // b", "/* c */"]);
});

test("variables and paths are filled in as the file's own product would", async () => {
  const env = { T: "secret", INPUT_NOTES_KEY: "typed" };
  const values = ["${env:T}", "${input:notes-key}", "${input:port}", "${workspaceFolder}${/}x", "${userHome}", "$T"];
  const up = { command: "x", args: values, envFile: "${workspaceFolder}/vars", env: { B: "own" } };
  const file = { servers: { up }, inputs: [{ id: "port", default: "80" }] };
  const server = await serverOf("app/.vscode/mcp.json", file, env, { "app/vars": "A=1\nB=2" });
  expect(server).toMatchObject({
    args: ["secret", "typed", "80", server.at("app", "x"), homedir(), "$T"],
    env: { A: "1", B: "own" },
    cwd: server.at("app"),
  });
  const gemini = { mcpServers: { up: { httpUrl: "http://up.test/mcp", headers: { A: "Bearer $T" } } } };
  expect(await serverOf(".gemini/settings.json", gemini, env)).toMatchObject({ headers: { A: "Bearer secret" } });
  const opencode = {
    mcp: { up: { type: "local", command: ["x"], environment: { A: "{env:T}" } } },
  };
  expect(await serverOf("opencode.json", opencode, env)).toMatchObject({
    env: { A: "secret" },
  });
  const codex = '[mcp_servers.up]\nurl = "http://up.test/mcp"\nbearer_token_env_var = "T"\ndisabled_tools = ["erase"]';
  expect(await serverOf("config.toml", codex, env)).toMatchObject({
    headers: { Authorization: "Bearer secret" },
    excludeTools: ["erase"],
  });
});

test("a plugin's server finds the files of its plugin", async () => {
  const up = { ...UP, env: { ROOT: "${CLAUDE_PLUGIN_ROOT}" } };
  const server = await serverOf("plugin/.mcp.json", { up }, {}, { "plugin/up.mjs": "" });
  expect(server).toMatchObject({ cwd: server.at("plugin"), env: { ROOT: server.at("plugin") } });
});

test("an input or a variable with no value is named, and its name is never sent as the value", async () => {
  const withToken = (TOKEN) => read(".cursor/mcp.json", { mcpServers: { up: { ...UP, env: { TOKEN } } } });
  const asked = await withToken("${input:notes-key}");
  expect(wording(asked.errors)).toContain("${input:notes-key} has no value. Set INPUT_NOTES_KEY");
  expect(asked.config.servers).toEqual({});
  expect(wording((await withToken("${secret:notes-key}")).errors)).toContain("Set INPUT_NOTES_KEY");
  expect(wording((await withToken("${localEnv:TOKEN}")).warnings)).toContain("The variable TOKEN is not set.");
  expect(wording((await withToken("${env:NOTES_TOKEN}")).warnings)).toContain("The variable NOTES_TOKEN is not set.");
});

test("a server that its product has switched off is not there, and a slip in a filter is an error", async () => {
  const off = await read(".gemini/settings.json", { mcp: { excluded: ["up"] }, mcpServers: { up: UP } });
  expect(places(off)).toEqual(["--servers unknown_server"]);
  const slip = await read(".mcp.json", { mcpServers: { up: { ...UP, excludedTools: ["erase"] } } });
  expect(wording(slip.errors)).toContain('Did you mean "exclude_tools"?');
});
