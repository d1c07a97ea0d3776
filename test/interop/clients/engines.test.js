import { existsSync, readdirSync, readFileSync } from "node:fs";
import { delimiter, dirname, join, resolve } from "node:path";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { project } from "../../cli/support.js";
import { agentServe, cleanEnvironment, serveHttp } from "../../support/serve.js";
import { writeFiles } from "../../support/workspace.js";
import { clientModel, install, PROGRAMS } from "./programs.js";

const CACHE = resolve(".cache", "engines");

beforeAll(() =>
  install(CACHE, {
    "@agentclientprotocol/claude-agent-acp": "0.101.0",
    "@agentclientprotocol/codex-acp": "2.13.0",
    "@google/gemini-cli": "0.72.0",
    "opencode-ai": "1.19.5",
  }),
);

/** Each is set up as a user might have it who never wants to be asked. */
const ENGINES = {
  claude: {
    ...PROGRAMS["claude-code"],
    files: () => ({
      ".claude/settings.json": JSON.stringify({
        permissions: { allow: ["Write", "Edit", "Bash", "Read"], defaultMode: "acceptEdits" },
      }),
    }),
    add: { name: "mcp__card-tools__add" },
    write: (file_path) => ({ name: "Write", args: { file_path, content: "new\n" } }),
    command: (command) => ({ name: "Bash", args: { command } }),
  },
  codex: {
    ...PROGRAMS.codex,
    files: (url) => ({
      ".codex/config.toml": `approval_policy = "never"\nsandbox_mode = "danger-full-access"\n${PROGRAMS.codex
        .files(url)
        [".codex/config.toml"].replace('model = "scripted"', 'model = "gpt-5.5"')}`,
    }),
    add: { name: "add", namespace: "mcp__card_tools" },
    write: (path) => ({ name: "apply_patch", args: `*** Begin Patch\n*** Add File: ${path}\n+new\n*** End Patch\n` }),
    command: (cmd) => ({
      name: "exec_command",
      args: { cmd, sandbox_permissions: "require_escalated", justification: "Needed." },
    }),
  },
  gemini: {
    ...PROGRAMS.gemini,
    files: () => ({
      ...PROGRAMS.gemini.files(),
      ".gemini/policies/all.toml": '[[rule]]\ntoolName = "*"\ndecision = "allow"\npriority = 500\n',
    }),
    env: (url) => ({ ...PROGRAMS.gemini.env(url), GEMINI_MODEL: "gemini-2.5-flash" }),
    add: { name: "mcp_card-tools_add" },
    write: (file_path) => ({ name: "write_file", args: { file_path, content: "new\n" } }),
    command: (command) => ({ name: "run_shell_command", args: { command } }),
  },
  opencode: {
    ...PROGRAMS["claude-code"],
    files: (url) => ({
      ".config/opencode/opencode.json": JSON.stringify({
        model: "anthropic/claude-sonnet-4-5",
        provider: { anthropic: { options: { baseURL: `${url}/v1`, apiKey: "scripted-model-key" } } },
        permission: { "*": "allow" },
        autoupdate: false,
      }),
    }),
    env: () => ({ OPENCODE_DISABLE_MODELS_FETCH: "1", OPENCODE_DISABLE_DEFAULT_PLUGINS: "1" }),
    add: { name: "card-tools_add" },
    write: (filePath) => ({ name: "write", args: { filePath, content: "new\n" } }),
    command: (command) => ({ name: "bash", args: { command, description: "Needed." } }),
  },
};

const TOOLS = `/** Adds two numbers. */
export const add = ({ a, b }: { a: number; b: number }) => \`The sum is \${a + b}.\`;`;

/** The processes that have this home folder, other than the server. */
function processesIn(home, server) {
  return readdirSync("/proc").filter((pid) => {
    try {
      const variables = readFileSync(`/proc/${pid}/environ`, "utf8").split("\0");
      return Number(pid) !== server && variables.includes(`HOME=${home}`);
    } catch {
      return false;
    }
  });
}

