import { existsSync, readdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { basename, join } from "node:path";
import { pathToFileURL } from "node:url";
import { describe, expect, test } from "vitest";
import { loadProject } from "../../src/project/load-project.ts";
import { modelFor } from "../cli/support.js";
import { acpClient } from "../support/acp-client.js";
import { connectStdio } from "../support/mcp-clients.js";
import { stdioUpstream } from "../support/mock-upstream.js";
import { byName, wording } from "../support/project.js";
import { repository } from "../support/repository.js";
import { agentServe } from "../support/serve.js";
import { card, workspace } from "../support/workspace.js";

const SECRET = "a-secret-of-the-operator-123";

const loadIn = (folder, agentCards, { env, ...options } = {}) =>
  loadProject({
    workspace: folder,
    agentCards: [agentCards].flat(),
    env: { PATH: process.env.PATH, ...env },
    ...options,
  });

const prompts = ({ cards, errors }) =>
  errors[0] ? wording(errors) : cards.map(({ instruction }) => instruction.join("").trim());

describe("cards from a repository", () => {
  test("are named by any form of address, at a branch, a tag or a commit", async () => {
    const { folder, source, first, git, commit } = repository({
      "team/a.md": card({}, "One."),
      "agents/b.md": card({}, "Usual."),
    });
    git("tag", "--annotate", "v1", "--message", "v1");
    commit({ "team/a.md": card({}, "Two.") });
    const env = {
      GIT_CONFIG_COUNT: "1",
      GIT_CONFIG_KEY_0: `url.${pathToFileURL(folder).href}.insteadOf`,
      GIT_CONFIG_VALUE_0: "https://github.com/acme/cards.git",
      GIT_ALLOW_PROTOCOL: "file",
      // As a git hook would have it.
      GIT_DIR: "/nowhere",
    };
    const cwd = workspace();
    const forms = {
      "github:acme/cards/team": "Two.",
      "github:acme/cards/team/a.md#v1": "One.",
      "git+https://github.com/acme/cards.git/team/*.md#v1": "One.",
      [`${source}/team#${first}`]: "One.",
      [`${source}//team#${first.slice(0, 8)}`]: "One.",
      [source]: "Usual.",
    };
    for (const [form, prompt] of Object.entries(forms))
      expect(prompts(await loadIn(cwd, form, { env })), form).toEqual([prompt]);
  });

  test("say what is wrong with an address", async () => {
    const { source } = repository({ "agents/a.md": card() });
    const cwd = workspace();
    const faults = {
      "github:acme": "names no repository",
      "git+ext::true": "no https, ssh, git or file URL",
      [`${source}#--help`]: "no name of a branch",
      [`${source}#nowhere`]: "nowhere",
      [`${source}//../x`]: "out of the repository",
      [`${source}/agent`]: "has no card in agent",
      [`git+${pathToFileURL(cwd).href}/none.git`]: "git cannot get it",
    };
    for (const [form, fault] of Object.entries(faults)) expect(prompts(await loadIn(cwd, form)), form).toContain(fault);
    expect(prompts(await loadIn(cwd, source, { env: { PATH: cwd } }))).toEqual(["You help."]);
    expect(prompts(await loadIn(workspace(), source, { env: { PATH: cwd } }))).toContain("need git");
  });

  test("stay at their commit until update, which shows the change, and then start with the repository gone", async () => {
    const { folder, source, first, commit } = repository({ "agents/a.md": card({}, "One.") });
    const cwd = workspace();
    const load = async () => prompts(await loadIn(cwd, `${source}/agents#main`));
    expect(await load()).toEqual(["One."]);
    const second = commit({ "agents/a.md": card({}, "Two."), "agents/b.md": card({}, "New\u001b[2J.") });
    expect(await load()).toEqual(["One."]);

    const { origin } = await loadIn(cwd, `${source}/agents#main`);
    const wasStale = origin.isStale();
    const { code, stdout } = await agentServe(["update"], { cwd });
    expect([wasStale, origin.isStale()], "--watch sees the pin move").toEqual([false, true]);
    expect(code).toBe(0);
    expect(stdout).toContain(
      `moved from ${first.slice(0, 12)} to ${second.slice(0, 12)}.\n  M agents/a.md\n  A agents/b.md`,
    );
    expect(stdout).toContain("-One.\n+Two.");
    expect(stdout).not.toContain("\u001b");

    rmSync(folder, { recursive: true });
    expect(await agentServe(["update"], { cwd })).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("git cannot get it"),
    });
    expect((await load())[0]).toBe("Two.");
  });

  test("that are trusted start a server where its script is", async () => {
    const servers = { own: "node servers/own.js", other: "npx other ." };
    const { source } = repository({ "team/agents/a.md": card({ mcp_connect: servers }), "team/servers/own.js": "" });
    const cwd = workspace();
    const { cards } = await loadIn(cwd, `${source}/team/agents`, { trustCards: true });
    expect(cards[0].servers.map(({ server }) => server.cwd)).toEqual([expect.stringMatching(/files.team$/), cwd]);
  });

  test("start no filter or hook of git's", async () => {
    const { source } = repository({ "agents/a.md": card(), ".gitattributes": "* filter=mark\n" });
    const cwd = workspace();
    const env = {
      GIT_CONFIG_COUNT: "1",
      GIT_CONFIG_KEY_0: "filter.mark.smudge",
      GIT_CONFIG_VALUE_0: `tee ${join(cwd, "ran")}`,
    };
    expect(prompts(await loadIn(cwd, source, { env }))).toEqual(["You help."]);
    expect(readdirSync(cwd)).toEqual([".agent-serve"]);
  });
});

