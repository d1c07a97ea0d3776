import { chmodSync, existsSync, lstatSync, mkdirSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { CLIENTS } from "../../src/cli/install/clients.ts";
import { FORMATS, openSettings } from "../../src/cli/install/settings-file.ts";
import { agentServe, LAUNCHER } from "../support/serve.js";
import { card, workspace, writeFiles } from "../support/workspace.js";
import { project } from "./support.js";

function setUp(settings = {}, env = {}) {
  const home = workspace(settings);
  const cwd = workspace({ "my cards/poet.md": card() });
  const options = { cwd, env: { HOME: home, USERPROFILE: home, ...env } };
  return { home, cwd, command: (...args) => agentServe([...args, "--card", "my cards"], options) };
}

describe("the commands", () => {
  test("install writes absolute paths and no key, changes nothing the second time, and uninstall undoes it", async () => {
    const before = '{\n  // mine\n  "mcpServers": {\n    "other": { "url": "http://127.0.0.1:0" } // keep\n  }\n}\n';
    const { home, cwd, command } = setUp({ ".cursor/mcp.json": before }, { OPENAI_API_KEY: "sk-very-secret" });
    const file = join(home, ".cursor/mcp.json");
    const first = await command("install", "cursor", "--model", "passthrough");
    expect(first).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/^Added.*\nIt starts, with 4 tools: poet, run_status/),
    });
    expect(first.stderr).toMatch(/only in this shell: .*OPENAI_API_KEY.*\.env/);
    expect(first.stdout).toContain("The agents will see the project that is open in Cursor.");
    const written = readFileSync(file, "utf8");
    expect(FORMATS.json.read(written).mcpServers["agent-serve"]).toEqual({
      type: "stdio",
      command: process.execPath,
      args: [
        ...[LAUNCHER, "serve", "--transport", "stdio", "--workspace", cwd, "--client-workspace", "--watch"],
        ...["--model", "passthrough", "--agent-cards", join(cwd, "my cards"), "--detach-after", "45"],
      ],
    });
    const { mtimeMs } = statSync(file);
    expect((await command("install", "cursor", "--model", "passthrough")).stdout).toMatch(/is already in/);
    expect(statSync(file).mtimeMs).toBe(mtimeMs);
    expect((await command("uninstall", "cursor")).stdout).toMatch(/^Removed/);
    expect(readFileSync(file, "utf8")).toBe(before);
  });

  test.each([
    ["codex", "toml", "mcp_servers", "stdio"],
    ["zed", "json", "agent_servers", "acp"],
  ])("--print shows the entry for %s, and writes nothing", async (name, format, key, transport) => {
    const { home, command } = setUp();
    const { stdout } = await command("install", name, "--print", "--name", "team", "--detach-after", "9");
    const { args } = FORMATS[format].read(stdout)[key].team;
    expect(args.join(" ")).toMatch(new RegExp(`--transport ${transport} .* --detach-after 9 (?!.*--detach-after)`));
    expect(existsSync(CLIENTS[name].file({ platform: process.platform, home, env: {} }))).toBe(false);
  });

  test.each([
    ["claude-desktop", []],
    ["cursor", ["--workspace", "."]],
  ])("the agents of %s %j stay in the workspace", async (name, flags) => {
    const { cwd, command } = setUp();
    const { stdout, stderr } = await command("install", name, "--print", ...flags);
    expect(stdout).not.toContain("--client-workspace");
    expect(stderr).toContain(`The agents will see ${cwd},`);
  });

  test.each([
    ["claude-code", ".mcp.json", "${CLAUDE_PROJECT_DIR:-.}"],
    ["vscode", ".vscode/mcp.json", "${workspaceFolder}"],
    ["codex", ".codex/config.toml", "."],
  ])("--scope project writes an entry for %s that has no path of this machine", async (name, path, folder) => {
    const { cwd, command } = setUp();
    mkdirSync(join(cwd, "node_modules"));
    symlinkSync(resolve("."), join(cwd, "node_modules/agent-serve"), "junction");
    const { code, stderr } = await command("install", name, "--scope", "project");
    expect({ code, stderr }).toEqual({ code: 0, stderr: expect.not.stringContaining("not fit to commit") });
    const { format, key } = CLIENTS[name];
    const entry = FORMATS[format].read(readFileSync(join(cwd, path), "utf8"))[key]["agent-serve"];
    expect([entry.command, ...entry.args].join(" ")).toContain(
      `node ${folder}/node_modules/agent-serve/bin/agent-serve.js serve --transport stdio --workspace ${folder} --client-workspace --watch --agent-cards my cards `.trim(),
    );
  });

  test("--scope project says so if others could not start the entry, and uninstall takes the scope too", async () => {
    const { command } = setUp({}, { PATH: "" });
    expect((await command("install", "cursor", "--scope", "project")).stderr).toMatch(/not fit to commit.*npm install/);
    expect((await command("uninstall", "cursor", "--scope", "project")).stdout).toMatch(/^Removed.*\.cursor/);
  });

  test("install names the variables that the client will lack, and a model that cannot work", async () => {
    const home = workspace();
    const cwd = project(
      { a: { model: "sonet", mcp_connect: { s: { command: "s", env: { A: "${CRM_ID}", B: "${KEPT}" } } } } },
      { files: { ".env": "KEPT=1" } },
    );
    const env = { HOME: home, USERPROFILE: home, CRM_ID: "1", KEPT: "2", LLM_RETRIES: "1", UNRELATED: "1" };
    const { code, stderr } = await agentServe(["install", "gemini"], { cwd, env });
    const named = /only in this shell: (.*?)\. /.exec(stderr)[1].split(", ");
    expect(code).toBe(0);
    expect(named.filter((name) => name in env)).toEqual(["CRM_ID", "LLM_RETRIES"]);
    expect(stderr).toContain('Did you mean "sonnet"');
  });

  test("an entry that would not start without this shell's variables is not written", async () => {
    const home = workspace();
    const env = { HOME: home, USERPROFILE: home, MY_TOKEN: "abc" };
    const flags = ["--url", "http://127.0.0.1:0/mcp", "--auth", "$MY_TOKEN"];
    const result = await agentServe(["install", "gemini", ...flags], { cwd: project({ a: {} }), env });
    expect(result).toMatchObject({ code: 1, stderr: expect.stringMatching(/nothing was changed[\s\S]*MY_TOKEN/) });
    expect(existsSync(join(home, ".gemini"))).toBe(false);
  });

  test.each([
    [["cursor", "--url", "http://127.0.0.1:0/mcp", "--auth", "hunter2"], /--auth: This holds a secret/],
    [["cursor", "--store", "postgres://me:hunter2@127.0.0.1:0/db"], /AGENT_SERVE_STORE/],
    [["cursor", "--npx", "server --key hunter2-and-more"], /--npx: This holds a secret/],
    [["cursor", "--port", "9000"], /starts the server itself/],
    [["claude-desktop", "--scope", "project"], /reads no such entry from a project/],
    [["claude-desktp"], /Did you mean "claude-desktop"/],
  ])("install %j is refused", async (args, message) => {
    const { code, stderr } = await setUp({}, { CRM_KEY: "hunter2-and-more" }).command("install", ...args);
    expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringMatching(message) });
    expect(stderr).not.toContain("hunter2");
  });
});

