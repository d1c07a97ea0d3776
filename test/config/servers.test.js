import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { splitCommandLine } from "../../src/project/config/command-line.ts";
import { loadProject } from "../../src/project/load-project.ts";
import { byName, load, loadCard, places, wording } from "../support/project.js";
import { card, workspace, writeFiles } from "../support/workspace.js";

const withServer = (s, options, files) =>
  load(
    { "agent-serve.yaml": stringify({ mcp: { servers: { s } } }), "agents/a.md": card({ servers: ["s"] }), ...files },
    options,
  );
const serverNames = ({ servers }) => servers.map(({ server }) => server.name);

describe("a configured server", () => {
  test.each([
    [{ target: "uvx pkg --dir 'a b'" }, { transport: "stdio", command: "uvx", args: ["pkg", "--dir", "a b"] }],
    [{ target: "@scope/pkg ." }, { command: "npx", args: ["@scope/pkg", "."] }],
    [{ target: "http://h.test/api" }, { transport: "http", url: "http://h.test/api" }],
    ["http://h.test/sse", { transport: "sse" }],
    [{ url: "http://h.test", access_token: "Bearer t" }, { headers: { Authorization: "Bearer t" } }],
    [
      { command: "x", args: [8080, "a, b"], shared: "yes" },
      { args: ["8080", "a, b"], shared: true, sampling: {} },
    ],
  ])("%j is read", async (block, expected) => {
    expect((await withServer(block)).config.servers.s).toMatchObject(expected);
  });

  test.each([
    [{}, "no address"],
    [{ target: "x", args: ["y"] }, "cannot both"],
    [{ target: "x 'open" }, "never closed"],
    [{ transport: "http", command: "x" }, 'needs "url"'],
    [{ url: "${HOST}/mcp" }, "Set HOST"],
    [{ url: "http://h.test/sse", protocol_mode: "modern" }, "SSE"],
    [{ url: "http://h.test", access_token: "t", headers: { authorization: "u" } }, "cannot both"],
    [{ url: "http://h.test", auth: { grant: "client_credentials", client_id: "a" } }, "auth.client_secret"],
    [{ url: "http://h.test", auth: { client_secret: "s" } }, 'needs "auth.client_id"'],
    [{ url: "http://h.test", access_token: "t", auth: { client_id: "a" } }, "would not be used"],
    [{ connector_id: "drive" }, "connectors"],
    ...["localhost:3000/mcp", "h.test/server.py", "htp://h.test", "https:/h.test", "127.0.0.1/mcp"].map((target) => [
      { target },
      "looks like a URL",
    ]),
    [{ command: "http://h.test/server.py" }, "looks like a URL"],
  ])("%j is refused in the config and on the card that uses it", async (block, words) => {
    const project = await withServer(block);
    expect(places(project)).toEqual(["agents/a.md:3 invalid_server", "agent-serve.yaml:3 invalid_server"]);
    expect(wording(project.errors)).toContain(words);
  });

  test("that is faulty but unused only warns", async () => {
    const project = await withServer({}, {}, { "agents/a.md": card() });
    expect([project.errors, places(project, "warnings")]).toEqual([[], ["agent-serve.yaml:3 invalid_server"]]);
  });

  test("names the variables that it lacks once it is used", async () => {
    const block = { command: "x", env: { KEY: "${GONE}" } };
    expect(places(await withServer(block), "warnings")).toEqual(["agent-serve.yaml:6 unset_variable"]);
    expect((await withServer(block, {}, { "agents/a.md": card() })).warnings).toEqual([]);
  });

  test("is one object on every card, and --share-servers pools it", async () => {
    const project = await withServer(
      { command: "x" },
      { shareServers: true },
      { "agents/b.md": card({ servers: "s" }) },
    );
    for (const { servers } of project.cards) expect(servers[0].server).toBe(project.config.servers.s);
    expect(project.config.servers.s.shared).toBe(true);
  });

  test("that is a script gets its absolute path, and runs in the workspace", async () => {
    const { config, workspace: folder } = await withServer({ target: "server.py --fast" }, {}, { "server.py": "" });
    expect(config.servers.s).toMatchObject({ command: join(folder, "server.py"), args: ["--fast"], cwd: folder });
  });

  test("keeps the backslashes of a Windows path", () => {
    expect(splitCommandLine('"C:\\Program Files\\x.exe" \\\\host\\a\\', "win32")).toEqual([
      "C:\\Program Files\\x.exe",
      "\\\\host\\a\\",
    ]);
  });
});

describe("mcp_connect", () => {
  test("finds a script beside the card, and names what has no name", async () => {
    const mcp_connect = [{ target: "./s.js", name: "mine" }, { target: "npx -y @a/b@1" }, "npx b"];
    const read = await loadCard(card({ mcp_connect }), {}, { "agents/s.js": "" });
    expect(serverNames(read)).toEqual(["mine", "b", "b_1"]);
    expect(read.servers[0].server.command).toBe(join(read.source, "../s.js"));
  });

  test("may not clash with a server that the card lists", async () => {
    const text = card({ servers: ["s"], mcp_connect: { s: { target: "y" } } });
    expect(wording((await withServer({ command: "x" }, {}, { "agents/a.md": text })).errors)).toContain("two servers");
  });
});

