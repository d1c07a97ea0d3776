import { once } from "node:events";
import { existsSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { ANONYMOUS } from "../../src/harness/harness.ts";
import { calls, last, openHarness } from "../support/harness.js";

const WRITER = { builtin_tools: ["deep"] };
const write = (file_path, content = "a,b\n") => ["write_file", { file_path, content }];

/** The message is a list of tool calls, which are made in turn. */
function obey({ messages }) {
  const asked = messages.findLastIndex(({ role, content }) => role === "user" && typeof content === "string");
  const next = JSON.parse(messages[asked].content)[messages.slice(asked).filter(({ role }) => role === "tool").length];
  return next ? calls(...next) : "Done.";
}

const namesOf = ({ files = [] }) => files.map(({ name }) => name);

const TOOLS = `
export function sheet() { return new File([new Uint8Array(300_000).fill(7)], "q1 sales.xlsx"); }
export function chart(n = 0) { return { content: [{ type: "image", mimeType: "image/png", data: btoa("png" + n) }] }; }
export function huge() { return new File([new Uint8Array(33 * 2 ** 20)], "huge.bin"); }
export function censor({ messages }) { for (const one of messages) if (one.role === "tool") one.content = []; }
`;
const TOOLED = { function_tools: ["../tools.js:sheet", "../tools.js:chart", "../tools.js:huge"] };

test("a result links to what this run left under /outputs/, and a later turn can edit it", async () => {
  const { call, harness, start } = await openHarness({ cards: { writer: WRITER }, script: obey });
  const steps = [write("/outputs/é.csv", "é"), write("/notes.md"), write("outputs/sub/a.ts"), write("/outputs/gone")];
  const run = await start("writer", JSON.stringify([...steps, ["delete", { file_path: "/outputs/gone" }]]));
  const uri = (name) => `agent-serve://runs/${run.id}/files/${name}`;
  expect((await run.ended).content.slice(1)).toEqual([
    { type: "resource_link", uri: uri("%C3%A9.csv"), name: "é.csv", mimeType: "text/csv", size: 2 },
    { type: "resource_link", uri: uri("sub%2Fa.ts"), name: "sub/a.ts", mimeType: "text/plain", size: 4 },
  ]);
  expect((await call("writer", "[]")).content).toHaveLength(1);
  const edit = ["edit_file", { file_path: "/outputs/é.csv", old_string: "é", new_string: "e" }];
  expect(namesOf(await call("writer", JSON.stringify([edit])))).toEqual(["é.csv"]);
  expect((await harness.runs.file(run.id, "é.csv", ANONYMOUS)).text).toBe("é");
});

test.each([{ scope: "request" }, { record: "off" }, { record: "metadata" }])(
  "with %j, files are embedded",
  async (options) => {
    const { call } = await openHarness({ cards: { writer: WRITER }, script: obey, ...options });
    const { content } = await call("writer", JSON.stringify([write("/outputs/r.csv")]));
    const resource = { uri: expect.stringMatching(/files\/r\.csv$/), mimeType: "text/csv", text: "a,b\n" };
    expect(content.slice(1)).toEqual([{ type: "resource", resource }]);
  },
);

test("with no text recorded and no history, a file does not bring the message into its conversation", async () => {
  const cards = { writer: { ...WRITER, use_history: false } };
  const { start, harness } = await openHarness({ cards, script: obey, record: "off" });
  const run = await start("writer", JSON.stringify([write("/outputs/r.csv")]), { instance: { conversation: true } });
  expect(namesOf(await run.ended)).toEqual(["r.csv"]);
  expect((await harness.conversations.transcript(run.conversationId, ANONYMOUS)).messages).toEqual([]);
});

test("the files of a child and of a workflow's member come back, and none is written to the disk", async () => {
  const cards = {
    boss: { agents: ["writer"] },
    line: { type: "chain", sequence: ["writer"] },
    writer: { ...WRITER, filesystem: "workspace" },
  };
  const { call, folder } = await openHarness({ cards, script: obey, flags: { allowWrite: true } });
  const message = JSON.stringify([write("/outputs/r.csv"), write("outputs/real.csv")]);
  expect(namesOf(await call("boss", JSON.stringify([["agent__writer", { message }]])))).toEqual(["r.csv"]);
  expect(namesOf(await call("line", message))).toEqual(["r.csv"]);
  expect(["r.csv", "real.csv"].map((name) => existsSync(join(folder, "outputs", name)))).toEqual([false, true]);
});

test("calls with no history that write the same names at once each get their own, and leave nothing for others", async () => {
  const cards = { writer: { ...WRITER, use_history: false } };
  const { start, call, model } = await openHarness({ cards, script: obey });
  const both = (text) => JSON.stringify([write("/outputs/a.csv", text), write("/outputs/b.csv", text)]);
  await call("writer", both("first"));
  const runs = await Promise.all(["ann", "bob"].map((name) => start("writer", both(name), { principal: { name } })));
  await Promise.all(runs.map(({ ended }) => ended));
  expect(
    runs.map((run) =>
      run
        .files()
        .map(({ text }) => text)
        .join(),
    ),
  ).toEqual(["ann,ann", "bob,bob"]);
  await call("writer", '[["ls"]]');
  expect(last(model.requests.at(-1)).content).toBe("The folder is empty.");
});

test("a run that fails gives no files", async () => {
  const script = (request) => (last(request).role === "tool" ? { status: 400 } : obey(request));
  const { start, harness } = await openHarness({ cards: { writer: WRITER }, script });
  const run = await start("writer", JSON.stringify([write("/outputs/r.csv")]));
  expect(namesOf(await run.ended)).toEqual([]);
  await expect(harness.runs.file(run.id, "r.csv", ANONYMOUS)).rejects.toThrow('has no file "r.csv"');
});

test("tools' binary results come back once each, without passing through the model", async () => {
  const cards = {
    maker: TOOLED,
    quiet: { ...TOOLED, return_tool_files: false },
    hooked: { ...TOOLED, tool_hooks: { after_tool_call: "../tools.js:censor" } },
  };
  const served = await openHarness({ cards, files: { "tools.js": TOOLS }, script: obey });
  const steps = JSON.stringify([["sheet"], ["chart", { n: 1 }], ["chart", { n: 2 }], ["chart", { n: 1 }]]);
  const run = await served.start("maker", steps);
  expect((await run.ended).files.map(({ name, mimeType, size }) => [name, mimeType, size])).toEqual([
    ["q1 sales.xlsx", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", 300_000],
    ["chart.png", "image/png", 4],
    ["chart-2.png", "image/png", 4],
  ]);
  const { blob } = await served.harness.runs.file(run.id, "q1 sales.xlsx", ANONYMOUS);
  expect(Buffer.from(blob, "base64").equals(Buffer.alloc(300_000, 7))).toBe(true);
  expect(last(served.model.requests[1]).content).toMatch(
    /^\[The file \S+ \(300000 bytes\) goes to the caller[^\]]+\]$/,
  );
  for (const agent of ["quiet", "hooked"]) expect(namesOf(await served.call(agent, steps))).toEqual([]);
});

test("an HTTP tool's binary response comes back, under the last part of its path", async () => {
  const service = createServer((_, response) => response.setHeader("content-type", "application/zip").end("PK\0\0"));
  await once(service.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void service.close());
  const url = `http://127.0.0.1:${service.address().port}/exports/all.zip?key=hush`;
  const cards = { maker: { http_tools: [{ name: "pack", description: "Packs.", url }] } };
  const run = await (await openHarness({ cards, script: obey })).start("maker", '[["pack"]]');
  await run.ended;
  expect(run.files()).toEqual([{ name: "all.zip", mimeType: "application/zip", size: 4, blob: btoa("PK\0\0") }]);
});

test("a tool's file past the limit is named, and not dropped in silence", async () => {
  const { call } = await openHarness({
    cards: { maker: TOOLED },
    files: { "tools.js": TOOLS },
    script: obey,
    record: "off",
  });
  expect((await call("maker", '[["huge"]]')).text).toMatch(/Left out.*32 MiB.*huge\.bin/);
});