describe("where each client keeps its settings", () => {
  const support = "Library/Application Support";
  test.each([
    ["claude-code", ...Array(3).fill(".claude.json")],
    [
      "claude-desktop",
      ...[".config", support, "AppData/Roaming"].map((at) => `${at}/Claude/claude_desktop_config.json`),
    ],
    ["cursor", ...Array(3).fill(".cursor/mcp.json")],
    ["vscode", ...[".config", support, "AppData/Roaming"].map((at) => `${at}/Code/User/mcp.json`)],
    ["codex", ...Array(3).fill(".codex/config.toml")],
    ["gemini", ...Array(3).fill(".gemini/settings.json")],
    ["zed", ".config/zed/settings.json", ".config/zed/settings.json", "AppData/Roaming/Zed/settings.json"],
  ])("%s", (name, ...paths) => {
    const home = workspace();
    const files = ["linux", "darwin", "win32"].map((platform) => CLIENTS[name].file({ platform, home, env: {} }));
    expect(files).toEqual(paths.map((path) => join(home, path)));
  });

  test("Claude Desktop from an MSIX package has a folder of its own", () => {
    const path = "AppData/Local/Packages/Claude_abc/LocalCache/Roaming/Claude/claude_desktop_config.json";
    const home = workspace({ [path]: "{}" });
    expect(CLIENTS["claude-desktop"].file({ platform: "win32", home, env: {} })).toBe(join(home, path));
  });
});

