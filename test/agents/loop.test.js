import { expect, test } from "vitest";
import { silentLog } from "../../src/base/log.ts";
import {
  asker,
  calls,
  callThenRelay,
  expectValidHistory,
  heldScript,
  last,
  never,
  openHarness,
  said,
  toolNames,
} from "../support/harness.js";
import { httpUpstream } from "../support/mock-upstream.js";

const TOOLS = `
export function add(a: number, b: number = 10) { return a + b; }
export function fail() { throw new Error("the disk is on fire"); }
export function hang() { return new Promise(() => {}); }
let arrived = 0, release;
const both = new Promise((resolve) => { release = resolve; });
export async function meet() { if (++arrived === 2) release(); await both; return "met"; }
`;
const files = { "agents/tools.ts": TOOLS };
const function_tools = ["add", "fail", "hang", "meet"].map((name) => `tools.ts:${name}`);
const withTools = (script, fields, more) =>
  openHarness({ cards: { a: { function_tools, ...fields } }, files, script, ...more });

test("a card with no tools sends the model its instruction, the message and no tools", async () => {
  const { call, model } = await openHarness({ cards: { a: { body: "Today is {{currentDate}}." } }, script: ["hello"] });
  expect(await call("a", "{{currentDate}} {{file:agents/a.md}}")).toMatchObject({ state: "completed", text: "hello" });
  const today = new Date().toLocaleDateString("en-GB", { day: "2-digit", month: "long", year: "numeric" });
  expect(model.requests[0].messages).toEqual([
    { role: "system", content: `Today is ${today}.` },
    { role: "user", content: "{{currentDate}} {{file:agents/a.md}}" },
  ]);
  expect(model.requests[0].tools).toBeUndefined();
});

test("arguments are checked, given their defaults and sent as sorted JSON", async () => {
  const properties = { location: { type: "string", description: "Where" }, days: { type: "integer", default: 2 } };
  const tool_input_schema = { type: "object", properties, required: ["location"] };
  const { call, model } = await openHarness({ cards: { a: { tool_input_schema }, b: {} }, script: ["ok"] });
  await expect(call("a", { days: "x" })).rejects.toThrow(/"location" is required; "days" must be integer/);
  await expect(call("b", { message: 7 })).rejects.toThrow(/"message" must be string/);
  let deep = {};
  for (let depth = 0; depth < 100_000; depth++) deep = { deep };
  await expect(call("a", { location: "x", deep })).rejects.toMatchObject({ code: "invalid_input" });
  await call("a", { location: "Zürich" });
  expect(model.requests.map(said)).toEqual([['{"days": 2, "location": "Zürich"}']]);
});

test("the calls of one reply run side by side", async () => {
  const { call, model } = await withTools([{ toolCalls: [{ name: "meet" }, { name: "meet" }] }, "done"]);
  expect(await call("a", "go")).toMatchObject({ text: "done", usage: { modelCalls: 2, toolCalls: 2 } });
  expect(said(model.requests[1]).slice(-2)).toEqual(["met", "met"]);
});

test("the model is told of a failed tool, an unknown one, and bad arguments", async () => {
  const toolCalls = [
    { name: "fail" },
    { name: "ad" },
    { name: "add", arguments: { a: "x" } },
    { name: "add", arguments: "[1]" },
  ];
  const { call, model } = await withTools([{ toolCalls }, "sorry"]);
  expect((await call("a", "go")).text).toBe("sorry");
  expect(said(model.requests[1]).slice(-4)).toEqual([
    expect.stringMatching(/error.*the disk is on fire/is),
    expect.stringContaining('Did you mean "add"?'),
    expect.stringContaining('"a" must be number'),
    expect.stringContaining("not a JSON object"),
  ]);
});

test("a cancel does not wait for a slow tool, and leaves a history that providers accept", async () => {
  const script = [{ toolCalls: [{ name: "add", arguments: { a: 1 } }, { name: "hang" }] }, "fresh"];
  const { start, call, model } = await withTools(script);
  const controller = new AbortController();
  const onEvent = ({ step }) => step?.name === "add" && step.state === "completed" && controller.abort();
  const run = await start("a", "first", { signal: controller.signal, onEvent });
  expect((await run.ended).state).toBe("cancelled");
  expect((await call("a", "second")).text).toBe("fresh");
  expect(said(model.requests[1])).toEqual(["second"]);
});

test("a cancel hangs up on the model", async () => {
  const { script, asked } = heldScript(never);
  const { start, harness } = await withTools(script);
  const run = await start("a", "go");
  const { signal } = await asked;
  const hungUp = new Promise((resolve) => signal.addEventListener("abort", resolve));
  await harness.runs.cancel(run.id, "operator");
  await hungUp;
  expect((await run.ended).error.code).toBe("cancelled");
});

