import { join } from "node:path";
import { expect, test } from "vitest";
import { asker, calls, gate, last, never, openHarness, toolNames } from "../support/harness.js";
import { workspace } from "../support/workspace.js";

const INDEX = "/memories/MEMORY.md";
const KEEPER = { keeper: { memory: true, use_history: false } };
const [ann, bob] = [{ principal: { name: "ann" } }, { principal: { name: "bob" } }];
const sqlite = () => `sqlite:${join(workspace(), "store.db")}`;

const write = (content, file_path = INDEX) => JSON.stringify(["write_file", { file_path, content }]);
const use = (name, args) => JSON.stringify([name, args]);

/** A message that is JSON names a tool call, whose result is relayed. Any other is answered with the prompt. */
function obey(request) {
  const { role, content } = last(request);
  if (role === "tool") return content;
  return content.startsWith("[") ? calls(...JSON.parse(content)) : request.messages[0].content;
}

const remembered = async (served, who, agent = "keeper") =>
  /<memory path="\S+">\n(.*)\n<\/memory>/s.exec((await served.call(agent, "prompt", who)).text)?.[1];

/** Holds each run's last model call until all of them have made their edit. */
function together(count) {
  const all = gate();
  let waiting = 0;
  const hold = { on: false };
  hold.script = async (request) => {
    if (hold.on && last(request).role === "tool") {
      if (++waiting === count) all.open();
      await all.opened;
    }
    return obey(request);
  };
  return hold;
}

test("a memory outlasts a restart, and reaches no other principal or agent", async () => {
  const cards = { ...KEEPER, other: { memory: true } };
  const first = await openHarness({ cards, script: obey, store: sqlite(), scope: "request" });
  expect((await first.call("keeper", write("Likes tea."), ann)).text).toBe(`Wrote ${INDEX}.`);
  expect(toolNames(first.model.requests[0])).toEqual("ls read_file write_file edit_file delete glob grep".split(" "));
  await first.harness.close();

  const second = await first.again();
  expect(await remembered(second, ann)).toBe("Likes tea.");
  expect(await remembered(second, bob)).toBeUndefined();
  expect(await remembered(second, ann, "other")).toBeUndefined();
  expect((await second.call("keeper", use("grep", { pattern: "tea" }), ann)).text).toBe(`${INDEX}:1:Likes tea.`);
  expect((await second.call("keeper", use("grep", { pattern: "tea" }), bob)).text).toBe("No matches.");
});

test("shared is one memory for all, and project one for each workspace", async () => {
  const warnings = [];
  const log = { debug() {}, info() {}, error() {}, warn: (line) => warnings.push(line) };
  const cards = { team: { memory: "shared" }, local: { memory: "local" } };
  const served = await openHarness({ cards, script: obey, scope: "request", log });
  await served.harness.start();
  expect(warnings).toEqual([expect.stringMatching(/memory: shared.* team /)]);
  await served.call("team", write("Fridays off."), ann);
  expect(await remembered(served, bob, "team")).toBe("Fridays off.");

  await served.call("local", write("Uses tabs."), ann);
  expect(await remembered(served, ann, "local")).toBe("Uses tabs.");
  expect(await remembered(served, { ...ann, clientWorkspace: workspace() }, "local")).toBeUndefined();
});

test("the tools that memory gives reach nothing else, and a card's own still reach the workspace", async () => {
  const cards = { keeper: { ...KEEPER.keeper, filesystem: "workspace", builtin_tools: ["read_file", "write_file"] } };
  const { call } = await openHarness({ cards, script: obey, files: { "memories/a.md": "real" } });
  for (const path of ["notes.txt", "memories/a.md", "/memories/../notes.txt", "/memoriesX/a.md"]) {
    expect((await call("keeper", write("x", path))).text).toContain("This tool cannot reach");
  }
  expect((await call("keeper", write("x", "/memories"))).text).toContain("is a folder");
  await call("keeper", write("virtual", "/memories/a.md"));
  expect((await call("keeper", use("read_file", { file_path: "memories/a.md" }))).text).toContain("real");
  expect((await call("keeper", use("read_file", { file_path: "/memories/a.md" }))).text).toContain("virtual");
  expect((await call("keeper", use("ls", { path: "/memories" }))).text).toBe("a.md");
});

test("a Claude Code file's memory is kept, and its disallowed tools stay away", async () => {
  const front = (fields) => `---\ndescription: d\nmemory: project\n${fields}\n---\nHelp.\n`;
  const files = { "agents/a.md": front("tools: Read"), "agents/b.md": front("tools: Read\ndisallowedTools: Write") };
  const served = await openHarness({ cards: {}, files, script: obey });
  await served.call("a", write("Uses tabs."));
  expect(await remembered(served, {}, "a")).toBe("Uses tabs.");
  expect((await served.call("b", write("x"))).text).toContain('There is no tool "write_file"');
});

