import { renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { docx, PNG, pdf } from "../../support/documents.js";
import { toolBench, toolCard } from "../../support/tool-bench.js";
import { writeFiles } from "../../support/workspace.js";

const LEAVE =
  "# Handbook\n\nWelcome.\n\n## Leave\n\nEverybody has 25 days of holidays.\n\n## Pay\n\nSalaries come monthly.\n";
const KEY = `-----BEGIN PRIVATE KEY-----\n${"A1b2".repeat(16)}\n-----END PRIVATE KEY-----`;

const FILES = {
  "agents/docs.md": toolCard({ knowledge: ["./docs/", "!docs/drafts"] }),
  "agents/globs.md": toolCard({ knowledge: ["handbook/**/*.pdf", "data/*.json", "notes (old)"] }),
  "agents/all.md": toolCard({ knowledge: "." }),
  "agents/live.md": toolCard({ knowledge: ["live"] }),
  "agents/faulty.md": toolCard({ knowledge: ["faulty"] }),
  "agents/nothing.md": toolCard({ knowledge: ["missing"] }),
  "agents/plain.md": toolCard({}),
  "docs/leave.md": LEAVE,
  "docs/windows.MD": `\uFEFF${"# Parking\n\nBays are numbered.\n\nBicycles\n--------\nThe shed is locked.\n".replaceAll("\n", "\r\n")}`,
  "docs/code.md": "# Setup\n\n```sh\n# not a heading\nmake quokka\n```\n",
  "docs/page.html":
    "<html><head><script>wombat()</script></head>\n<body>\n<h1>Caf&eacute;</h1>\n<p>Open at nine.</p>\n<h2>Menu</h2>\n<table><tr><td>Soup</td><td>4</td></tr></table>",
  "docs/word.docx": docx(["# Travel", "Trains are preferred.", "# Hotels", "The nightly cap is 140."]),
  "docs/it.txt": "Ask IT for a laptop. Error E-1042 means that the cable is loose.",
  "docs/zh.md": "员工每年有二十五天的带薪年假。",
  "docs/long.md": `# Long\n\n${Array.from({ length: 60 }, (_, at) => `Rule r${at} says ${"so ".repeat(90)}`).join("\n\n")}`,
  "docs/drafts/next.md": "unreleased",
  "handbook/2026/Staff.PDF": pdf([
    ["# Welcome", "We are glad that you are here."],
    ["# Expenses", "Receipts are due in 30 days."],
  ]),
  "handbook/readme.md": "Receipts are not here.",
  "data/offices.json": '{"city": "Lisbon"}',
  "notes (old)/a.md": "bracketed",
  ".gitignore": "build/\n*.local.md\n",
  ".env": "TOKEN=hidden1",
  ".env.bak": "TOKEN=hidden2",
  "docs/fastagent.secrets.yaml": "key: hidden3",
  "docs/credentials.txt": "hidden4",
  "docs/mine.local.md": "hidden5",
  "docs/sub/.gitignore": "out.md",
  "docs/sub/out.md": "hidden6",
  "build/page.md": "hidden7",
  "node_modules/x/README.md": "hidden8",
  "faulty/key.txt": `hidden9\n${KEY}`,
  "faulty/good.md": "readable",
  "faulty/scan.pdf": pdf([[]]),
  "faulty/locked.pdf": pdf([["x"]], { encrypted: true }),
  "faulty/cut.docx": docx(["x"]).subarray(0, 80),
  "faulty/logo.png": PNG,
  "faulty/sheet.xlsx": "x",
  "live/a.md": "aardvark",
};

let bench;
const search = (agent, query, more) => bench.use(agent, "search_knowledge", { query, ...more });
const places = async (...given) =>
  [...(await search(...given)).matchAll(/^\[(.*, (?:line|page) \d+)\]/gm)].map(([, place]) => place);

beforeAll(async () => {
  bench = await toolBench(FILES, {
    args: ["--instance-scope", "request"],
    prepare(root, outside) {
      writeFileSync(join(outside, "outside.md"), "hidden10");
      symlinkSync(join(outside, "outside.md"), join(root, "faulty/link.md"));
      symlinkSync(join(root, ".env"), join(root, "faulty/env.md"));
      symlinkSync(join(root, "docs"), join(root, "docs/sub/circle"));
    },
  });
});
afterAll(() => bench.close());

test("only a card with knowledge has the tools", async () => {
  expect(Object.keys((await bench.offered("docs")).tools)).toEqual(["search_knowledge", "read_knowledge"]);
  expect((await bench.offered("plain")).tools).toEqual({});
});

test("a passage is a section, with its file, line, headings and a way to read on", async () => {
  expect(await search("docs", "How many holiday days do I get?")).toBe(
    '[docs/leave.md, line 5] Handbook > Leave\n## Leave\n\nEverybody has 25 days of holidays.\n[To read on: read_knowledge {"file":"docs/leave.md","passage":3}]',
  );
  expect(await bench.use("docs", "read_knowledge", { file: "docs/leave.md", passage: 3 })).toBe(
    "[docs/leave.md, line 9] Handbook > Pay\n## Pay\n\nSalaries come monthly.\n\n[End of the document.]",
  );
});

test.each([
  ["docs", "salary", "docs/leave.md, line 9"],
  ["docs", "bicycle shed", "docs/windows.MD, line 5"],
  ["docs", "quokka", "docs/code.md, line 1"],
  ["docs", "soup", "docs/page.html, line 5"],
  ["docs", "CAFE nine", "docs/page.html, line 3"],
  ["docs", "hotel cap", "docs/word.docx, line 3"],
  ["docs", "who is IT?", "docs/it.txt, line 1"],
  ["docs", "E-1042", "docs/it.txt, line 1"],
  ["docs", "年假", "docs/zh.md, line 1"],
  ["docs", `what's "salary" AND (NEAR* -x:\0\\ ^y'`, "docs/leave.md, line 9"],
  ["globs", "receipt", "handbook/2026/Staff.PDF, page 2"],
  ["globs", "lisbon", "data/offices.json, line 1"],
  ["globs", "bracketed", "notes (old)/a.md, line 1"],
])("%s finds %j in %s", async (agent, query, place) => {
  expect((await places(agent, query))[0]).toBe(place);
});

test("a card finds nothing but its own files", async () => {
  for (const query of ["receipts", "unreleased", "wombat", "?!"])
    expect(await search("docs", query)).toMatch(/^No passage/);
  expect(await places("globs", "receipts")).toHaveLength(1);
  const other = await bench.use("globs", "read_knowledge", { file: "docs/leave.md" });
  expect(other).toContain("docs/leave.md is not among your documents.");
});

test("a long document can be read to its end, with nothing lost", async () => {
  let text = "";
  for (let args = { file: "docs/long.md" }; args; ) {
    const piece = await bench.use("docs", "read_knowledge", args);
    text += piece;
    args = JSON.parse(/read_knowledge (.*)\]$/.exec(piece)?.[1] ?? "null");
  }
  expect(text.match(/Rule r\d+/g)).toEqual(Array.from({ length: 60 }, (_, at) => `Rule r${at}`));
  expect(await bench.use("globs", "read_knowledge", { file: "handbook/2026/Staff.PDF", page: 2 })).toMatch(
    /^\[.*page 2\] Expenses/,
  );
});

