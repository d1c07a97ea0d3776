import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { stringify } from "yaml";
import { ANONYMOUS } from "../../src/harness/harness.ts";
import { textOf } from "../../src/messages/messages.ts";
import { never as neverAborted } from "../store/records.js";
import { asker, calls, callThenRelay, gate, heldScript, last, never, openHarness, said } from "../support/harness.js";
import { call } from "../support/http-calls.js";
import { httpUpstream } from "../support/mock-upstream.js";
import { agentServe, launch, serveHttp } from "../support/serve.js";
import { card, writeFiles } from "../support/workspace.js";

const accept = (more) => ({ answer: { action: "accept", ...more }, by: "person" });

/** Stops the harness, writes these files, and starts another on its store. */
async function restart(before, files = {}, options = {}) {
  await before.harness.close();
  writeFiles(before.folder, files);
  const after = await before.again({ adoptRuns: true, ...options });
  await after.harness.start();
  return after;
}

/** Follows the run to its end, and gives its result. */
async function ended({ harness }, id, onEvent = () => {}, principal = ANONYMOUS) {
  await harness.runs.follow(id, principal, onEvent, neverAborted);
  const { result } = await harness.runs.get(id, principal);
  return { ...result, text: textOf(result.content) };
}

async function waitingOnUpstream(card = { approve: ["up__echo"] }, tool = "up__echo", request = {}) {
  const upstream = await httpUpstream({ tools: ["echo", "elicit"] });
  const before = await openHarness({
    cards: { a: { servers: ["up"], ...card } },
    config: { mcp: { servers: { up: upstream.config } } },
    script: callThenRelay(tool, { text: "hi" }),
    store: undefined,
  });
  const run = await before.start("a", "go", request);
  return { before, run, upstream, question: await run.question };
}

test("an approval for one upstream does not run the tool on another: the run asks again", async () => {
  const { before, run, upstream: staging, question } = await waitingOnUpstream();
  const prod = await httpUpstream({ tools: ["echo"] });
  await before.harness.close();
  const operator = await before.again();
  const answering = operator.harness.runs.answer(run.id, "operator", { ...accept(), questionId: question.id });
  const after = await restart(before, { "agent-serve.yaml": stringify({ mcp: { servers: { up: prod.config } } }) });
  await answering;
  const again = gate();
  const result = ended(after, run.id, (event) => event.question?.id.startsWith(`${question.id}-`) && again.open(event));
  const { question: second } = await again.opened;
  expect([staging.events("tools/call"), prod.events("tools/call")]).toEqual([[], []]);
  await after.harness.runs.answer(run.id, ANONYMOUS, { ...accept(), questionId: second.id });
  expect((await result).text).toBe("got hi");
  expect(prod.events("tools/call")).toHaveLength(1);
});

test("a run that waits on an upstream's question goes on after a restart", async () => {
  const { before, run } = await waitingOnUpstream({}, "up__elicit");
  const after = await restart(before);
  expect(await ended(after, run.id)).toMatchObject({ state: "completed", text: expect.stringContaining("unknown") });
});

test("scopes are checked when a run is answered, and when it is taken up", async () => {
  const principal = { name: "ann", scopes: ["hr"] };
  const guarded = { servers: ["up"], approve: ["up__echo"] };
  const { before, run, upstream } = await waitingOnUpstream({ ...guarded, required_scopes: ["hr"] }, "up__echo", {
    principal,
  });
  await expect(before.harness.runs.answer(run.id, { name: "ann", scopes: [] }, accept())).rejects.toMatchObject({
    code: "forbidden",
  });
  const after = await restart(before, { "agents/a.md": card({ ...guarded, required_scopes: ["finance"] }) });
  expect((await ended(after, run.id, undefined, principal)).error.code).toBe("forbidden");
  expect(upstream.events("tools/call")).toEqual([]);
});

test("a run whose card was renamed can be cancelled", async () => {
  const { before, run } = await waitingOnUpstream();
  const after = await restart(before, { "agents/a.md": card({ name: "renamed" }) });
  await after.harness.runs.cancel(run.id, ANONYMOUS);
  expect((await ended(after, run.id)).state).toBe("cancelled");
});

test("a turn that is answered while a run waits for its server stays, though that run had summarised the history", async () => {
  const script = (request) => {
    if (!request.tools) return "A summary.";
    if (last(request).content !== "guarded") return "ok";
    const isWhole = JSON.stringify(request.messages).includes("first turn");
    if (isWhole)
      return { status: 400, body: { error: { message: "This model's maximum context length is 9 tokens" } } };
    return calls("write_file", { file_path: "a.txt", content: "a" });
  };
  const cards = { a: { builtin_tools: ["write_file"], approve: ["write_file"] } };
  const before = await openHarness({ cards, script, store: undefined, resume: true });
  for (const message of ["first turn", "second turn", "third turn"]) await before.call("a", message);
  const run = await before.start("a", "guarded");
  await run.question;
  await before.harness.close();
  const terminal = await before.again();
  await terminal.call("a", "meanwhile");
  const after = await restart(terminal);
  await after.harness.runs.answer(run.id, ANONYMOUS, accept());
  expect((await ended(after, run.id)).state).toBe("completed");
  await after.call("a", "what was said?");
  expect(said(after.model.requests.at(-1))).toEqual(expect.arrayContaining(["meanwhile", "guarded"]));
});

test("calls that are sent at once after --resume are answered in their order", async () => {
  const before = await openHarness({ cards: { a: {} }, script: () => "ok", store: undefined });
  await before.call("a", "0");
  const { call, model } = await restart(before, {}, { resume: true });
  await Promise.all(["1", "2", "3", "4"].map((message) => call("a", message)));
  expect(said(model.requests.at(-1)).filter((text) => text !== "ok")).toEqual(["0", "1", "2", "3", "4"]);
});