test.each([
  ["memory: True", "user"],
  ["Memory: Project", "project"],
  ['memory: "true"', "user"],
  ["memory: yes", "user"],
  ["memory: false", undefined],
  ["tools: Read\nmemory: User", "user"],
  ["tools: Read\nmemory: { window: 5 }", undefined],
])("%j is read as %s", async (line, scope) => {
  const files = { "agents/a.md": `---\r\n${line}\r\n---\r\nHelp.` };
  const { harness } = await openHarness({ cards: {}, files, script: [] });
  expect(harness.project.cards[0].memory?.scope).toBe(scope);
});

test("the prompt has the start of a long index, and a memory has a limit", async () => {
  const served = await openHarness({ cards: KEEPER, script: obey });
  await served.call("keeper", write(Array.from({ length: 300 }, (_, at) => `line ${at + 1}`).join("\n")));
  const { text } = await served.call("keeper", "prompt");
  expect(text).toMatch(/line 200\n<\/memory>\n\nIt is cut at 200 lines/);
  const refused = await served.call("keeper", write("x".repeat(1_000_000), "/memories/big.md"));
  expect(refused.text).toContain("A memory holds at most 200 files and 1000000 characters.");
});

test("a run that fails leaves the memory as it was", async () => {
  const script = (request) => (last(request).role === "tool" ? { status: 400 } : obey(request));
  const served = await openHarness({ cards: KEEPER, script });
  expect((await served.call("keeper", write("Likes tea."))).state).toBe("failed");
  expect(await remembered(served)).toBeUndefined();
});

test("a child has its own memory of the caller", async () => {
  const cards = { boss: { agents: ["keeper"], memory: true }, ...KEEPER };
  const served = await openHarness({ cards, script: obey, scope: "request" });
  await served.call("boss", use("agent__keeper", { message: write("From the child.") }), ann);
  expect(await remembered(served, ann)).toBe("From the child.");
  expect(await remembered(served, ann, "boss")).toBeUndefined();
});

test.each([
  ["in one process", () => "memory"],
  ["in two processes on one store", sqlite],
])("runs that add notes at once keep them all, %s", async (_, store) => {
  const hold = together(4);
  const one = await openHarness({ cards: KEEPER, script: hold.script, store: store(), scope: "request" });
  const two = store() === "memory" ? one : await one.again();
  hold.on = true;
  const facts = ["- a", "- b", "- c", "- d"];
  const results = await Promise.all(
    facts.map((fact, at) => [one, two][at % 2].call("keeper", write(`# Notes\n${fact}`))),
  );
  expect(results.map(({ state }) => state)).toEqual(facts.map(() => "completed"));
  expect((await remembered(two)).split("\n").sort()).toEqual(["# Notes", ...facts]);
});

test("of two runs that rewrite one line, the later fails and says so", async () => {
  const hold = together(2);
  const served = await openHarness({ cards: KEEPER, script: hold.script });
  await served.call("keeper", write("Likes tea."));
  hold.on = true;
  const texts = ["Likes coffee.", "Likes milk."];
  const results = await Promise.all(texts.map((text) => served.call("keeper", write(text))));
  const winner = results.findIndex(({ state }) => state === "completed");
  expect(results[1 - winner].text).toContain(`Another run changed ${INDEX}`);
  expect(await remembered(served)).toBe(texts[winner]);
});

test("a resumed run merges with what was written while it was away, and returns its files", async () => {
  const asked = gate();
  let isBack = false;
  const script = (request) => {
    const rounds = request.messages.filter(({ role }) => role === "tool").length;
    if (request.messages[1].content !== "slow") return obey(request);
    if (rounds === 0) return calls(...JSON.parse(write("a,b", "/outputs/r.csv")));
    if (rounds === 1) return calls(...JSON.parse(write("- old\n- mine\n")));
    asked.open();
    return isBack ? asker(request) : never();
  };
  const first = await openHarness({ cards: KEEPER, script, store: sqlite() });
  await first.call("keeper", write("- old\n"));
  const run = await first.start("keeper", "slow");
  await run.detach();
  await asked.opened;
  await first.call("keeper", write("- old\n- theirs\n"));
  await first.harness.close();

  isBack = true;
  const second = await first.again({ adoptRuns: true });
  const anonymous = { name: "anonymous" };
  expect((await second.harness.runs.wait(run.id, anonymous, { seconds: 45 })).state).toBe("completed");
  expect(await remembered(second)).toBe("- old\n- theirs\n- mine");
  expect(await (await first.again()).harness.runs.file(run.id, "r.csv", anonymous)).toMatchObject({ text: "a,b" });
});
