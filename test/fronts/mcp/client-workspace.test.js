import { execFile } from "node:child_process";
import { existsSync, readdirSync } from "node:fs";
import { join, parse } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { CLIENTS, connectStdio, textOf } from "../../support/mcp-clients.js";
import { agentServe } from "../../support/serve.js";
import { card, workspace } from "../../support/workspace.js";
import { stage } from "./stage.js";

const FILES = { filesystem: "workspace", builtin_tools: ["read_file", "write_file"], use_history: false };

const set = stage({
  "name.txt": "ours",
  "agents/reader.md": card({ ...FILES, shell: true, cwd: "." }, "You work in {{workspaceRoot}}."),
  "agents/careful.md": card({ ...FILES, approve: ["write_file"] }),
});

const READ = 'call read_file {"file_path":"name.txt"}';
const WRITE = 'call write_file {"file_path":"new.txt","content":"new"}';

/** A project with files that would stop the start, or add a tool, if they were loaded. */
const repository = (name) =>
  workspace({ "name.txt": name, "agent-serve.yaml": "not: [ours", ".agent-serve/agent-cards/theirs.md": card() });

function connect({ flags = [], env, ...options }) {
  const words = set.flags("--workspace", set.folder, "--client-workspace", "--allow-write", ...flags);
  return connectStdio(words, { env: { ...set.model.env, ...env }, ...options });
}

test.each(CLIENTS)("a %s client's first root wins, and is followed when it changes", async (client) => {
  let folders = [repository("first"), repository("other")];
  const mcp = await connect({
    client,
    cwd: repository("start"),
    env: { CLAUDE_PROJECT_DIR: repository("variable") },
    onRoots: () => folders.map((folder) => ({ uri: pathToFileURL(folder).href })),
  });
  expect((await mcp.tools()).map(({ name }) => name)).not.toContain("theirs");
  expect(await mcp.ask("reader", READ)).toBe("1\tfirst");
  const prompt = set.model.requests.at(-1).messages[0].content;
  expect([prompt.includes(`You work in ${folders[0]}.`), prompt.includes(set.folder)]).toEqual([true, false]);

  folders = [join(repository("second"), "gone"), join(workspace({ "a b/name.txt": "second" }), "a b")];
  expect(await mcp.ask("reader", 'call execute {"command":"cat name.txt"}')).toContain("second");
  folders = [];
  expect(await mcp.ask("reader", READ)).toBe("1\tvariable");
  folders = [parse(set.folder).root];
  expect(await mcp.ask("reader", READ)).toContain("There is no project");
});

test("a client whose roots fail is served in the folder that it started us in", async () => {
  const mcp = await connect({ cwd: repository("start"), onRoots: () => Promise.reject(new Error("No.")) });
  expect(await mcp.ask("reader", READ)).toBe("1\tstart");
});

test("in the home folder, the tools that need a project say so, and the rest works", async () => {
  const mcp = await connect({});
  for (const message of [READ, 'call execute {"command":"pwd"}']) {
    expect(await mcp.ask("reader", message)).toContain("There is no project");
  }
  expect(await mcp.ask("reader", "say hello")).toBe("hello");
});

test("with no --workspace, cards that are named elsewhere keep the project's config from loading", async () => {
  const flags = ["--agent-cards", join(set.folder, "agents"), "--model", set.model.model, "--client-workspace"];
  const mcp = await connectStdio([...flags, "--no-home"], { cwd: repository("start"), env: set.model.env });
  expect(await mcp.ask("reader", READ)).toBe("1\tstart");
});

test("a waiting run keeps its project through a restart in another, and the printed line approves it from anywhere", async () => {
  const [first, second] = [repository("first"), repository("second")];
  const flags = ["--store", "sqlite:it's here.db"];
  const before = await connect({ cwd: first, flags });
  const waiting = await before.call("careful", { message: WRITE });
  await before.close();

  const after = await connect({ cwd: second, flags });
  const [line] = textOf(waiting).match(/^.* runs approve .*$/m);
  const { stdout } = await promisify(execFile)("/bin/sh", ["-c", line], { cwd: workspace(), env: {} });
  expect(stdout).toContain("Approved write_file");
  expect(textOf(await after.call("run_status", { run_id: waiting._meta.run_id }))).toBe("Wrote new.txt.");
  expect([first, second, set.folder].map((folder) => existsSync(join(folder, "new.txt")))).toEqual([
    true,
    false,
    false,
  ]);
});

test("the flag is refused on a port", async () => {
  const { code, stderr } = await agentServe(set.flags("--client-workspace"), set.options());
  expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringContaining("needs --transport stdio") });
});

describe("a server that is started in /", () => {
  test("gives its agents no workspace, and keeps its runs in the user's home folder", async () => {
    const [root, home] = [parse(set.folder).root, workspace()];
    const flags = ["--agent-cards", join(set.folder, "agents"), "--model", set.model.model, "--allow-write"];
    const mcp = await connectStdio(flags, { cwd: root, env: { ...set.model.env, HOME: home, USERPROFILE: home } });
    expect(await mcp.ask("reader", READ)).toContain("not a workspace");
    expect((await mcp.call("careful", { message: WRITE }))._meta.run_state).toBe("waiting");
    expect(readdirSync(join(home, ".agent-serve"))).not.toEqual([]);
    expect(existsSync(join(root, ".agent-serve"))).toBe(false);
  });
});