test("secrets and ignored files stay out", async () => {
  const query = Array.from({ length: 10 }, (_, at) => `hidden${at + 1}`).join(" ");
  expect(await places("all", `${query} quokka`)).toEqual(["docs/code.md, line 1"]);
  expect(await bench.use("all", "read_knowledge", { file: ".env" })).toContain("not among your documents");
});

test("a file that cannot be read is named, to the model and in the log", async () => {
  expect(await search("faulty", "readable")).toMatch(/^\[faulty\/good.md.*Not searched:\nfaulty\/.*And 2 more/s);
  for (const line of [
    /scan.pdf: The PDF has no text/,
    /locked.pdf: The PDF is encrypted/,
    /cut.docx: The file is broken/,
    /key.txt: It holds a private key/,
    /sheet.xlsx: This kind of file cannot be read/,
    /link.md is outside/,
    /as no document: .*faulty\/logo.png/,
  ]) {
    await bench.mcp.server.waitForStderr(line);
  }
  expect(await search("nothing", "anything")).toMatch(/There are no documents to search.\nmissing matches no file/);
});

describe("the index follows", () => {
  const path = (name) => join(bench.root, name);

  test("an edit, a new file, a rename and a deletion", async () => {
    expect(await places("live", "aardvark")).toEqual(["live/a.md, line 1"]);
    writeFiles(bench.root, { "live/a.md": "antelope", "live/new/b.md": "baboon" });
    expect(await places("live", "aardvark")).toEqual([]);
    await expect.poll(() => places("live", "antelope baboon")).toHaveLength(2);
    renameSync(path("live/new"), path("live/old"));
    expect(await places("live", "baboon")).toEqual(["live/old/b.md, line 1"]);
    rmSync(path("live/a.md"));
    expect(await places("live", "antelope")).toEqual([]);
  });

  test("a folder that is replaced, and a new ignore rule", async () => {
    rmSync(path("live"), { recursive: true });
    writeFiles(bench.root, { "live/c.md": "camel", "live/d.md": "dingo" });
    await expect.poll(() => places("live", "camel dingo baboon")).toHaveLength(2);
    writeFileSync(path("live/.gitignore"), "c.md");
    await expect.poll(() => places("live", "camel dingo")).toEqual(["live/d.md, line 1"]);
  });
});