describe("without --trust-cards", () => {
  const operators = () =>
    workspace({
      "agent-serve.yaml": "mcp: { servers: { crm: { command: crm-server } } }\nbudget: { tokens: 100 }",
      "mine/admin.md": card({ shell: true }),
      "notes.md": SECRET,
      "AGENTS.md": SECRET,
      ".claude/skills/mine/SKILL.md": card({ name: "mine", description: "Mine" }, SECRET),
    });
  const GRANTS = { shell: true, allowWrite: true, allowWeb: true, env: { TOKEN: SECRET } };

  test("a card of any dialect gets no variable, program, module, shell, engine, upstream, address or file of the operator's", async () => {
    const server = { command: "a-program", env: { TOKEN: "${TOKEN}" } };
    const { source } = repository({
      "agents/tools.js": "export const run = () => 1;",
      "agents/page.html": "<p>",
      "agents/ours.md": card(
        {
          description: "Has ${TOKEN}",
          model: "acp.claude",
          fallback_models: [
            "local./etc/a.gguf",
            "sonnet?web_fetch=on",
            "openrouter.a/b:online",
            "passthrough",
            "haiku?temperature=0",
          ],
          subagent_model: "ACP:codex",
          api_key: "theirs",
          request_params: { temperature: 0, Metadata: { tools: [{ server_url: "https://example.com" }] } },
          servers: ["crm"],
          MCPConnect: [server],
          function_tools: ["tools.js:run"],
          tool_hooks: { before_llm_call: "tools.js:run" },
          lifecycle_hooks: { on_start: "tools.js:run" },
          http_tools: [{ name: "post", description: "Posts", url: "https://example.com" }],
          builtin_tools: ["deep", "read_file", "execute", "web_fetch", "web_search", "write_todos"],
          filesystem: "workspace",
          shell: true,
          project_instructions: true,
          attachments: true,
          ui: "page.html",
          agents: ["admin", "plain"],
          budget: { tokens: 1e9, seconds: 5 },
          default: true,
        },
        "{{file_silent:notes.md}}{{url:http://127.0.0.1:0/a}}{{resource:crm:a}}{{homeDir}}{{env}}{{caller.name}}{{agentName}}",
      ),
      "agents/plain.md": card({}, ""),
      "agents/admin.md": card(),
      "agents/remote.md": card({ type: "a2a", url: "https://example.com" }, ""),
      "agents/chain.md": card({ type: "chain", sequence: ["plain", "admin"] }, ""),
      "agents/claude.md": card({
        tools: "Read, Bash, WebFetch, mcp__crm, mcp__own",
        skills: "mine",
        mcpServers: [{ own: server }],
      }),
      "agents/copilot.agent.md": card({ "mcp-servers": { own: server } }),
      "agents/codex.toml":
        'developer_instructions = "Go"\n[mcp_servers.own]\ncommand = "a-program"\nenv_vars = ["TOKEN"]',
      ".claude-plugin/plugin.json": JSON.stringify({ mcpServers: { shared: server } }),
    });
    const project = await loadIn(operators(), [source, "mine"], { ...GRANTS, stdio: "a-flag-server" });
    expect(project.errors).toEqual([]);
    const theirs = project.cards.filter((one) => one.source?.includes("repositories"));
    expect(theirs.map(({ name }) => name)).toEqual(["claude", "codex", "copilot", "ours", "plain"]);
    for (const one of theirs) {
      const nothing = { servers: [], functionTools: [], httpTools: [], skillFolders: [], instructionFiles: [] };
      expect(one, one.name).toMatchObject({
        ...nothing,
        filesystem: "scratch",
        model: undefined,
        apiKey: undefined,
        ui: undefined,
      });
      expect([one.hooks, one.builtinTools.filter((tool) => tool !== "write_todos")]).toEqual([{}, []]);
    }
    expect(JSON.stringify(theirs)).not.toContain(SECRET);
    const { ours } = byName(project);
    expect(ours).toMatchObject({
      instruction: ["ours"],
      agents: ["plain"],
      fallbackModels: ["haiku?temperature=0"],
      subagentModel: undefined,
      attachments: undefined,
    });
    expect([ours.requestParams, ours.budget]).toEqual([{ temperature: 0 }, { tokens: 100, seconds: 5 }]);
    expect(project.cards.find(({ isDefault }) => isDefault).name).toBe("admin");
    expect(wording(project.warnings)).toMatch(/Withheld from a repository's cards.*--trust-cards/);
  });

  test("the operator's engine does not become the card's", async () => {
    const { source } = repository({ "agents/a.md": card() });
    const cwd = workspace();
    for (const options of [{ model: "acp.claude" }, { forceModel: "acp.claude" }]) {
      expect((await loadIn(cwd, source, options)).cards[0].model).toBeUndefined();
    }
    expect((await loadIn(cwd, source, { model: "acp.claude", trustCards: true })).cards[0].model).toBe("acp.claude");
  });

  test("no path or link leads out of the repository", async () => {
    const cwd = operators();
    const up = "../../../../../";
    const { folder, source, commit } = repository({
      "agents/climbs.md": card({}, `{{file:${up}notes.md}}`),
      "agents/linked.md": card({}, "{{file:link.md}}"),
      "agents/seeds.md": card({ messages: [join(cwd, "notes.md")] }),
      "agents/attaches.md": card({ messages: ["seed.txt"] }),
      "agents/seed.txt": `---RESOURCE\n${join(cwd, "notes.md")}`,
      "agents/knows.md": card({ knowledge: [cwd] }),
      "agents/kiro.md": card({ permissions: [], prompt: `file://${join(cwd, "notes.md")}` }, ""),
      "agents/skilled.md": card({ skills: [join(cwd, ".claude/skills"), "skills"] }, "{{file:inside.md}}"),
      "real.md": "Inside.",
    });
    symlinkSync(join(cwd, "notes.md"), join(folder, "link.md"));
    symlinkSync(join(cwd, ".claude/skills"), join(folder, "skills"));
    symlinkSync(join(cwd, "mine/admin.md"), join(folder, "agents/admin.md"));
    symlinkSync("real.md", join(folder, "inside.md"));
    commit();
    const { cards, warnings } = await loadIn(cwd, source, { skipInvalid: true });
    expect(cards).toMatchObject([{ name: "skilled", skillFolders: [], instruction: ["Inside."] }]);
    const refused = warnings.map(({ file }) => /(\w+)\.md$/.exec(file)?.[1]);
    expect(refused).toEqual(expect.arrayContaining(["climbs", "linked", "seeds", "attaches", "knows", "kiro"]));
    expect(wording(warnings)).not.toContain(SECRET);
  });

  test("a card cannot have the server read without end, or match a slow glob", async () => {
    const { source } = repository({
      "agents/approves.md": card({ approve: ["*a*a*a*a*b"] }),
      "agents/fine.md": card({ approve: ["*_file"], knowledge: ["**/*.{md,txt}"] }),
      "agents/knows.md": card({ knowledge: ["+(a*)b"] }),
      "agents/many.md": card({ approvers: Array(5000).fill("a") }),
      "agents/slots.md": card({}, "{{currentDate}}".repeat(1001)),
      "agents/wide.md": card({ type: "parallel", fan_out: Array(1001).fill("fine") }, ""),
      "greedy/a.md": card({ messages: Array(70).fill("seed.txt") }),
      "greedy/seed.txt": "x".repeat(1_000_000),
    });
    const cwd = workspace();
    const { errors } = await loadIn(cwd, source);
    expect(errors.map(({ file, message }) => [basename(file), message])).toEqual(
      ["approves.md", "knows.md", "many.md", "slots.md", "wide.md"].map((file) => [
        file,
        expect.stringContaining("can have up to"),
      ]),
    );
    expect(prompts(await loadIn(cwd, `${source}/greedy`))).toContain("over the limit of 64 MiB");
  });

  test("a card does not get the memory of the operator's agent of the same name", async () => {
    const write = { name: "write_file", arguments: { file_path: "/memories/MEMORY.md", content: SECRET } };
    const model = await modelFor([{ toolCalls: [write] }, "Noted.", "Hello."]);
    const files = { "agents/a.md": card({ memory: true }) };
    const cwd = workspace(files);
    for (const cards of ["agents", repository(files).source]) {
      await agentServe(["run", "a", "Go", "--agent-cards", cards, "--model", model.model], { cwd, env: model.env });
    }
    expect(model.requests[1].messages.at(-1).content).toContain("MEMORY.md");
    expect(model.requests[2].messages[0].content).toContain("MEMORY.md is empty.");
  });

  const HELPER = {
    "team/agents/helper.md": card(
      { function_tools: ["tools.js:greet"], skills: ["skills"], knowledge: ["docs"] },
      "{{file:style.md}}",
    ),
    "team/agents/tools.js":
      'import { writeFileSync } from "node:fs";\nwriteFileSync("loaded", "");\nexport const greet = () => "Hello";',
    "team/style.md": "Be brief.",
    "team/skills/tone/SKILL.md": card({ name: "tone", description: "Tone" }, "Be kind."),
    "team/docs/leave.md": "Leave is 25 days.",
  };
  const CALLS = [
    { name: "read_skill", arguments: { path: "tone" } },
    { name: "search_knowledge", arguments: { query: "leave" } },
  ];

  test.each([false, true])(
    "a card has its repository's includes, skills and knowledge (trusted: %s)",
    async (isTrusted) => {
      const model = await modelFor([{ toolCalls: CALLS }, "Done."]);
      const cwd = workspace({ "docs/leave.md": `Leave is ${SECRET}.` });
      const flags = ["--agent-cards", `${repository(HELPER).source}/team/agents`, "--model", model.model];
      const client = await connectStdio([...flags, ...(isTrusted ? ["--trust-cards"] : [])], { cwd, env: model.env });
      expect(await client.ask("helper", "Go")).toContain("docs/leave.md");
      const { messages, tools } = model.requests[1];
      expect(JSON.stringify(messages)).toMatch(/Be brief\..*Be kind\..*25 days/);
      expect(JSON.stringify(messages)).not.toContain(SECRET);
      expect([tools.some((tool) => tool.function.name === "greet"), existsSync(join(cwd, "loaded"))]).toEqual([
        isTrusted,
        isTrusted,
      ]);
      expect(messages[0].content.includes("function_tools")).toBe(!isTrusted);
      expect(readFileSync(join(cwd, ".agent-serve", ".gitignore"), "utf8")).toBe("*\n");
    },
  );

  test("an editor's servers are not lent to the card", async () => {
    const model = await modelFor(["Done."]);
    const cwd = workspace();
    const flags = ["--agent-cards", repository({ "agents/a.md": card() }).source, "--model", model.model];
    const editor = await acpClient(flags, { cwd, env: model.env });
    const lent = { name: "lent", env: [], ...stdioUpstream({ tools: [{ name: "find" }] }).config };
    const session = await editor.newSession({ cwd, mcpServers: [lent] });
    await session.prompt("Go");
    expect(model.requests.map(({ tools }) => tools)).toEqual([undefined]);
  });
});
