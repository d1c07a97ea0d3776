import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { modelFor } from "../../cli/support.js";
import { swellingPdf } from "../../support/documents.js";
import { filledIn, TEAM } from "../../support/packs.js";
import { repository } from "../../support/repository.js";
import { agentServe, cleanEnvironment } from "../../support/serve.js";
import { workspace } from "../../support/workspace.js";
import { clientModel, installPrograms, PROGRAMS, runProgram } from "./programs.js";

beforeAll(installPrograms);

/** Calls the tool that the message names, and answers with its result. */
function agentScript({ messages }) {
  const { role, content } = messages.at(-1);
  return role === "tool" ? content : { toolCalls: [JSON.parse(content)] };
}

const calling = (name, args) => ({ message: JSON.stringify({ name, arguments: args }) });

test("mcpb accepts and unpacks a bundle, which keeps its memory on a Node with node:sqlite, and outlives a swelling file", async () => {
  const cwd = workspace({ ...TEAM, "docs/swells.pdf": swellingPdf() });
  const { env, home, remove } = cleanEnvironment();
  onTestFinished(remove);
  const installed = join(home, "installed");
  expect(await agentServe(["pack", "--format", "mcpb", "-o", "team.mcpb"], { cwd })).toMatchObject({ code: 0 });
  await runProgram("mcpb", ["unpack", "team.mcpb", installed], { cwd, env });
  const manifest = join(installed, "manifest.json");
  expect(await runProgram("mcpb", ["validate", manifest], { cwd, env })).toContain("validation passes");

  const model = await modelFor(agentScript);
  const { server } = JSON.parse(readFileSync(manifest, "utf8"));
  const values = { __dirname: installed, "user_config.GENERIC_BASE_URL": model.env.GENERIC_BASE_URL };
  const started = filledIn(server.mcp_config, values);
  async function inOneStart(...calls) {
    const client = new Client({ name: "test", version: "1" });
    const command = process.env.CONFORMANCE_NODE ?? process.execPath;
    await client.connect(
      new StdioClientTransport({
        command,
        args: [started.launcher],
        env: { HOME: home, ...started.env },
        stderr: "ignore",
      }),
    );
    const texts = [];
    for (const call of calls) texts.push((await client.callTool({ name: "helper", arguments: call })).content[0].text);
    await client.close();
    return texts;
  }
  const [found] = await inOneStart(
    calling("search_knowledge", { query: "leave" }),
    calling("write_file", { file_path: "/memories/MEMORY.md", content: "Likes tea." }),
  );
  expect(found).toMatch(/Leave is 25 days.*swells\.pdf: Reading the file took over the limit of 768 MiB/s);
  expect(await inOneStart(calling("read_file", { file_path: "/memories/MEMORY.md" }))).toEqual([
    expect.stringContaining("Likes tea."),
  ]);
});

test("Claude Code accepts a plugin, installs it from a clone, and its agent works in the user's project", async () => {
  const claude = PROGRAMS["claude-code"];
  const [agents, model] = await Promise.all([modelFor(agentScript), clientModel(claude)]);
  onTestFinished(model.close);
  const { env, remove } = cleanEnvironment({ ...claude.env(model.url), ...model.proxy, ...agents.env });
  onTestFinished(remove);
  const shared = repository({ ".gitignore": "node_modules/\ndist/\n" });
  const flags = ["--format", "plugin", "-o", join(shared.folder, "plugin"), "--name", "team"];
  expect(await agentServe(["pack", ...flags], { cwd: workspace(TEAM) })).toMatchObject({ code: 0 });
  shared.git("add", "--all");
  shared.git("commit", "--quiet", "--message", "Add the plugin");
  const clone = workspace();
  shared.git("clone", "--quiet", shared.folder, clone);

  const cwd = workspace({ "mine.txt": "The user's file." });
  const run = (...args) => runProgram("claude", args, { cwd, env });
  for (const target of ["plugin", "plugin/.claude-plugin/plugin.json"]) {
    expect(await run("plugin", "validate", "--strict", join(clone, target))).toContain("Validation passed");
  }
  await run("plugin", "marketplace", "add", join(clone, "plugin"));
  await run("plugin", "install", "team@team");
  for (const [name, args, expected] of [
    ["read_file", { file_path: "mine.txt" }, "The user's file."],
    ["quote", { cost: 1000 }, "1123 euros with no token"],
  ]) {
    const turn = model.willCall("helper", calling(name, args));
    await run("-p", "Go.", "--allowedTools", "mcp__plugin_team_team");
    expect(turn.result).toContain(expected);
  }
});