describe("editing settings", () => {
  const entry = { command: "C:\\Program Files\\node.exe", args: ["a b", 'say "hi"'] };
  function settings(client, text) {
    const file = join(workspace({ settings: text }), "settings");
    return { file, open: () => openSettings(CLIENTS[client], file, "ours"), text: () => readFileSync(file, "utf8") };
  }

  test.each([
    ["cursor", ""],
    ["cursor", "// only a comment"],
    ["cursor", '\uFEFF{\r\n\t"theme": "dark", // why\r\n}\r\n'],
    ["cursor", '{"mcpServers":{"a":{"command":"x"}}}'],
    [
      "cursor",
      '{\n  "mcpServers": {\n    // first\n    "a": {}, /* second */\n    "ours": {"url": "x"}, // third\n  }\n}',
    ],
    ["codex", ""],
    ["codex", 'model = "o3" # why'],
    ["codex", '\uFEFF# top\r\n[mcp_servers.ours]\r\nurl = "x"\r\n\r\n# theirs\r\n[mcp_servers.a]\r\ncommand = "x"\r\n'],
    ["codex", 'note = """\n[mcp_servers.ours]\n"""\n'],
  ])("%s: %j keeps its comments, mark and line ends", (client, before) => {
    const { open, text } = settings(client, before);
    const expectKept = () => {
      for (const comment of before.match(/\uFEFF|(\/\/|\/\*|#) \w+/g) ?? []) expect(text()).toContain(comment);
      if (before.includes("\r\n")) expect(text()).not.toMatch(/(?<!\r)\n/);
    };
    expect(open().write(entry)).toBe(true);
    expect(open().entry).toEqual(entry);
    expectKept();
    expect(open().write(entry)).toBe(false);
    expect(open().write(undefined)).toBe(true);
    expect(open().entry).toBeUndefined();
    expectKept();
  });

  test.each([
    ["cursor", '{ "mcpServers": { "ours": { "command": "old", "env": { "A": "1" } } } }'],
    ["codex", '[mcp_servers."ours"] # note\ncommand = "old"\n\n[mcp_servers.ours.env]\nA = "1"\n'],
  ])("%s: what the user added to the entry survives an update", (client, before) => {
    const { open } = settings(client, before);
    open().write(entry);
    expect(open().entry).toEqual({ ...entry, env: { A: "1" } });
  });

  test.each([
    ["cursor", '{\n  "mcpServers": {,\n}', /settings:2: This is not valid JSON/],
    ["cursor", '{ "mcpServers": [] }', /no map of "mcpServers"/],
    ["cursor", Buffer.from("\uFEFF{}", "utf16le"), /not UTF-8/],
    ["codex", "a = 1\nb = ", /settings:2: This is not valid TOML/],
    ["codex", 'mcp_servers = { a = { command = "x" } }', /cannot be edited safely/],
  ])("%s: %j is left alone", (client, before, message) => {
    const { file, open } = settings(client, before);
    expect(() => open().write(entry)).toThrow(message);
    expect(readFileSync(file)).toEqual(Buffer.from(before));
  });

  test.each([
    ["", { start: 60, tools: { a: { limit: 9 }, b: { limit: 9 } } }],
    [
      '[mcp_servers.ours]\ncommand = "old"\nstart = 5\n\n[mcp_servers.ours.tools.a]\nask = false\n',
      { start: 5, tools: { a: { ask: false, limit: 9 }, b: { limit: 9 } } },
    ],
    ['[mcp_servers.ours]\ncommand = "old"\ntools = { a = { ask = false } }\n', { tools: { a: { ask: false } } }],
  ])("limits are added to %j beside the user's own", (before, expected) => {
    const { open, text } = settings("codex", before);
    const limits = { start: 60, tools: { a: { limit: 9 }, b: { limit: 9 } } };
    open().write(entry, limits);
    expect(open().entry).toEqual({ ...entry, ...expected });
    expect(open().write(entry, limits)).toBe(false);
    open().write(undefined);
    expect(text().trim()).toBe("");
  });

  test("any argument comes back as it was written", () => {
    const [json, toml] = ["cursor", "codex"].map((client) => CLIENTS[client]);
    fc.assert(
      fc.property(fc.array(fc.string({ unit: "binary" })), fc.constantFrom(json, toml), (args, { format, key }) => {
        const text = FORMATS[format].set("", [key, "ours"], { args });
        expect(FORMATS[format].read(text)[key].ours.args).toEqual(args);
      }),
      { seed: 1, numRuns: 200 },
    );
  });

  test.runIf(process.platform !== "win32")("a link stays a link, and the file keeps its mode", () => {
    const folder = workspace();
    writeFiles(folder, { "dotfiles/mcp.json": "{}" });
    const [real, link] = [join(folder, "dotfiles/mcp.json"), join(folder, "mcp.json")];
    chmodSync(real, 0o640);
    symlinkSync(real, link);
    openSettings(CLIENTS.cursor, link, "ours").write(entry);
    expect(lstatSync(link).isSymbolicLink()).toBe(true);
    expect(statSync(real).mode & 0o777).toBe(0o640);
    expect(JSON.parse(readFileSync(real, "utf8"))).toEqual({ mcpServers: { ours: entry } });
  });
});
