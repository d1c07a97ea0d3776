import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { modelFor, project } from "../../cli/support.js";
import { expectToEnd } from "../../support/processes.js";
import { agentServe, cleanEnvironment } from "../../support/serve.js";
import { workspace, writeFiles } from "../../support/workspace.js";
import { clientModel, installPrograms, PROGRAMS, programPath, runProgram } from "./programs.js";

beforeAll(installPrograms);

const LONG_ANSWER = "word ".repeat(7_000).trim();

const CARDS = {
  reader: { description: "Reads a file of the project.", tools: "Read", model: "inherit" },
  writer: { filesystem: "workspace", builtin_tools: ["write_file"], approve: ["write_file"], use_history: false },
  counter: {
    description: "Counts.",
    tool_input_schema: { type: "object", properties: { upto: { type: "integer" } }, additionalProperties: false },
    tool_output_schema: { type: "object", properties: { total: { type: "integer" } }, additionalProperties: false },
  },
};

/** The agents' model. Given a file's name, it reads it and answers with the text. Given "write", it writes. */
function agentScript({ messages }) {
  const { role, content } = messages.at(-1);
  if (role === "tool") return `${content}\n${LONG_ANSWER}`;
  if (content === "write") {
    return { toolCalls: [{ name: "write_file", arguments: { content: "line\n".repeat(200), file_path: "new.txt" } }] };
  }
  if (content.startsWith("{")) return JSON.stringify({ total: JSON.parse(content).upto });
  return { toolCalls: [{ name: "read_file", arguments: { file_path: content } }] };
}

/** Installs once, into a throwaway home. Gives the way to have the client's model call a tool from some folder. */
async function installedIn(client, ...flags) {
  const { program, args, files, env: variables } = PROGRAMS[client];
  const [agents, model] = await Promise.all([modelFor(agentScript), clientModel(PROGRAMS[client])]);
  onTestFinished(model.close);
  const { env, home, remove } = cleanEnvironment({
    ...variables(model.url),
    ...model.proxy,
    GENERIC_BASE_URL: undefined,
  });
  onTestFinished(remove);
  writeFiles(home, files(model.url));
  const dotEnv = Object.entries(agents.env).map((pair) => pair.join("="));
  const cwd = project(CARDS, {
    config: { default_model: agents.model },
    files: { ".env": dotEnv.join("\n"), "name.txt": "the folder of the cards" },
  });
  const command = (verb) => agentServe([verb, client, ...flags], { cwd, env: { HOME: home } });
  expect(await command("install")).toMatchObject({ code: 0 });
  const use = (name, words, folder = home) => runProgram(name, words, { cwd: folder, env: { ...env, TMPDIR: home } });
  return {
    home,
    env,
    model,
    agents,
    use,
    uninstall: () => command("uninstall"),
    async call(folder, tool, given, more = []) {
      const turn = model.willCall(tool, given);
      await use(program, [...args, ...more], folder);
      return turn.result;
    },
  };
}

function repository(name) {
  return workspace({
    "name.txt": name,
    "CLAUDE.md": `This is ${name}.`,
    ".git/HEAD": "ref: refs/heads/main\n",
    "agent-serve.yaml": "not: [ours",
  });
}

describe.each(Object.keys(PROGRAMS))("%s", (client) => {
  test("is installed once, and each repository's call reads that repository, with the answer whole", async () => {
    const { call, agents } = await installedIn(client);
    for (const name of ["the first repository", "the second repository"]) {
      const seen = await call(repository(name), "reader", { message: "name.txt" });
      expect(seen).toContain(`1\t${name}\n`);
      expect(agents.requests.at(-1).messages[0].content).toContain(`This is ${name}.`);
      expect(seen.includes(LONG_ANSWER), "the answer is whole").toBe(true);
    }
  });

  test("shows its model both the structured answer and the conversation's id", async () => {
    const { call } = await installedIn(client, "--conversations");
    const extra = client === "gemini" ? { wait_for_previous: true } : {};
    const seen = await call(repository("any"), "counter", { upto: 3, ...extra });
    expect(seen).toMatch(/"total": ?3/);
    expect(seen).toMatch(/conversation_id\W+conversation_\w+/);
  });
});

test.each(["claude-code", "codex"])("%s approves nothing when nobody is there", async (client) => {
  const { call } = await installedIn(client, "--allow-write");
  const folder = repository("any");
  const unasked = client === "codex" ? ["--dangerously-bypass-approvals-and-sandbox"] : [];
  expect(await call(folder, "writer", { message: "write" }, unasked)).toContain("did not approve");
  expect(existsSync(join(folder, "new.txt"))).toBe(false);
});

test("Claude Code's dialog shows which file will be written, and Enter twice approves", async () => {
  const { home, env, model } = await installedIn("claude-code", "--allow-write");
  const folder = repository("any");
  const settings = {
    ...JSON.parse(readFileSync(join(home, ".claude.json"), "utf8")),
    hasCompletedOnboarding: true,
    customApiKeyResponses: { approved: [env.ANTHROPIC_API_KEY] },
    projects: { [folder]: { hasTrustDialogAccepted: true } },
  };
  writeFiles(home, { ".claude.json": JSON.stringify(settings) });
  const tmux = (...words) =>
    execFileSync("tmux", ["-u", "-S", join(home, "tmux"), ...words], { cwd: folder, env, encoding: "utf8" });
  const see = (pattern) =>
    expect.poll(() => tmux("capture-pane", "-p"), { timeout: 90_000, interval: 250 }).toMatch(pattern);
  const turn = model.willCall("writer", { message: "write" });
  const flags = ["--permission-mode", "default", "--allowedTools", "mcp__agent-serve"];
  tmux("new-session", "-d", "-x", "80", "-y", "40", programPath("claude"), ...flags);
  const pid = Number(tmux("display-message", "-p", "#{pane_pid}"));
  onTestFinished(() => {
    tmux("kill-server");
    return expectToEnd(pid);
  });

  // A prompt that comes before the server has connected is sent without its tools.
  await see(/for shortcuts/);
  tmux("send-keys", "/mcp", "Enter");
  await see(/agent-serve.* \d+ tools/);
  tmux("send-keys", "Escape");
  await see(/for shortcuts/);
  tmux("send-keys", "Go.");
  await see(/❯.Go\./);
  tmux("send-keys", "Enter");
  await see(/write_file\? \{"file_path": "new\.txt".*❯ Approve this call\*: +Yes/s);
  tmux("send-keys", "Enter");
  await see(/❯ Accept/);
  tmux("send-keys", "Enter");
  await see(/Done\./);
  expect(turn.result).toContain("Wrote new.txt");
  expect(existsSync(join(folder, "new.txt"))).toBe(true);
});

test("Claude Code shows the server as connected, and the Inspector calls a tool through the same entry", async () => {
  const { home, use, uninstall } = await installedIn("claude-code");
  expect(await use("claude", ["mcp", "list"])).toMatch(/^agent-serve: .* Connected$/m);

  const entry = ["--cli", "--config", join(home, ".claude.json"), "--server", "agent-serve"];
  const call = ["--method", "tools/call", "--tool-name", "counter", "--tool-arg", "upto=2"];
  expect(JSON.parse(await use("mcp-inspector", [...entry, ...call])).structuredContent).toEqual({ total: 2 });

  await uninstall();
  expect(await use("claude", ["mcp", "list"])).not.toContain("agent-serve");
});