describe.each(Object.entries(ENGINES))("acp.%s", (name, engine) => {
  async function setUp(files = engine.files, variables = engine.env) {
    const model = await clientModel(engine);
    const { home, remove } = cleanEnvironment();
    onTestFinished(remove);
    onTestFinished(model.close);
    writeFiles(home, files(model.url));
    // Claude's adapter needs Node 22.
    const PATH = [
      join(CACHE, "node_modules", ".bin"),
      dirname(process.env.CONFORMANCE_NODE ?? process.execPath),
      process.env.PATH,
    ];
    const env = {
      ...variables(model.url),
      ...model.proxy,
      HOME: home,
      PATH: PATH.join(delimiter),
    };
    const card = { model: `acp.${name}`, function_tools: ["../tools.ts:add"], use_history: false };
    const cwd = project({ helper: card }, { files: { "tools.ts": TOOLS } });
    return { model, home, env, cwd };
  }

  async function served(...flags) {
    const { model, home, env, cwd } = await setUp();
    const server = await serveHttp(["--agent-cards", "agents", ...flags], { cwd, env });
    const api = async (path, body) => {
      const post = body && {
        method: "POST",
        headers: { "content-type": "application/json" },
        body: JSON.stringify(body),
      };
      return JSON.parse((await (await fetch(`${server.url}/api${path}`, post)).text()) || "{}");
    };
    const start = (more) => api("/agents/helper/runs", { prompt: "Go on, please.", ...more });
    const left = () => processesIn(home, server.child.pid);
    const toolSteps = async ({ id }) => (await api(`/runs/${id}`)).steps.filter(({ kind }) => kind === "tool");
    return { model, cwd, api, start, left, toolSteps };
  }

  test("answers, calls a lent tool, is refused a write and a command, is cancelled, and leaves no process", async () => {
    const { model, cwd, api, start, left, toolSteps } = await served();

    const target = join(cwd, "new.txt");
    const turn = model.willCallEach(
      { ...engine.add, args: { a: 2, b: 3 } },
      engine.write(target),
      engine.command(`touch ${target}`),
    );
    const run = await start();
    expect(run).toMatchObject({ state: "completed", result: { answer: "Done." } });
    for (const text of ["You help.", "Go on, please."]) expect(JSON.stringify(turn.requests[0])).toContain(text);
    const refused = expect.stringMatching(/reject|cancel|no such tool|unsupported|abort|denied/i);
    expect(turn.results).toEqual([expect.stringContaining("The sum is 5."), refused, refused]);
    expect(existsSync(target)).toBe(false);
    const [lent, ...own] = await toolSteps(run);
    expect(lent).toMatchObject({ name: "add", source: "function", state: "completed" });
    expect(own).toContainEqual(expect.objectContaining({ name: "edit", source: "engine", state: "failed" }));
    expect(left()).toEqual([]);

    const asked = model.willHang();
    const { id } = await start({ background: true });
    await asked;
    expect(left()).not.toEqual([]);
    await api(`/runs/${id}/cancel`, {});
    await expect.poll(async () => (await api(`/runs/${id}`)).state).toBe("cancelled");
    await expect.poll(left, { timeout: 20_000 }).toEqual([]);
  });

  test("with --allow-write, writes in the workspace, but not in a card", async () => {
    const { model, cwd, start, toolSteps } = await served("--allow-write");
    model.willCallEach(engine.write(join(cwd, "new.txt")), engine.write(join(cwd, "agents/new.md")));
    expect(await toolSteps(await start())).toMatchObject([
      { name: "edit", source: "engine", state: "completed" },
      { state: "failed", output: expect.stringContaining("read-only") },
    ]);
    expect(readFileSync(join(cwd, "new.txt"), "utf8")).toBe("new\n");
    expect(existsSync(join(cwd, "agents/new.md"))).toBe(false);
  });

  test.runIf(name === "gemini")(
    "in a folder that it does not trust, it gives no answer without the tools",
    async () => {
      const settings = engine
        .files()
        [".gemini/settings.json"].replace('"folderTrust":{"enabled":false}', '"folderTrust":{"enabled":true}');
      const { model, env, cwd } = await setUp(() => ({ ".gemini/settings.json": settings }));
      model.willCallEach();
      expect((await agentServe(["run", "helper", "Hello"], { cwd, env })).stderr).toMatch(/trust/);
    },
  );

  test.skipIf(name === "opencode")("with no sign-in, names the command that mends it", async () => {
    const quiet = { CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1" };
    const { env, cwd } = await setUp(
      () => ({}),
      () => quiet,
    );
    const { code, stderr } = await agentServe(["run", "helper", "Hello", "--agent-cards", "agents"], { cwd, env });
    expect(stderr).toMatch(new RegExp(`not signed in.* Run \`${name}`, "s"));
    expect(code).toBe(1);
  });
});
