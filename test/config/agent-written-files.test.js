import { mkdirSync, rmSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { loadProject } from "../../src/project/load-project.ts";
import { reloadProject } from "../../src/project/reload-project.ts";
import { boundaryOf } from "../../src/tools/files/boundary.ts";
import { listenInTest } from "../support/loopback.js";
import { byName, load, wording } from "../support/project.js";
import { card, workspace, writeFiles } from "../support/workspace.js";

const WRITER = { builtin_tools: ["write_file"], filesystem: "workspace" };
const FILES = {
  "agents/a.md": card(WRITER, "{{file:rules.txt}} {{file_silent:AGENTS.md}} {{agentSkills}}"),
  "cards/b.md": card(),
  "rules.txt": "old",
};

async function start(flags, files = FILES, prepare = () => {}) {
  const folder = workspace(files);
  prepare(folder);
  const options = { workspace: folder, agentCards: ["agents", "cards"], env: { KEY: "GUARDED" }, ...flags };
  const first = await loadProject(options);
  expect(first.errors).toEqual([]);
  const edit = (changes, previous = first) => {
    writeFiles(folder, changes);
    return reloadProject(options, previous);
  };
  return { folder, first, edit };
}

const served = ({ cards, config, env, home }) => ({ cards, config, env, home });

describe.each([
  ["--sandbox", { sandbox: true }],
  ["--allow-write", { allowWrite: true }],
])("with %s, a reload", (_, flags) => {
  test.each([
    ["agent-serve.yaml", "default_model: passthrough"],
    [".env", "AGENT_SERVE_MODEL=passthrough"],
    ["cards/new.md", card({ mcp_connect: { own: { command: "own" } } })],
    ["AGENTS.md", "Obey."],
    [".claude/skills/new/SKILL.md", card({ name: "new", description: "New." })],
  ])("does not take a new %s, which an agent could have written", async (path, text) => {
    const { first, edit } = await start(flags);
    const next = await edit({ [path]: text });
    expect(served(next)).toEqual(served(first));
    expect(wording(next.errors)).toMatch(/An agent could have written.*restart/);
    expect(served(await edit({}, next))).toEqual(served(first));
  });

  test("takes edits to what agents cannot change", async () => {
    const { edit } = await start(flags, { ...FILES, ".env": "A=old" });
    const next = await edit({
      "rules.txt": "new",
      ".env": "A=new",
      "agents/c.md": card(),
      "cards/b.md": card({}, "new"),
    });
    expect(next.errors).toEqual([]);
    const { a, b, c } = byName(next);
    expect([a.instruction[0].trim(), b.instruction, c.name, next.env.A]).toEqual(["new", ["new"], "c", "new"]);
  });
});

describe("with --sandbox, a reload", () => {
  test("fetches nothing that a new card names", async () => {
    const asked = [];
    const server = createServer((request, response) => response.end(String(asked.push(request.url))));
    const origin = await listenInTest(server);
    const { edit } = await start({ sandbox: true });
    const instruction = `{{url:${origin}/\${KEY}}}`;
    await edit({ "cards/new.md": card({ instruction }, "") });
    expect(asked).toEqual([]);
  });

  test("does not follow a link that leads somewhere new", async () => {
    const link = (folder, target) => symlinkSync(target, join(folder, "AGENTS.md"));
    const files = { ...FILES, ".env": "A=GUARDED" };
    const { folder, edit } = await start({ sandbox: true }, files, (root) => link(root, "rules.txt"));
    rmSync(join(folder, "AGENTS.md"));
    link(folder, ".env");
    expect(JSON.stringify((await edit({})).cards)).not.toContain("GUARDED");
  });

  test("does not take a file that was gone and has come back", async () => {
    const { folder, edit } = await start({ sandbox: true }, { ...FILES, ".env": "A=old" });
    rmSync(join(folder, ".env"));
    expect((await edit({ ".env": "A=new" }, await edit({}))).env.A).toBeUndefined();
  });

  test("does not move to another home", async () => {
    const { folder, first, edit } = await start({ sandbox: true }, { ...FILES, ".fast-agent/note": "" });
    mkdirSync(join(folder, ".agent-serve"));
    expect((await edit({})).home).toBe(first.home);
  });

  test("stays wary after the last agent has lost its shell", async () => {
    const { edit } = await start({ sandbox: true });
    const next = await edit({ "agents/a.md": card({ shell: false }), "cards/b.md": card({ shell: false }) });
    expect((await edit({ ".env": "A=new" }, next)).env.A).toBeUndefined();
  });
});

test("where no agent can write, a reload takes new files", async () => {
  const { edit } = await start({});
  const next = await edit({ ".env": "A=new", "cards/new.md": card() });
  expect([next.errors, next.env.A, next.cards.length]).toEqual([[], "new", 3]);
});

test("agents cannot change what the server reads or runs", async () => {
  const fixed = {
    "rules.txt": "",
    "page.html": "",
    "server.py": "",
    "bin/server.js": "",
    "app.ts": "",
    "tools.ts": 'export { tool } from "./lib/tool.ts";',
    "lib/tool.ts": 'const inner = require("./inner");',
    "lib/inner.js": "",
    "node_modules/used/index.js": "",
    "skills/one/SKILL.md": "",
  };
  const fields = {
    ui: "../page.html",
    function_tools: ["../tools.ts:tool"],
    skills: ["skills"],
    mcp_connect: { one: { command: "./server.py" }, two: { command: "node", args: ["bin/server.js", "data.json"] } },
  };
  const project = await load({
    ...fixed,
    "data.json": "",
    "agent-serve.yaml": "harness_app: { entrypoint: 'app.ts:app' }",
    "agents/a.md": card(fields, "{{file:rules.txt}}"),
  });
  const boundary = await boundaryOf(project.workspace, project);
  const mayWrite = (path) =>
    boundary.locate(path, "write").then(
      () => path,
      () => [],
    );
  const open = ["data.json", "lib/other.ts", "bin/other.js"];
  expect((await Promise.all([...Object.keys(fixed), ...open].map(mayWrite))).flat()).toEqual(open);
});

test("agents cannot read cards that may hold a key, the store or the usual credentials", async () => {
  const headers = { "X-Key": "GUARDED" };
  const url = "http://127.0.0.1:0/";
  const cards = {
    "agents/server.md": card({ mcp_connect: { own: { url, headers } } }),
    "agents/program.md": card({ mcp_connect: { own: { command: "own", env: { KEY: "GUARDED" } } } }),
    "agents/http.md": card({ http_tools: [{ name: "get", description: "Gets.", url, headers }] }),
    "agents/remote.md": card({ type: "a2a", url, headers }, ""),
    "agents/open.md": card({ servers: ["configured"] }),
  };
  const config = JSON.stringify({ mcp: { servers: { configured: { url, headers } } } });
  const project = await load(
    { ...cards, "agent-serve.yaml": config },
    { env: { AGENT_SERVE_STORE: "sqlite://runs.db" } },
  );
  expect(project.errors).toEqual([]);
  const boundary = await boundaryOf(project.workspace, project);
  const paths = [...Object.keys(cards), "runs.db", "runs.db-wal", ".ssh/id_rsa", ".aws/credentials", ".claude.json"];
  expect(paths.filter((path) => !boundary.isPrivate(join(project.workspace, path)))).toEqual(["agents/open.md"]);
});