test.for([
  ["limits.model_calls", {}, { limits: { model_calls: 3 } }, 3],
  ["request_params.max_iterations", { request_params: { max_iterations: 2 } }, undefined, 3],
  ["budget.model_calls", { budget: { model_calls: 2 } }, undefined, 2],
  ["budget.tool_calls", {}, { budget: { tool_calls: 1 } }, 2],
  ["budget.tokens", { budget: { tokens: 250 } }, undefined, 3],
])(
  "a model that never stops is ended by %s, with what was done so far",
  async ([setting, fields, config, requests]) => {
    const script = () => ({ ...calls("add", { a: 1 }), usage: { inputTokens: 90, outputTokens: 10 } });
    const { call, model } = await withTools(script, fields, { config });
    const { error, text } = await call("a", "go");
    expect(error.code).toBe("limit_reached");
    expect(text).toContain(setting);
    expect(text).toContain('called add {"a":1,"b":10}: 11');
    expect(model.requests).toHaveLength(requests);
  },
);

test("a budget of seconds ends a run that is waiting for a tool", async () => {
  const { call } = await withTools([calls("hang")], { budget: { seconds: 0.2 } });
  expect((await call("a", "go")).text).toContain("budget.seconds");
});

test("an empty answer is asked for once more, and is never a success", async () => {
  const { call } = await openHarness({ cards: { a: {} }, script: [" ", "here", "", ""] });
  expect((await call("a", "one")).text).toBe("here");
  expect(await call("a", "two")).toMatchObject({ state: "failed", text: expect.stringContaining("empty answer") });
});

test("an answer that misses the output schema is repaired, or else is an error", async () => {
  const tool_output_schema = { type: "object", properties: { total: { type: "number" } }, required: ["total"] };
  const script = ['{"total":"x"}', 'Sure:\n```json\n{"total": 3}\n```', "no", "no", "no"];
  const { call, model } = await openHarness({ cards: { a: { tool_output_schema } }, script });
  expect(await call("a", "sum")).toMatchObject({ structured: { total: 3 }, text: '{"total":3}' });
  expect(last(model.requests[1]).content).toContain('"total" must be number');
  expect((await call("a", "again")).error.code).toBe("invalid_output");
});

test("history is kept unless the card says otherwise, and tool rounds can be trimmed from it", async () => {
  const cards = { a: { function_tools }, b: { use_history: false } };
  const script = (request) => (asker(request) === "b" ? "ok" : callThenRelay("add", { a: 1 })(request));
  const { call, model } = await openHarness({ cards, files, script });
  const secondTurn = async (agent) => {
    await call(agent, "one");
    const next = model.requests.length;
    await call(agent, "two");
    expectValidHistory(model.requests[next]);
    return model.requests[next].messages.slice(1).map(({ role }) => role);
  };
  expect(await secondTurn("a")).toEqual(["user", "assistant", "tool", "assistant", "user"]);
  expect(await secondTurn("b")).toEqual(["user"]);
});

test("trim_tool_history keeps only the last round of a turn", async () => {
  const script = [calls("add", { a: 1 }), calls("add", { a: 2 }), "done", "again"];
  const { call, model } = await withTools(script, { trim_tool_history: true });
  await call("a", "one");
  await call("a", "two");
  expectValidHistory(model.requests[3]);
  expect(said(model.requests[3]).filter(Boolean)).toEqual(["one", "12", "done", "two"]);
});

test("an upstream's tool may be called by its bare name if no other has it, and still waits for approval", async () => {
  const [one, two] = [await httpUpstream({ tools: ["add", "echo"] }), await httpUpstream({ tools: ["echo"] })];
  const { call, start } = await openHarness({
    cards: { a: { servers: ["one", "two"], model: "passthrough", approve: ["one__add"] } },
    config: { mcp: { servers: { one: one.config, two: two.config } } },
    script: [],
  });
  expect((await call("a", "***CALL_TOOL echo")).text).toContain('There is no tool "echo"');
  const run = await start("a", '***CALL_TOOL add {"a": 1, "b": 2}');
  expect(await run.question).toMatchObject({ kind: "approval", tool: "one__add" });
  expect(one.events("tools/call")).toEqual([]);
});

test("in passthrough mode a tool's result is the answer", async () => {
  const { call } = await withTools([calls("add", { a: 2, b: 3 })], {
    request_params: { tool_result_mode: "passthrough" },
  });
  expect((await call("a", "go")).text).toBe("5");
});

test("hooks see the turn and may change it, and one that throws fails the run", async () => {
  const hooks = `
    export function double({ message }) { message.toolCalls[0].arguments.a *= 2; }
    export function shout({ message }) { message.content[0].text += "!"; }
    export function guard({ message }) { if (message.content[0].text === "secret") throw new Error("not allowed"); }`;
  const tool_hooks = {
    before_tool_call: "hooks.js:double",
    after_tool_call: "hooks.js:shout",
    before_llm_call: "hooks.js:guard",
  };
  const { call } = await withTools(
    callThenRelay("add", { a: 4 }),
    { tool_hooks },
    { files: { ...files, "agents/hooks.js": hooks } },
  );
  expect((await call("a", "go")).text).toBe("got 18!");
  expect((await call("a", "secret")).text).toMatch(/before_llm_call hook .* not allowed/);
});

