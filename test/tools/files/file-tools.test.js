import { execFileSync } from "node:child_process";
import { chmodSync, chownSync, existsSync, readdirSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { toolBench, toolCard } from "../../support/tool-bench.js";
import { writeFiles } from "../../support/workspace.js";

const FILE_TOOLS = ["ls", "read_file", "write_file", "edit_file", "delete", "glob", "grep"];

const FILES = {
  "agents/real.md": toolCard({ builtin_tools: FILE_TOOLS, filesystem: "workspace" }),
  "agents/virtual.md": toolCard({ builtin_tools: [...FILE_TOOLS, "write_todos"] }),
  "agents/bare.md": toolCard({}),
  ".env": "NEEDLE=1\n",
  ".env.example": "NAME=\n",
  "agent-serve.secrets.yaml": "# NEEDLE\n",
  ".agent-serve/note.txt": "NEEDLE\n",
  "node_modules/dep/index.js": "// NEEDLE\n",
  "picture.bin": "NEEDLE\0",
};

let bench;
beforeAll(async () => {
  const prepare = (root, outside) => {
    writeFiles(outside, { "other/file.txt": "NEEDLE\n" });
    symlinkSync(join(outside, "other"), join(root, "link"), "junction");
  };
  bench = await toolBench(FILES, { args: ["--allow-write"], prepare });
});
afterAll(() => bench.close());

describe.each([
  ["real", ""],
  ["virtual", "/"],
])("the %s files", (agent, top) => {
  const use = (name, given) => bench.use(agent, name, given);

  test("are written, listed, found, read, edited and deleted", async () => {
    await use("write_file", { file_path: "src/deep/a.ts", content: "one\nTwo\nthree\n" });
    await use("write_file", { file_path: "src/b.md", content: "two\n" });
    expect(await use("ls", { path: "src" })).toBe("b.md\ndeep/");
    expect(await use("glob", { pattern: "src/**/*.{ts,js}" })).toBe(`${top}src/deep/a.ts`);
    expect(await use("glob", { pattern: "b.md", path: "src" })).toBe(`${top}src/b.md`);
    expect(await use("grep", { pattern: "(?i)^two", path: "src", glob: "*.ts" })).toBe(`${top}src/deep/a.ts:2:Two`);
    expect(await use("grep", { pattern: "o", path: "src/deep/a.ts", files_only: true })).toBe(`${top}src/deep/a.ts`);
    await use("edit_file", { file_path: "src/deep/a.ts", old_string: "Two", new_string: "$& 2" });
    expect(await use("read_file", { file_path: "src/deep/a.ts", offset: 2, limit: 1 })).toBe(
      "2\t$& 2\n[The file has 3 lines. Continue with offset 3.]",
    );
    await use("delete", { file_path: "src/b.md" });
    expect(await use("read_file", { file_path: "src/b.md" })).toContain("does not exist");
  });

  test.each([
    ["app/(auth)/*.txt"],
    ["app/**/(auth)/**"],
    ["app/(auth)/copy (1).txt"],
    ["app/*/* (1).@(txt|md)"],
    ["app/\\(auth\\)/*.(txt|md)"],
  ])("are found by %s when their names have parentheses", async (pattern) => {
    await use("write_file", { file_path: "app/(auth)/copy (1).txt", content: "" });
    expect(await use("glob", { pattern })).toBe(`${top}app/(auth)/copy (1).txt`);
  });

  test("show a match that is far into a long line", async () => {
    await use("write_file", { file_path: "prose.md", content: `${"a".repeat(1000)}Émile${"b".repeat(1000)}` });
    expect(await use("grep", { pattern: "\\p{Lu}mile", path: "prose.md" })).toBe(
      `${top}prose.md:1:[900 characters] ${"a".repeat(100)}Émile${"b".repeat(195)} [805 more characters]`,
    );
  });

  test("keep every one of several edits that are made at once", async () => {
    await use("write_file", { file_path: "list.txt", content: "a b c d" });
    const edit = (letter) => [
      "edit_file",
      { file_path: "list.txt", old_string: letter, new_string: letter.toUpperCase() },
    ];
    await bench.useAll(agent, [..."abcd"].map(edit));
    expect(await use("read_file", { file_path: "list.txt" })).toBe("1\tA B C D");
  });

  test("are left as they were by a call that cannot be carried out", async () => {
    await use("write_file", { file_path: "box/twice.txt", content: "x x" });
    const results = await bench.useAll(agent, [
      ["edit_file", { file_path: "box/twice.txt", old_string: "x", new_string: "y" }],
      ["edit_file", { file_path: "box/twice.txt", old_string: "z", new_string: "y" }],
      ["write_file", { file_path: "box", content: "" }],
      ["write_file", { file_path: "box/twice.txt/under", content: "" }],
      ["delete", { file_path: "box" }],
      ["grep", { pattern: "(" }],
    ]);
    const causes = [/2 times/, /not in the file/, /is a folder/, /a file/, /is a folder/, /Invalid regular expression/];
    expect(results).toEqual(causes.map((cause) => expect.stringMatching(cause)));
    expect(await use("read_file", { file_path: "box/twice.txt" })).toBe("1\tx x");
  });
});

test("scratch files never touch the disk, and their number is bounded", async () => {
  await bench.use("virtual", "write_file", { file_path: "../only-virtual.txt", content: "x" });
  expect([bench.root, bench.outside].some((folder) => existsSync(join(folder, "only-virtual.txt")))).toBe(false);
  expect(await bench.use("virtual", "read_file", { file_path: ".env.example" })).toContain("does not exist");
  const calls = Array.from({ length: 1000 }, (_, index) => ["write_file", { file_path: `many/${index}`, content: "" }]);
  expect((await bench.useAll("virtual", calls)).at(-1)).toContain("at most 1000 files");
});

test("a search passes over secrets, links out, binary files and dependencies", async () => {
  expect(await bench.use("real", "grep", { pattern: "NEEDLE" })).toBe(
    "No matches.\n[Not searched, being binary, too large or unreadable: picture.bin]",
  );
  expect(await bench.use("real", "glob", { pattern: "**/{.env*,*.yaml,note.txt,file.txt}" })).toBe(".env.example");
  expect(await bench.use("real", "grep", { pattern: "NEEDLE", path: "node_modules" })).toContain("dep/index.js:1:");
});

test.each([
  ["read_file", { file_path: ".env" }, "is private"],
  ["grep", { pattern: ".", path: "agent-serve.secrets.yaml" }, "is private"],
  ["write_file", { file_path: "agent-serve.yaml", content: "" }, "is private"],
  ["ls", { path: ".agent-serve" }, "is private"],
  ["read_file", { file_path: "link/file.txt" }, "is outside"],
  ["write_file", { file_path: "~/notes.txt", content: "" }, "is outside"],
  ["write_file", { file_path: "new/", content: "" }, "names a folder"],
  ["glob", { pattern: "../other/*" }, "is outside"],
  ["grep", { pattern: ".", glob: "link/*" }, "is outside"],
  ["write_file", { file_path: "agents/new.md", content: "" }, "is read-only"],
  ["write_file", { file_path: ".git/hooks/pre-commit", content: "" }, "is read-only"],
  ["read_file", { file_path: "picture.bin" }, "not UTF-8 text"],
])("%s refuses %j", async (name, given, cause) => {
  expect(await bench.use("real", name, given)).toContain(cause);
});

test("an edit keeps a file's BOM, line endings and mode, and leaves another encoding alone", async () => {
  writeFiles(bench.root, { "run.cmd": "\uFEFFa\r\nb\r\n", "old.txt": Buffer.from("café a", "latin1") });
  const path = join(bench.root, "run.cmd");
  chmodSync(path, 0o750);
  const { mode } = statSync(path);
  await bench.use("real", "edit_file", { file_path: path, old_string: "a\nb", new_string: "a\nx\nb" });
  expect([readFileSync(path, "utf8"), statSync(path).mode]).toEqual(["\uFEFFa\r\nx\r\nb\r\n", mode]);
  const edit = { file_path: "old.txt", old_string: " a", new_string: " b" };
  expect(await bench.use("real", "edit_file", edit)).toContain("not UTF-8");
});

test("a pattern that backtracks for ever is stopped, and other calls are answered meanwhile", async () => {
  writeFiles(bench.root, { [`slow/${"a".repeat(200)}`]: `${"a".repeat(60)}!` });
  const slow = bench.useAll("real", [
    ["grep", { pattern: "(a+)+$", path: "slow" }],
    ["glob", { pattern: `${"*a".repeat(20)}b`, path: "slow" }],
  ]);
  expect(await Promise.race([slow, bench.mcp.ask("bare", "Hello")])).toBe("Ready.");
  expect(await slow).toEqual(Array(2).fill(expect.stringContaining("Matching took over 5 s")));
});

test.runIf(process.getuid?.() === 0)("a change keeps a file's owner, group and mode", async () => {
  const file = join(bench.root, "theirs.txt");
  writeFiles(bench.root, { "theirs.txt": "one" });
  chownSync(file, 4321, 4322);
  chmodSync(file, 0o660);
  await bench.use("real", "write_file", { file_path: "theirs.txt", content: "two" });
  await bench.use("real", "edit_file", { file_path: "theirs.txt", old_string: "two", new_string: "three" });
  expect(statSync(file)).toMatchObject({ uid: 4321, gid: 4322, mode: 0o100660, size: 5 });
});

test("a backup of a private file is private, and one of another file is not", async () => {
  const hidden = [
    ...[".env~", "#.env#", ".#.env", ".env_old", ".env copy", ".envrc.orig", ".netrc.1", ".ssh.bak/id"],
    ...["secrets.yaml~", "secrets.yaml.bak", "SECRETS.YAML.~2~", "secrets (1).yaml", "secrets.old.yml"],
    ...[".agent-serve.yaml.swp", "agent-serve.yaml.bak.2026-01-02", "Copy of secrets.yaml"],
  ];
  const open = [".env.example", "notes.txt~", "notes.bak", "secrets.yaml.example", "secrets.ts", ".environment"];
  writeFiles(join(bench.root, "copies"), Object.fromEntries([...hidden, ...open].map((name) => [name, "KEY\n"])));
  const read = await bench.useAll(
    "real",
    hidden.map((name) => ["read_file", { file_path: `copies/${name}` }]),
  );
  expect(hidden.filter((_, at) => !read[at].includes("is private"))).toEqual([]);
  const found = await bench.use("real", "grep", { pattern: "KEY", path: "copies", files_only: true });
  expect(found.split("\n")).toEqual(open.map((name) => `copies/${name}`).sort());
});

describe("a search in a repository", () => {
  const paths = [
    ...["a.ts", "a.log", "keep.log", "dist/a.js", "dist/a.log", "mine.txt", "build/a", "top.txt", "#notes"],
    ...["[app]/top.txt", "[app]/build/a", "[app]/a.gen", "[app]/deep/a.gen", "[app]/only.txt", "[app]/deep/only.txt"],
  ];
  const search = async (given) => (await bench.use("real", "glob", given)).replaceAll("repo/", "").split("\n");
  const git = (...args) => execFileSync("git", args, { cwd: join(bench.root, "repo"), encoding: "utf8" });
  beforeAll(() => {
    writeFiles(join(bench.root, "repo"), {
      ...Object.fromEntries(paths.map((path) => [path, "text\n"])),
      ".gitignore": "\uFEFF*.log\r\n!keep.log\r\n#notes\r\n\r\ndist/\r\nbuild\r\n/top.txt\r\n",
      "[app]/.gitignore": "!build/\n*.gen\n/only.txt\n",
    });
    git("init", "-q");
    writeFiles(bench.root, { "repo/.git/info/exclude": "mine.txt\n" });
  });

  test("finds the files that git does", async () => {
    const listed = git("ls-files", "--others", "--exclude-standard").trim().split("\n").sort();
    expect(listed).toContain("[app]/build/a");
    expect((await search({ pattern: "**", path: "repo" })).sort()).toEqual(listed);
    expect(await bench.use("real", "grep", { pattern: "text", path: "repo", glob: "*.log" })).toBe(
      "repo/keep.log:1:text",
    );
  });

  test("ignores nothing if it starts inside what is ignored", async () => {
    expect(await search({ pattern: "repo/dist/*" })).toEqual(["dist/a.js", "dist/a.log"]);
    expect(await bench.use("real", "grep", { pattern: "text", path: "repo/a.log" })).toBe("repo/a.log:1:text");
  });
});

test.runIf(process.platform === "linux")(
  "200 searches at once share a few threads, and each gets its own result",
  async () => {
    const lines = Array.from({ length: 200 }, (_, at) => `line-${at}`);
    writeFiles(bench.root, { "many/lines.txt": lines.join("\n") });
    const threads = () => readdirSync(`/proc/${bench.mcp.server.child.pid}/task`).length;
    const before = threads();
    let most = before;
    const watch = setInterval(() => {
      most = Math.max(most, threads());
    }, 5);
    const found = await bench.useAll(
      "real",
      lines.map((line) => ["grep", { pattern: `^${line}$`, path: "many" }]),
    );
    clearInterval(watch);
    expect(found).toEqual(lines.map((line, at) => `many/lines.txt:${at + 1}:${line}`));
    expect(most - before).toBeLessThan(20);
  },
);

test("a plan shows in the caller's progress", async () => {
  const todos = [
    { content: "Read", status: "completed" },
    { content: "Write", status: "in_progress" },
  ];
  const seen = [];
  const message = JSON.stringify([["write_todos", { todos }]]);
  await bench.mcp.call("virtual", { message }, { onprogress: (progress) => seen.push(progress.message) });
  expect(seen).toContain("plan: [x] Read; [>] Write");
});

test("a card that asks for no tools gives the model none", async () => {
  expect((await bench.offered("bare")).tools).toEqual({});
});
