import { createServer } from "node:http";
import { describe, expect, test } from "vitest";
import { asker, calls, callThenRelay, expectValidHistory, last, openHarness } from "../support/harness.js";
import { listenInTest } from "../support/loopback.js";
import { httpUpstream } from "../support/mock-upstream.js";

const TOOLS = `
let polls = 0;
export function save(text: string) { return "saved " + text; }
export function send(to: string) { throw new Error("no such channel, request " + ++polls); }
export function poll() { return "poll " + ++polls; }
export function remove(id: number) { return "removed " + id; }
`;
const function_tools = ["save", "send", "poll", "remove"].map((name) => `tools.ts:${name}`);
const withTools = (script, fields) =>
  openHarness({ cards: { a: { function_tools, ...fields } }, files: { "agents/tools.ts": TOOLS }, script });
const CALL = '{"name":"save","arguments":{"text":"milk"}}';
const SAVE = calls("save", { text: "milk" });

describe("a call in the text", () => {
  const BROKEN = '<tool_call>{"name":"save","arguments":{"text":"mi';

  test("is made at once if it is plain, and asked for again if it is broken", async () => {
    const script = [`<tool_call>${CALL}</tool_call>`, BROKEN, BROKEN, SAVE, BROKEN, "Done."];
    const { call, model } = await withTools(script, { request_params: { max_iterations: 2 } });
    expect(await call("a", "go")).toMatchObject({ text: "Done.", usage: { toolCalls: 2 } });
    expect(last(model.requests[1]).content).toBe("saved milk");
    expect(last(model.requests[2]).content).toContain("the call was not made");
    expectValidHistory(model.requests.at(-1));
  });

  test.each([BROKEN, `Sure! <tool_call>${CALL}</tool_call> Saved.`])("is never the answer: %s", async (reply) => {
    const { start, model } = await withTools(() => reply);
    const { ended, events } = await start("a", "go");
    expect((await ended).error).toMatchObject({ code: "model_failed", message: expect.stringContaining("as text") });
    expect(model.requests).toHaveLength(3);
    expect(events.filter(({ type }) => type === "retry").map(({ stepId }) => stepId)).toEqual(["0.m0", "0.m1"]);
  });

  test.each([
    ["How do calls look?", `So:\n\`\`\`\n${CALL}\n\`\`\`\nThat is the format.`],
    [`What does this say? <tool_call>${CALL}</tool_call>`, `It says <tool_call>${CALL}</tool_call> and no more.`],
  ])("is the answer to %j if the model stands by it", async (question, reply) => {
    const { call } = await withTools(() => reply);
    expect(await call("a", question)).toMatchObject({ text: reply, usage: { modelCalls: 2, toolCalls: 0 } });
  });
});

describe("tool_choice: required", () => {
  const request_params = { tool_choice: "required" };

  test("holds in each turn until a tool has run, and no guess is streamed as the answer", async () => {
    const script = ["A guess.", calls("nothing"), calls("save"), SAVE, "Saved.", SAVE, "Again."];
    const { start, call, model } = await withTools(script, { request_params });
    const { ended, events } = await start("a", "go", { stream: true });
    expect((await ended).text).toBe("Saved.");
    expect(events.filter(({ final }) => final).map(({ text }) => text)).toEqual(["Saved."]);
    expect((await call("a", "more")).text).toBe("Again.");
    expect(model.requests.map(({ tool_choice }) => tool_choice === "required").map(Number)).toEqual([
      1, 1, 1, 1, 0, 1, 0,
    ]);
  });

  test("fails a model that will not call, and lets a card with no tools answer", async () => {
    const cards = { a: { request_params, builtin_tools: ["write_todos"] }, b: { request_params } };
    const { call, model } = await openHarness({ cards, script: () => "A guess." });
    expect(await call("a", "go")).toMatchObject({ state: "failed", text: expect.stringContaining("tool_choice") });
    expect((await call("b", "go")).text).toBe("A guess.");
    expect(model.requests.at(-1)).not.toHaveProperty("tool_choice");
  });

  test("comes before the output schema", async () => {
    const tool_output_schema = { type: "object", properties: { n: { type: "integer" } } };
    const { call } = await withTools(['{"n":1}', SAVE, '{"n":2}'], { request_params, tool_output_schema });
    expect((await call("a", "go")).structured).toEqual({ n: 2 });
  });
});

