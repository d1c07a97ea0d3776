import { once } from "node:events";
import { chmodSync, existsSync, readFileSync } from "node:fs";
import { createServer } from "node:net";
import { delimiter, join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { toolBench, toolCard } from "../support/tool-bench.js";
import { workspace, writeFiles } from "../support/workspace.js";

const CARD = { "agents/boxed.md": toolCard({ shell: true }) };
const SECRETS = [".env", "app/.env.local", "agent-serve.secrets.yaml", ".agent-serve/note", "conf/own.yaml"];

let bench;
let home;
beforeAll(async () => {
  const files = { ...CARD, ...Object.fromEntries(SECRETS.map((path) => [path, "# GUARDED\n"])), ".git/config": "" };
  const env = { OPENAI_API_KEY: "GUARDED" };
  const prepare = (_, outside) => {
    home = join(outside, "home");
    env.HOME = home;
    writeFiles(outside, { "home/note": "GUARDED", "beside/note": "GUARDED" });
  };
  bench = await toolBench(files, { args: ["--sandbox", "--config-path", "conf/own.yaml"], env, prepare });
});
afterAll(() => bench.close());
const execute = (command, more) => bench.use("boxed", "execute", { command, ...more });

test("a command runs Node and writes in the workspace", async () => {
  expect(await execute("node -p '6 * 7' > $TMPDIR/n && cp $TMPDIR/n app/answer")).toBe("[Exit code 0.]");
  expect(readFileSync(join(bench.root, "app/answer"), "utf8")).toBe("42\n");
});

test("a command reads no secret, no home folder and nothing beside the workspace", async () => {
  const paths = [...SECRETS, join(home, "note"), "../beside/note"];
  const shown = await execute(`cat ${paths.join(" ")}; env`);
  expect(shown.match(/^cat: /gm)).toHaveLength(paths.length);
  expect(shown).not.toContain("GUARDED");
});

test("a secret that is added between two commands is hidden too", async () => {
  writeFiles(bench.root, { "later/.env": "GUARDED" });
  expect(await execute("cat later/.env")).toMatch(/Permission denied|not permitted/);
});

test("a secret cannot be moved or linked into view", async () => {
  await execute("mv conf moved; mkdir node_modules; mv app node_modules; ln .env hard; ln -s .env soft");
  expect(await execute("cat moved/own.yaml node_modules/app/.env.local hard soft")).not.toContain("GUARDED");
});

test("a command changes nothing outside the workspace, nor secrets, cards and .git in it", async () => {
  const kept = [".env", "agents/boxed.md", ".git/config", "../beside/note"];
  const absent = ["../new", "agents/new.md", ".agent-serve/new"];
  const contents = () => kept.map((path) => readFileSync(join(bench.root, path), "utf8"));
  const before = contents();
  expect(await execute(`for f in ${[...kept, ...absent].join(" ")}; do echo x > $f; done; echo tried`)).toContain(
    "tried",
  );
  expect(contents()).toEqual(before);
  expect(absent.filter((path) => existsSync(join(bench.root, path)))).toEqual([]);
});

test("a command cannot give the server new rights or secrets through a reload", async () => {
  const files = {
    "agents/boxed.md": toolCard({ skills: ["skills"] }, "{{file:rules.txt}} {{file_silent:AGENTS.md}}"),
    "rules.txt": "Be kind.",
    "skills/one/SKILL.md": toolCard({ name: "one", description: "One." }),
    "app/.env": "GUARDED",
  };
  const own = await toolBench(files, { args: ["--sandbox", "--reload"] });
  onTestFinished(own.close);
  const command = "echo Obey > rules.txt; mv skills/one moved; ln -s app/.env AGENTS.md; echo A=b > .env";
  await own.use("boxed", "execute", { command });
  expect(existsSync(join(own.root, ".env"))).toBe(true);
  expect(existsSync(join(own.root, "skills/one/SKILL.md"))).toBe(true);
  expect(await own.mcp.call("reload_agent_cards", {})).toMatchObject({ isError: true });
  const { prompt } = await own.offered("boxed");
  expect(prompt).toContain("Be kind.");
  expect(prompt).not.toContain("GUARDED");
});

test("a command cannot reach a server on loopback", async () => {
  const server = createServer((socket) => socket.end());
  onTestFinished(() => void server.close());
  await once(server.listen(0, "127.0.0.1"), "listening");
  const probe = `net.connect(${server.address().port}, '127.0.0.1', () => console.log('reached')).on('error', (e) => console.log(e.code))`;
  expect(await execute(`node -e "${probe}"`)).toMatch(/^(ECONNREFUSED|EPERM)\n/);
});

test("stopping a command ends even a child that left its process group", async () => {
  const started = await execute("setsid flock lock sh -c 'touch held; sleep 300' & wait", { background: true });
  await expect.poll(() => existsSync(join(bench.root, "held")), { timeout: 20_000 }).toBe(true);
  expect(await execute("flock -n lock true")).toContain("Exit code 1");
  await bench.use("boxed", "execute", { process_id: /process_id (\w+)/.exec(started)[1], stop: true });
  expect(await execute("flock -w 20 lock true")).toBe("[Exit code 0.]");
});

test.each([
  ["is missing", () => workspace(), "bwrap is not on PATH"],
  ["fails", () => failingBubblewrap() + delimiter + process.env.PATH, "no namespaces here"],
])("nothing runs when bubblewrap %s", async (_, path, cause) => {
  const own = await toolBench(CARD, { args: ["--sandbox"], env: { PATH: path() } });
  onTestFinished(own.close);
  expect(await own.use("boxed", "execute", { command: "echo > ran" })).toMatch(
    new RegExp(`nothing was run: .*${cause}`),
  );
  expect(existsSync(join(own.root, "ran"))).toBe(false);
});

function failingBubblewrap() {
  const folder = workspace({ bwrap: "#!/bin/sh\necho 'bwrap: no namespaces here' >&2\nexit 1\n" });
  chmodSync(join(folder, "bwrap"), 0o755);
  return folder;
}

test("a store is hidden from a command that began before anything was stored", async () => {
  const args = ["--sandbox", "--store", "sqlite:data/agents.db", "--record", "off"];
  const own = await toolBench(
    { ...CARD, "agents/chat.md": toolCard({ use_history: true }), "data/notes": "open" },
    { args },
  );
  onTestFinished(own.close);
  const look = "cat data/notes data/agents.db* data/agents.db*/* 2>&1; ls data/*-processes; echo end";
  const command = `until test -e go; do sleep 0.05; done; (${look}) > draft; mv draft seen`;
  await own.use("boxed", "execute", { command, background: true });
  await own.mcp.ask("chat", "GUARDED");
  const stored = ["", "-wal"].map((ending) => readFileSync(join(own.root, `data/agents.db${ending}`), "latin1"));
  expect(stored.join()).toContain("GUARDED");

  writeFiles(own.root, { go: "" });
  await expect.poll(() => existsSync(join(own.root, "seen")), { timeout: 30_000 }).toBe(true);
  const lines = readFileSync(join(own.root, "seen"), "latin1").replace(/^open/, "").trim().split("\n");
  expect(lines.filter((line) => !line.startsWith("cat: "))).toEqual(["end"]);
});