describe("Claude's JSON", () => {
  test("gives its own servers and those of this workspace's project", async () => {
    const folder = workspace();
    const project = (url) => ({
      mcpServers: { near: { type: "sse", url, headers: { A: "${A:-b}" } } },
      history: ["${NO}"],
    });
    const mcpServers = {
      all: { type: "stdio", command: "x", args: [], env: {} },
      off: { command: "x", disabled: true },
    };
    const projects = { [folder]: project("http://here.test"), [join(folder, "other")]: project("http://other.test") };
    writeFiles(folder, { ".claude.json": JSON.stringify({ numStartups: 3, mcpServers, projects }) });
    const { config, errors, warnings } = await loadProject({
      workspace: folder,
      configPath: ".claude.json",
      servers: "near",
      env: {},
    });
    expect([...errors, ...warnings]).toEqual([]);
    expect(Object.keys(config.servers)).toEqual(["all", "near"]);
    expect(config.servers.near).toMatchObject({ transport: "sse", url: "http://here.test", headers: { A: "b" } });
  });

  test("says how to use its servers when nothing does", async () => {
    const project = await load({ ".mcp.json": '{"mcpServers": {"s": {"command": "x"}}}' }, { configPath: ".mcp.json" });
    expect(wording(project.warnings)).toContain("--servers s");
  });

  test("has its mistakes placed by line", async () => {
    const read = (text) => load({ ".mcp.json": text }, { configPath: ".mcp.json", servers: "s" });
    expect(places(await read('{\n"mcpServers": {\n"s": {\n"args": 7 }}}'))).toContain(".mcp.json:4 invalid_field");
    expect(places(await read('{\n"mcpServers": {\n"s": {} "t": {} }}'))).toContain(".mcp.json:3 invalid_yaml");
  });
});

describe("agent mode", () => {
  test("with no card there is one agent, named after its instruction's file", async () => {
    expect((await load()).cards).toMatchObject([{ name: "agent", isDefault: true }]);
    const { cards } = await load({ "pirate.md": "Arr, {{agentName}}\n" }, { instruction: "pirate.md" });
    expect(cards).toMatchObject([{ name: "pirate", instruction: ["Arr, pirate"] }]);
    expect(places(await load({}, { instruction: "Be a pirate" }))).toEqual(["Be a pirate unreadable"]);
  });

  test("servers are named after their addresses", async () => {
    const urls = [
      "https://docs.test/mcp, https://docs.test/other",
      "http://localhost:3000/mcp",
      "https://a.very-long-name.test",
    ];
    const { cards } = await load(
      {},
      { urls, npx: "-p x @scope/server-everything@2", uvx: "--from y Time", stdio: "python srv.py" },
    );
    expect(serverNames(cards[0])).toEqual([
      "docs_test",
      "docs_test_1",
      "localhost_3000_mcp",
      "a_very_lo_test",
      "server-everything",
      "time",
      "python",
    ]);
  });

  test.each(["t", "Bearer t", "$TOKEN", "${TOKEN}", "${GONE:t}"])("--auth %s is the token t", async (auth) => {
    const { cards } = await load({}, { urls: ["http://h.test"], auth, env: { TOKEN: "t" }, mcpProtocol: "legacy" });
    expect(cards[0].servers[0].server).toMatchObject({
      headers: { Authorization: "Bearer t" },
      protocolMode: "legacy",
    });
  });

  test.each([
    [{ a: {} }, "a"],
    [{ a: {}, t: { tool_only: true } }, "a"],
    [{ a: {}, b: { default: true } }, "b"],
    [{ agent: {}, b: { default: true } }, "agent"],
    [{ a: {}, b: {} }, "agent"],
    [{ a: {}, c: { type: "chain", sequence: ["a"], default: true } }, "agent"],
  ])("among %j the flags' server goes to the published agent %s", async (cards, name) => {
    const files = Object.fromEntries(
      Object.entries(cards).map(([stem, fields]) => [`agents/${stem}.md`, card(fields)]),
    );
    const project = await load(files, { stdio: "x" });
    expect(project.cards.filter(({ servers }) => servers?.length)).toMatchObject([{ name, toolOnly: false }]);
  });

  test("a card may filter and read the server that a flag gives it", async () => {
    const text = card({ servers: "x", tools: { x: ["a"] } }, "{{resource:x:r://1}}");
    const read = await loadCard(text, { stdio: "x" });
    expect(read).toMatchObject({
      servers: [{ server: { name: "x" }, tools: ["a"] }],
      instruction: [{ slot: "resource" }],
    });
  });

  test("several models are asked side by side", async () => {
    const project = await load({}, { model: "haiku, openai.gpt-4.1", stdio: "x" });
    expect(byName(project)).toMatchObject({
      "openai_gpt-4_1": { model: "openai.gpt-4.1", servers: [{}] },
      aggregate: { model: "passthrough", servers: [] },
      parallel: { fanOut: ["haiku", "openai_gpt-4_1"], fanIn: "aggregate", isDefault: true },
    });
  });

  test.each([
    [{ urls: ["./server.py"] }, "--url"],
    [{ urls: ["http://h.test,"] }, "--url"],
    [{ urls: ["http://h.test"], auth: "$GONE" }, "GONE"],
    [{ urls: ["http://h.test"], auth: "t", clientMetadataUrl: "https://h.test/c" }, "--auth"],
    [{ urls: ["http://h.test"], clientMetadataUrl: "https://h.test/" }, "metadata"],
    [{ stdio: "http://h.test" }, "looks like a URL"],
    [{ npx: "'open" }, "--npx"],
    [{ subagents: false, subagentModel: "m" }, "--no-subagents"],
    [{ shell: false, sandbox: true }, "--no-shell"],
    [{ model: "a,b", agentCards: ["a.md"] }, "Several models"],
    [{ workspace: "no/such/folder" }, "--workspace"],
  ])("%j is a usage error", async (options, words) => {
    await expect(load({ "a.md": card() }, options)).rejects.toMatchObject({
      code: "usage",
      message: expect.stringContaining(words),
    });
  });
});
