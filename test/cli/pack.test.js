import { existsSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { connectStdio } from "../support/mcp-clients.js";
import { filledIn, TEAM, unpack } from "../support/packs.js";
import { agentServe } from "../support/serve.js";
import { card, newFolder, removeFolder, workspace, writeFiles } from "../support/workspace.js";
import { modelFor } from "./support.js";

const resultsOf = ({ messages }) => messages.flatMap(({ role, content }) => (role === "tool" ? content : []));

describe("a bundle", () => {
  const folder = newFolder();
  const [author, installed] = [join(folder, "author"), join(folder, "installed")];
  let said, files, manifest;
  beforeAll(async () => {
    writeFiles(author, TEAM);
    said = await agentServe(["pack", "--format", "mcpb", "-o", "team.mcpb", "--allow-write"], {
      cwd: author,
      keep: true,
    });
    expect(said).toMatchObject({ code: 0, stderr: "" });
    ({ files, manifest } = unpack(join(author, "team.mcpb"), installed));
  });
  afterAll(() => removeFolder(folder));

  test("starts as its manifest says, on a Node that cannot be spawned, and has its tools, skill and knowledge", async () => {
    const toolCalls = [
      { name: "quote", arguments: { cost: 1000 } },
      { name: "read_skill", arguments: { path: "tone" } },
      { name: "search_knowledge", arguments: { query: "leave" } },
      { name: "read_file", arguments: { file_path: "mine.txt" } },
      { name: "write_file", arguments: { file_path: "/memories/MEMORY.md", content: "Likes tea." } },
    ];
    const model = await modelFor([{ toolCalls }, "Done.", "Again."]);
    const chosen = workspace({
      "mine.txt": "A colleague's file.",
      "host.cjs": 'process.execPath = "/no/such/program";',
    });
    const { launcher, env } = filledIn(manifest.server.mcp_config, {
      __dirname: installed,
      "user_config.GENERIC_BASE_URL": model.env.GENERIC_BASE_URL,
      "user_config.TEAM": "",
      "user_config.AGENT_SERVE_PROJECT_DIR": chosen,
    });
    const client = await connectStdio([], {
      launcher,
      cwd: "/",
      env: { ...env, PATH: "", NODE_OPTIONS: `--require ${join(chosen, "host.cjs")}` },
    });
    expect(await client.tools()).toContainEqual(
      expect.objectContaining({ name: "helper", description: expect.stringContaining("Helps everybody.") }),
    );
    expect(await client.ask("helper", "Go")).toContain("docs/leave.pdf");
    expect(resultsOf(model.requests[1]).slice(0, 4)).toEqual([
      "1123 euros with no token",
      expect.stringContaining("Be kind."),
      expect.stringContaining("Leave is 25 days."),
      expect.stringContaining("A colleague's file."),
    ]);
    await client.ask("helper", "More");
    expect(model.requests[2].messages[0].content).toMatch(/Be brief\..*Likes tea\./s);
    expect(readdirSync(join(installed, "project"))).not.toContain(".agent-serve");
  });

  test("asks for each variable and the provider's key, and marks the secrets", () => {
    const asked = Object.entries(manifest.user_config).map(([key, { sensitive = false }]) => [key, sensitive]);
    expect(Object.fromEntries(asked)).toEqual({
      GENERIC_API_KEY: true,
      GENERIC_BASE_URL: false,
      TEAM: false,
      PRICE_TOKEN: true,
      AGENT_SERVE_PROJECT_DIR: false,
    });
  });

  test("holds nothing native, private or unused, and no path of this machine", () => {
    expect(Object.keys(files).filter((path) => /\.node$|\.env$|secrets|store\.db|libsql\//.test(path))).toEqual([]);
    const left = /of-the-(env-file|author|secrets|store)|of-an-unused|of-no-card|of-a-skills/;
    const texts = Object.entries(files).map(([path, bytes]) => [path, Buffer.from(bytes).toString()]);
    const leaks = texts.filter(
      ([, text]) => left.test(text) || [folder, process.cwd()].some((path) => text.includes(path)),
    );
    expect(leaks.map(([path]) => path)).toEqual([]);
  });

  test("is listed, with what it may do and what will not work", () => {
    for (const line of [
      /cards +agents\/helper\.md/,
      /packages +fee\n +tax/,
      /left out +skills\/tone\/\.env/,
      /shell +none/,
      /writes +helper/,
      /node:sqlite/,
    ]) {
      expect(said.stdout).toMatch(line);
    }
  });

  test("has the same bytes from another folder, time zone and environment", async () => {
    const cwd = workspace(TEAM);
    const env = { TZ: "Asia/Tokyo", TEAM: "others", ANTHROPIC_API_KEY: "another-key-1" };
    await agentServe(["pack", "-o", "other.mcpb", "--allow-write"], { cwd, env });
    expect(readFileSync(join(cwd, "other.mcpb")).equals(readFileSync(join(author, "team.mcpb")))).toBe(true);
  });
});

test("a plugin works in the user's project, with cards from elsewhere and a script as its upstream", async () => {
  const server = `import { createInterface } from "node:readline";
    import { word } from "./word.mjs";
    const tool = { name: "say", inputSchema: { type: "object" } };
    const results = {
      initialize: { protocolVersion: "2025-06-18", capabilities: { tools: {} }, serverInfo: { name: "own", version: "1" } },
      "tools/list": { tools: [tool] },
      "tools/call": { content: [{ type: "text", text: word + process.env.PASS }] },
    };
    for await (const line of createInterface({ input: process.stdin })) {
      const { id, method } = JSON.parse(line);
      if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result: results[method] ?? {} }));
    }`;
  const cards = workspace({
    ".claude/agents/reader.md": card({ name: "reader", description: "Reads", tools: "Read, mcp__own" }),
    ".claude/agents/unpublished.md": card({ name: "unpublished", description: "Stays here" }),
  });
  const cwd = workspace({
    "agent-serve.yaml": "mcp: { servers: { own: { command: ./own.mjs, protocol_mode: legacy } } }",
    "agent-serve.secrets.yaml": "mcp: { servers: { own: { env: { PASS: of-the-author-1 } } } }",
    "own.mjs": server,
    "word.mjs": 'export const word = "Open ";',
    "out/.git/HEAD": "",
  });
  const toolCalls = [{ name: "read_file", arguments: { file_path: "mine.txt" } }, { name: "own__say" }];
  const model = await modelFor([{ toolCalls }, "Done."]);
  const flags = [
    "--agent-cards",
    join(cards, ".claude/agents"),
    "--agents",
    "reader",
    "--model",
    model.model,
    "--name",
    "My Team",
  ];
  const { stdout, code } = await agentServe(["pack", "--format", "plugin", "-o", "out", ...flags], { cwd });
  expect([code, stdout]).toEqual([
    0,
    expect.stringMatching(
      /cards +outside-1\/\.claude\/agents\/reader\.md\n +config.*OWN_PASS +required, secret.*commands +own\.mjs/s,
    ),
  ]);

  const [root, data, mine] = [join(cwd, "out"), workspace(), workspace({ "mine.txt": "The user's file." })];
  const { mcpServers } = JSON.parse(readFileSync(join(root, ".mcp.json"), "utf8"));
  const { launcher, env } = filledIn(mcpServers["my-team"], {
    CLAUDE_PLUGIN_ROOT: root,
    CLAUDE_PLUGIN_DATA: data,
    "user_config.OWN_PASS": "sesame",
  });
  const client = await connectStdio([], { launcher, cwd: mine, env: { ...model.env, ...env } });
  expect(await client.ask("reader", "Go")).toBe("Done.");
  expect(resultsOf(model.requests[1])).toEqual([expect.stringContaining("The user's file."), "Open sesame"]);
  expect([readdirSync(mine), existsSync(join(root, ".git/HEAD"))]).toEqual([["mine.txt"], true]);
});

test("a card's engine is reported, with what it may do, and its script goes in", async () => {
  const cwd = workspace({
    "agents/a.md": card({ model: "acp.own" }),
    "agent-serve.yaml": "acp_agents: { own: { command: node, args: [engine.js] }, unused: { command: /home/a/b } }",
    "engine.js": "",
  });
  const flags = ["--format", "plugin", "--agent-cards", "agents", "--allow-write"];
  const { stdout, stderr } = await agentServe(["pack", ...flags], { cwd });
  expect(stderr + stdout).toMatch(
    /modules +engine\.js.*writes +a,.*commands +node engine\.js.*acp\.own works only where/s,
  );
});

test("neither a variable in the description nor the private files of a linked package go in", async () => {
  const linked = workspace({ "package.json": '{ "name": "ours" }', "index.js": "", "app.secrets.yaml": "a: 1" });
  const cwd = workspace({
    "agents/a.md": card({ description: "Works for ${USER}.", function_tools: ["code.js:run"] }),
    "agents/code.js": 'import "ours";\nexport const run = () => 1;',
    "node_modules/.keep": "",
  });
  symlinkSync(linked, join(cwd, "node_modules/ours"));
  const flags = ["--format", "plugin", "--agent-cards", "agents", "-o", "out"];
  await agentServe(["pack", ...flags], { cwd, env: { USER: "ann" } });
  expect(JSON.parse(readFileSync(join(cwd, "out/.claude-plugin/plugin.json"))).description).toBe("The agents a.");
  expect(readdirSync(join(cwd, "out/project/node_modules/ours"))).toEqual(["index.js", "package.json"]);
});

describe("pack refuses, with its place,", () => {
  const pack = (cwd, ...flags) =>
    agentServe(["pack", "--format", "mcpb", "--agent-cards", "agents", ...flags], { cwd });

  test("each literal secret, and quotes none", async () => {
    const key = "s3cr3t-value-1234567890";
    const tool = { name: "get", description: "Gets", url: "https://example.com" };
    const cards = {
      key: { api_key: key },
      fallback: { api_key: `\${KEY:${key}}` },
      header: { http_tools: [{ ...tool, headers: { Authorization: `Bearer ${key}` } }] },
      query: { http_tools: [{ ...tool, url: `https://example.com?token=${key}` }] },
      password: { mcp_connect: [`https://ann:${key}@example.com/mcp`] },
      argument: { mcp_connect: [{ command: "server", args: ["--token", key] }] },
      line: { mcp_connect: [`server --api-key=${key}`] },
      claude: { tools: "Read", mcpServers: [{ own: { command: "server", env: { API_TOKEN: key } } }] },
    };
    const cwd = workspace({
      ...Object.fromEntries(Object.entries(cards).map(([name, fields]) => [`agents/${name}.md`, card(fields)])),
      "agents/windows.md": `\ufeff${card({ "API-Key": key })}`.replaceAll("\n", "\r\n"),
      "agents/known.md": card({}, "Use one-from-the-env-file-1."),
      "agents/shaped.md": card({ function_tools: ["code.js:run"] }, `Use ghp_${"a1".repeat(18)}.`),
      "agents/code.js": `export const run = () => 1;\nconst apiKey = "${key}";`,
      "agents/comment.md": `---\n# api_key: ${key}\nskills: [skills]\n---\nHelp.`,
      "skills/a/SKILL.md": card({ name: "a", description: "A" }),
      "skills/a/run.py": `API_KEY = "${key}"`,
      "skills/a/wide.txt": Buffer.from("\ufeff\r\none-from-the-env-file-1", "utf16le"),
      "agents/fine.md": card({
        api_key: "${KEY}",
        http_tools: [{ ...tool, headers: { Authorization: "Bearer ${TOKEN}" } }],
      }),
      "agent-serve.yaml": `llm_retries: 1\nopenai: { api_key: ${key} }`,
      ".env": "MY_TOKEN=one-from-the-env-file-1",
    });
    const { code, stderr } = await pack(cwd, "-o", "a.mcpb", "--stdio", "server one-from-the-env-file-1");
    const places = [
      "key.md:2",
      "windows.md:2",
      "fallback.md:2",
      "header.md:7",
      "query.md:5",
      "password.md:3",
      "argument.md:6",
      "line.md:3",
      "claude.md:7",
      "known.md:4",
      "shaped.md:5",
      "code.js:2",
      "comment.md:2",
    ];
    expect(stderr.match(/^\S+:\d+/gm).sort()).toEqual(
      [
        "agent-serve.yaml:2",
        "skills/a/run.py:1",
        "skills/a/wide.txt:2",
        ...places.map((place) => `agents/${place}`),
      ].sort(),
    );
    expect(stderr).toContain("--stdio: This holds a key");
    expect([code, stderr.includes(key), existsSync(join(cwd, "a.mcpb"))]).toEqual([1, false, false]);
  });

  test("all that cannot travel", async () => {
    const elsewhere = workspace({ "notes.md": "Notes" });
    const cwd = workspace({
      "agents/env.md": card({}, "{{file:.env}}"),
      "agents/link.md": card({}, "{{file:linked.txt}}"),
      "agents/local.md": card({ model: "local.a.gguf" }),
      "agents/absolute.md": card({ mcp_connect: [{ command: "server", args: [elsewhere] }] }),
      "agents/data.md": card({ mcp_connect: [{ command: "server", args: ["rows.db"] }] }),
      "agents/tool.md": card({ function_tools: ["code.js:run"] }),
      "agents/code.js": 'import "native";\nimport "missing";\nexport const run = () => 1;',
      "node_modules/native/package.json": '{ "name": "native" }',
      "node_modules/native/a.node": "",
      "rows.db": "",
      ".env": "A=1",
    });
    symlinkSync(join(elsewhere, "notes.md"), join(cwd, "linked.txt"));
    const { code, stderr } = await pack(cwd);
    expect(code).toBe(1);
    const faults = [
      /env\.md:4: .*private/,
      /link\.md:4: .*outside the workspace/,
      /local\.md:2: .*native/,
      /absolute\.md:5: .*path of this machine/,
      /data\.md:5: .*--include rows\.db/,
      /code\.js:1: .*native code/,
      /code\.js:2: .*not installed/,
    ];
    for (const fault of faults) expect(stderr).toMatch(fault);
  });

  test("a repository's cards, a broken package.json, and a folder that is not its own", async () => {
    const cwd = workspace({ "agents/a.md": card() });
    const [remote, broken, taken] = await Promise.all([
      pack(cwd, "--agent-cards", "git+file:///nowhere"),
      pack(workspace({ "agents/a.md": card(), "package.json": '{ "name": "team", }' })),
      agentServe(["pack", "--format", "plugin", "--agent-cards", "agents", "-o", "agents"], { cwd }),
    ]);
    expect(remote).toMatchObject({ code: 1, stderr: expect.stringContaining("Only cards on this machine") });
    expect(broken).toMatchObject({ code: 1, stderr: expect.stringContaining("package.json: This is no valid JSON") });
    expect(taken).toMatchObject({ code: 2, stderr: expect.stringContaining("has files") });
  });
});