const withHook = (hook, body, script = callThenRelay("add", { a: 4 })) =>
  withTools(
    script,
    { tool_hooks: { [hook]: "hooks.js:hook" } },
    { files: { ...files, "agents/hooks.js": `export function hook(context) { ${body} }` } },
  );

test.for([
  ["after_turn_complete", 'context.message.content = "redacted"', "content such as"],
  ["before_llm_call", 'context.messages.push("Be brief.")', "content such as"],
  ["after_turn_complete", "context.messages.splice(2, 1)", "parted a tool call from its result"],
  ["after_turn_complete", "context.messages.splice(1, 1)", "parted a tool call from its result"],
  ["after_tool_call", "context.messages.pop()", "parted a tool call from its result"],
  ["after_turn_complete", "context.messages = []", "read only property 'messages'"],
])("an %s hook that does %s fails the run, and leaves the history as it was", async ([hook, body, cause]) => {
  const { call, model } = await withHook(hook, `if (context.messages[0].content[0].text === "bad") ${body}`);
  expect((await call("a", "bad")).text).toMatch(new RegExp(`${hook} hook of "a" failed: .*${cause}`));
  expect((await call("a", "good")).text).toBe("got 14");
  expect(said(model.requests.at(-1))[0]).toBe("good");
});

test("a hook that takes away every call of a reply makes that reply the answer", async () => {
  const body = 'Object.assign(context.message, { toolCalls: [], content: [{ type: "text", text: "Not today." }] })';
  const { call, model } = await withHook("before_tool_call", body);
  expect((await call("a", "go")).text).toBe("Not today.");
  expect(model.requests).toHaveLength(1);
});

test("a misspelt hook fails the run before the model is asked", async () => {
  const { call, model } = await withTools(["ok"], { tool_hooks: { after_turn_complete: "tools.ts:ad" } });
  expect((await call("a", "go")).text).toContain('does not export "ad". Did you mean "add"?');
  expect(model.requests).toEqual([]);
});

test("a failing on_start hook stops the start", async () => {
  const cards = { a: { lifecycle_hooks: { on_start: "life.js:start" } } };
  const life = {
    "agents/life.js": "export function start({ agent }) { throw new Error(agent + ' has no database'); }",
  };
  const { harness } = await openHarness({ cards, files: life, script: [] });
  await expect(harness.start()).rejects.toThrow("a has no database");
});

test.for([
  ["generic", "generic:scripted"],
  ["Ollama", "generic.scripted"],
])("a model's profile merges over its provider's, keyed as %s and %s", async ([provider, itself]) => {
  const profiles = {
    [provider]: {
      excluded_tools: ["fail"],
      system_prompt_suffix: "Be brief.",
      tool_description_overrides: { add: "Sum." },
    },
    [itself]: { excluded_tools: ["hang"], general_purpose_subagent: { enabled: false } },
    anthropic: { excluded_tools: ["add"] },
  };
  const { call, model } = await withTools([calls("fail"), "ok"], { builtin_tools: ["task"] }, { config: { profiles } });
  await call("a", "go");
  expect(toolNames(model.requests[0])).toEqual(["add", "meet"]);
  expect(model.requests[0].tools[0].function.description).toBe("Sum.");
  expect(model.requests[0].messages[0].content).toBe("a\n\nBe brief.");
  expect(last(model.requests[1]).content).toContain('There is no tool "fail"');
});

test("an entry of approve that matches no tool is reported once, with the nearest name", async () => {
  const warnings = [];
  const log = { ...silentLog, warn: (line) => warnings.push(line) };
  const cards = { a: { builtin_tools: ["ls", "delete"], approve: ["l*", "delte"] } };
  const { call } = await openHarness({ cards, script: () => "ok", log });
  await call("a", "one");
  await call("a", "two");
  expect(warnings).toEqual([expect.stringMatching(/a\.md.*"delte" in approve matches no tool.*"?delete/)]);
});

test("the text of an approval shows characters that would hide a part of it", async () => {
  const cards = { a: { builtin_tools: ["ls"], approve: ["ls"] } };
  const { start } = await openHarness({ cards, script: [calls("ls", { path: "/a\u202eb" })] });
  expect((await (await start("a", "go")).question).message).toContain("/a\\u202eb");
});

test.for(["s".repeat(62), "21st"])("its bare or full name reaches a renamed tool of %s", async (server) => {
  const { call } = await openHarness({
    cards: { a: { servers: [server], model: "passthrough" } },
    config: { mcp: { servers: { [server]: (await httpUpstream({ tools: ["add"] })).config } } },
    script: [],
  });
  for (const name of ["add", `${server}__add`])
    expect((await call("a", `***CALL_TOOL ${name} {"a": 1, "b": 2}`)).text).toBe("3");
});