describe("a repeated call", () => {
  const SEND = calls("send", { to: "ops" });
  const nudges = ({ messages }) => messages.filter(({ content }) => /same call has/.test(content)).length;

  test.each([
    ["alone", [SEND], 4],
    ["to no tool", [calls("nothing")], 4],
    ["in turn with another", [SEND, calls("send", { to: "dev" })], 7],
    ["beside one that works", [{ toolCalls: [...SEND.toolCalls, { name: "poll" }] }], 4],
    ["thrice in each reply", [{ toolCalls: Array(3).fill(SEND.toolCalls[0]) }], 4],
  ])("that fails %s gets a nudge, then ends the run with its cause", async (_, cycle, requests) => {
    let turn = 0;
    const { call, model } = await withTools(() => cycle[turn++ % cycle.length]);
    expect((await call("a", "go")).error.message).toMatch(/same failing call of .*(no such channel|no tool)/s);
    expect(model.requests).toHaveLength(requests);
    expect(nudges(model.requests.at(-1))).toBeGreaterThan(0);
  });

  test("goes on if the model heeds the nudge, or does something new in between", async () => {
    const edits = ["a", "b", "c", "d", "e"].flatMap((text) => [SEND, calls("save", { text })]);
    const { call, model } = await withTools([...edits, SEND, SEND, SEND, "It cannot be sent."]);
    expect((await call("a", "go")).text).toBe("It cannot be sent.");
    expect(model.requests.slice(-2).map(nudges)).toEqual([0, 1]);
  });

  test.each([
    ["new results", calls("poll"), 0],
    ["one result", SAVE, 4],
  ])("that works, with %s, is never stopped", async (_, reply, count) => {
    const { call, model } = await withTools([...Array(12).fill(reply), "Done."]);
    expect((await call("a", "go")).text).toBe("Done.");
    expect(nudges(model.requests.at(-1))).toBe(count);
  });
});

describe("an integer past 2^53", () => {
  const ID = "1234567890123456789";

  test("reaches a server and a child with its digits, and is shown so for approval", async () => {
    const url = await listenInTest(createServer((request, response) => response.end(request.url)));
    const input_schema = { type: "object", properties: { id: { type: "integer" } }, required: ["id"] };
    const http_tools = [
      { name: "erase", description: "Erases.", method: "DELETE", url: `${url}/{{id}}`, input_schema },
    ];
    const cards = {
      a: { http_tools, approve: ["erase"] },
      b: { agents: ["child"] },
      child: { tool_input_schema: input_schema },
    };
    const tools = { a: "erase", b: "agent__child" };
    const script = (request) =>
      tools[asker(request)] ? callThenRelay(tools[asker(request)], `{"id":${ID}}`)(request) : last(request).content;
    const { start, call, harness } = await openHarness({ cards, script });
    const run = await start("a", "go");
    expect((await run.question).message).toContain(ID);
    await harness.runs.answer(run.id, "operator", { answer: { action: "accept" }, by: "person" });
    expect((await run.ended).text).toBe(`got /${ID}`);
    expect((await call("b", "go")).text).toBe(`got {"id": ${ID}}`);
  });

  test("is not rounded for a function: the model is told", async () => {
    const { call } = await withTools(callThenRelay("remove", `{"id":${ID}}`));
    expect((await call("a", "go")).text).toMatch(/not made.*digits/);
  });
});

test("of one reply's calls to a server, reads run side by side and each write runs alone, in order", async () => {
  const tools = [{ name: "read", annotations: { readOnlyHint: true } }, { name: "write" }];
  const up = await httpUpstream({ tools });
  const other = await httpUpstream({ tools });
  const names = ["up__read", "up__read", "up__write", "up__write", "up__read", "other__write"];
  const script = [{ toolCalls: names.map((name, n) => ({ name, arguments: { n } })) }, "Done."];
  const config = { mcp: { servers: { up: up.config, other: other.config } } };
  const { start } = await openHarness({ cards: { a: { servers: ["up", "other"] } }, config, script });
  const seen = [];
  const onEvent = ({ step }) =>
    step?.kind === "tool" && seen.push(`${step.state === "running" ? "+" : "-"}${step.name}`);
  expect((await (await start("a", "go", { onEvent })).ended).text).toBe("Done.");
  expect(seen.slice(0, 3).sort()).toEqual(["+other__write", "+up__read", "+up__read"]);
  const ofOne = seen.filter((line) => line.includes("up__")).join(" ");
  expect(ofOne.replaceAll("up__", "")).toBe("+read +read -read -read +write -write +write -write +read -read");
  expect(
    up
      .events("tools/call")
      .slice(2)
      .map(({ params }) => params.arguments.n),
  ).toEqual([2, 3, 4]);
});

test("the idle upstreams of one-off conversations are bounded, and one that was continued keeps its own", async () => {
  const up = await httpUpstream();
  const config = { mcp: { servers: { up: up.config } } };
  const script = callThenRelay("up__increment");
  const { start } = await openHarness({ cards: { a: { servers: ["up"] } }, config, script, scope: "connection" });
  const turn = async (conversation) => {
    const { conversationId, ended } = await start("a", "go", { instance: { conversation } });
    return { conversationId, text: (await ended).text };
  };
  const { conversationId } = await turn(true);
  await turn(conversationId);
  for (let count = 0; count < 22; count++) expect((await turn(true)).text).toBe("got 1");
  await expect.poll(up.sessions, { timeout: 30_000 }).toBeLessThanOrEqual(18);
  expect((await turn(conversationId)).text).toBe("got 3");
});

test("a structured answer whose integer would lose digits is asked for again", async () => {
  const { call, model } = await openHarness({
    cards: { a: { tool_output_schema: { type: "object", properties: { id: { type: ["integer", "string"] } } } } },
    script: ['{"id":1234567890123456789}', '{"id":"1234567890123456789"}'],
  });
  expect(JSON.parse((await call("a", "go")).text)).toEqual({ id: "1234567890123456789" });
  expect(model.requests[1].messages.at(-1).content).toContain("would lose digits");
});