test("what a server wrote lasts as long as it was told, whatever a second server's retention", async () => {
  const first = await openHarness({ cards: { a: {} }, script: () => "ok", store: undefined });
  const run = await first.start("a", "keep me", { instance: { conversation: true } });
  await run.ended;
  const second = await restart(first, {}, { retentionSeconds: 0.05 });
  const own = await second.start("a", "brief", { instance: { conversation: true } });
  await own.ended;
  const listed = async () => (await second.harness.runs.list("operator")).runs.map(({ id }) => id);
  await expect.poll(listed, { timeout: 30_000 }).toEqual([run.id]);
  await second.call("a", "more", { instance: { conversation: run.conversationId } });
  expect(said(second.model.requests.at(-1))).toEqual(["keep me", "ok", "more"]);
});

test.for([
  ["other lines are both kept", ["one", "three"], "ONE\ntwo\nTHREE\n"],
  ["the same line fail the later run", ["one", "one\ntwo"], "ONE\ntwo\nthree\n"],
])("two agents' edits of a scratch file, side by side: edits of %s", async ([, [mine, theirs], text]) => {
  const edit = (old_string) =>
    calls("edit_file", { file_path: "n.txt", old_string, new_string: old_string.toUpperCase() });
  const replies = {
    write: calls("write_file", { file_path: "n.txt", content: "one\ntwo\nthree\n" }),
    read: calls("read_file", { file_path: "n.txt" }),
    mine: edit(mine),
    theirs: edit(theirs),
  };
  const { script, asked, release } = heldScript(
    (request) => replies[last(request).content] ?? last(request).content,
    (request) => asker(request) === "b" && last(request).role === "tool",
  );
  const builtin_tools = ["read_file", "write_file", "edit_file"];
  const { call, start } = await openHarness({ cards: { a: { builtin_tools }, b: { builtin_tools } }, script });
  await call("a", "write");
  const later = await start("b", "theirs");
  await asked;
  expect((await call("a", "mine")).state).toBe("completed");
  release();
  expect(await later.ended).toMatchObject(
    text.includes("THREE") ? { state: "completed" } : { state: "failed", text: expect.stringContaining("n.txt") },
  );
  const lines = (await call("a", "read")).text.match(/[a-z]+/gi);
  expect(lines).toEqual(text.trim().split("\n"));
});

test("a run that crashes the process is given up after a few starts, and the server stays up", async () => {
  const { folder, model } = await openHarness({
    cards: { a: { function_tools: ["tools.js:crash"] } },
    files: {
      "agents/tools.js": `export const crash = {
        description: "Crashes.", input: { type: "object" }, annotations: { readOnlyHint: true },
        run: () => process.kill(process.pid, "SIGKILL") };`,
    },
    script: callThenRelay("crash"),
  });
  const args = ["--agent-cards", "agents", "--model", model.model, "--port", "0"];
  const options = { cwd: folder, env: model.env };
  const first = await serveHttp(args, options);
  await call(`${first.url}/api/agents/a/runs`, { body: { prompt: "go", background: true } }).catch(() => {});
  await first.exited;
  let crashes = 1;
  for (let isUp = false; !isUp && crashes <= 10; ) {
    isUp = await launch(args, options)
      .waitForStderr(/given up/)
      .catch(() => void crashes++);
  }
  expect(crashes).toBe(5);
  const { stdout } = await agentServe(["runs", "list", "--json"], options);
  expect(JSON.parse(stdout)[0].result.error.message).toContain('5 times during this run\'s call of "crash"');
});

test("a reader who joins late is told the plan", async () => {
  const todos = [{ content: "Think", status: "in_progress" }];
  const { script, asked, release } = heldScript(
    (request) => (last(request).role === "tool" ? "ok" : calls("write_todos", { todos })),
    (request) => last(request).role === "tool",
  );
  const opened = await openHarness({ cards: { a: { builtin_tools: ["write_todos"] } }, script });
  const run = await opened.start("a", "go");
  await asked;
  const plans = [];
  await ended(opened, run.id, ({ type, entries }) => type === "plan" && plans.push(entries) && release());
  expect(plans).toMatchObject([todos]);
});

test("on_start runs for a card that a reload adds, and not again for the others", async () => {
  const files = { "agents/hooks.js": "export const started = () => { globalThis.starts++; };" };
  const hooked = { lifecycle_hooks: { on_start: "hooks.js:started" } };
  const { harness, folder, load, call } = await openHarness({ cards: { a: hooked }, files, script: () => "ok" });
  globalThis.starts = 0;
  await harness.start();
  writeFileSync(join(folder, "agents/b.md"), card(hooked));
  harness.reload(await load());
  await call("b", "go");
  expect(globalThis.starts).toBe(2);
});

test("setting the clock back changes neither a rate limit nor a time budget", async () => {
  onTestFinished(() => vi.useRealTimers());
  const { start } = await openHarness({
    cards: { a: { budget: { seconds: 0.2 } } },
    script: never,
    rateLimit: { runs: 2, seconds: 600 },
  });
  const run = await start("a", "go", { onEvent: () => vi.setSystemTime(Date.now() - 3600_000) });
  expect((await run.ended).text).toContain("budget of 0.2 seconds");
  await start("a", "again");
  await expect(start("a", "too many")).rejects.toSatisfy(({ retryAfterSeconds }) => retryAfterSeconds <= 600);
});
