import { describe, expect, test } from "vitest";
import { byName, load, loadCard, places, wording } from "../support/project.js";
import { card } from "../support/workspace.js";

const READ = "ls read_file glob grep";
const CONFIG = { "agent-serve.yaml": "mcp: { servers: { github: { command: x } } }" };

async function foreign(fields, options, files) {
  const project = await load({ "agents/a.agent.md": card(fields), ...files }, options);
  expect(project.errors).toEqual([]);
  return project.cards[0];
}

describe("tools", () => {
  test.each([
    [{}, {}, READ],
    [{}, { allowWrite: true }, "ls read_file write_file edit_file glob grep"],
    [{}, { sandbox: true }, "ls read_file write_file edit_file glob grep execute"],
    [{ tools: [] }, { shell: true }, ""],
    [{ tools: "Read, Write, Bash" }, {}, "read_file"],
    [{ tools: "Read, Write, Bash" }, { allowWrite: true }, "read_file write_file"],
    [{ tools: "Read, Grep" }, { shell: true }, "read_file grep"],
    [{ tools: "Bash(git add, git commit), Task(a, b), TodoWrite" }, { shell: true }, "execute task write_todos"],
    [{ tools: ["search/codebase", "edit/editFiles", "execute/runInTerminal"] }, {}, READ],
    [{ tools: ["edit", "execute"] }, { shell: true }, "write_file edit_file execute"],
    [{ tools: { read: true, bash: false } }, { shell: true }, "read_file"],
    [{ tools: { write: false, edit: false, bash: false } }, { shell: true }, READ],
    [{ disallowedTools: "Bash(rm:*), Write, Edit" }, { shell: true }, READ],
  ])("%j under %j gives %j", async (fields, options, tools) => {
    const { builtinTools, filesystem } = await foreign(fields, options);
    expect([builtinTools.join(" "), filesystem]).toEqual([tools, "workspace"]);
  });

  test("what is withheld is said once for all cards", async () => {
    const text = card({ tools: "Read, Bash, WebFetch" });
    const { warnings } = await load({ "agents/a.md": text, "agents/b.md": text, "agents/c.md": text });
    expect(warnings.map(({ message }) => message)).toEqual([
      "Tools withheld in 3 cards: execute.",
      "Web tools withheld in 3 cards: web_fetch.",
    ]);
  });

  test.each([
    [{ tools: "mcp__github__search, mcp__github__get__all, mcp__other__x" }, ["search", "get__all"]],
    [{ tools: ["github/search"] }, ["search"]],
    [{ tools: ["github/*"] }, undefined],
    [{ tools: "mcp__github" }, undefined],
    [{ mcpServers: ["github"] }, undefined],
    [{ tools: "mcp__github__a, mcp__github__b", disallowedTools: "mcp__github__b" }, ["a"]],
  ])("%j gives the configured server's tools %j", async (fields, tools) => {
    const { servers } = await foreign(fields, {}, CONFIG);
    expect(servers.map((use) => [use.server.name, use.tools])).toEqual([["github", tools]]);
  });

  test("a Copilot file's own servers get their secrets from the environment", async () => {
    const servers = {
      web: {
        type: "http",
        url: "http://web.test/mcp",
        headers: { A: "${{ secrets.ONE }}", B: "Bearer $ONE" },
        tools: ["x"],
      },
      local: { type: "local", command: "x", env: { KEY: "COPILOT_MCP_KEY" }, tools: ["*"] },
    };
    const read = await foreign({ "mcp-servers": servers }, { env: { ONE: '1"', COPILOT_MCP_KEY: "2" } });
    expect(read.servers).toMatchObject([
      { server: { headers: { A: '1"', B: 'Bearer 1"' } }, tools: ["x"] },
      { server: { env: { KEY: "2" } } },
    ]);
  });

  test("a list that is none is refused", async () => {
    expect(places(await load({ "agents/a.agent.md": card({ tools: 7 }) }))).toEqual([
      "agents/a.agent.md:2 invalid_field",
    ]);
  });
});

describe("models", () => {
  const env = { ANTHROPIC_API_KEY: "a", OPENAI_API_KEY: "o", GEMINI_API_KEY: "g" };

  test.each([
    ["inherit", "mine"],
    ["Auto", "mine"],
    ["Raptor mini (Preview)", "mine"],
    ["Grok Code Fast 1", "mine"],
    ["opus", "opus"],
    ["sonnet[1m]", "sonnet"],
    ["claude-3.5-sonnet", "sonnet"],
    ["Claude Sonnet 4.5 (copilot)", "anthropic.claude-sonnet-4-5"],
    ["claude-sonnet-4-5-20250929", "anthropic.claude-sonnet-4-5-20250929"],
    ["GPT-4.1", "openai.gpt-4.1"],
    ["GPT-5 mini", "responses.gpt-5-mini"],
    ["Gemini 3 Pro (Preview)", "google.gemini-3-pro-preview"],
    [["Raptor mini", "GPT-5"], "responses.gpt-5"],
    ["generic.llama3.2", "generic.llama3.2"],
  ])("%j is %s", async (model, expected) => {
    expect((await foreign({ model }, { env, model: "mine" })).model).toBe(expected);
  });

  test("the first of a list whose provider has a key is used", async () => {
    const files = { "agent-serve.secrets.yaml": "anthropic: { api_key: k }" };
    expect((await foreign({ model: "GPT-5 | 'Claude Opus 4.6'" }, {}, files)).model).toBe("anthropic.claude-opus-4-6");
  });

  test("one with no key gives way to the operator's, with a warning", async () => {
    const text = card({ name: "a", description: "d", model: "sonnet" });
    const project = await load({ "agents/a.md": text }, { model: "mine" });
    expect([project.cards[0].model, places(project, "warnings")]).toEqual(["mine", ["agents/a.md unavailable_model"]]);
    expect((await loadCard(text)).model).toBe("sonnet");
    expect((await loadCard(card({ type: "agent", model: "sonnet" }), { model: "mine" })).model).toBe("sonnet");
  });
});

test.each([
  [".claude/agents/a.md", {}, true],
  [".github/agents/a.md", {}, true],
  ["plugin/agents/a.md", {}, true],
  ["x/a.md", { color: "red" }, true],
  ["x/a.md", { model: "inherit" }, true],
  ["x/a.md", { tools: "Read", use_history: false }, true],
  ["x/a.md", { description: "d" }, false],
  ["x/a.md", { tools: [] }, false],
  [".claude/agents/a.md", { type: "agent" }, false],
])("%s with %j may read the workspace: %s", async (path, fields, reads) => {
  const { cards } = await load(
    { [path]: card(fields), "plugin/.claude-plugin/plugin.json": "{}" },
    { agentCards: [path] },
  );
  expect(cards[0].builtinTools.includes("read_file")).toBe(reads);
});

test("a name for people becomes the title, and other files may refer to it", async () => {
  const project = await load({
    "agents/a11y.agent.md": card({ name: "Accessibility Expert" }),
    "agents/lead.agent.md": card({ agents: ["Accessibility Expert", "Explore"], maxTurns: 4 }),
    "agents/shell-5.1.agent.md": "No front matter",
  });
  expect(byName(project)).toMatchObject({
    a11y: { title: "Accessibility Expert" },
    lead: { agents: ["a11y"], requestParams: { maxIterations: 4 } },
    "shell-5_1": { instruction: ["No front matter"] },
  });
  expect(wording(project.warnings)).toContain('No card is called "Explore"');
});

test("the body and the description are no templates, and fields that do nothing are named", async () => {
  const body = "{{file:x}} ${A} \\{{ y }}\n---USER";
  const project = await load(
    { "agents/a.md": card({ description: "${A}", permissionMode: "plan" }, body) },
    { env: { A: "1" } },
  );
  expect(project.cards).toMatchObject([{ description: "${A}", instruction: [body] }]);
  expect(wording(project.warnings)).toMatch(/\{\{file:x\}\} stays as written.*permissionMode/s);
});
