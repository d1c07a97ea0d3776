import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { lostDigits } from "../../src/messages/call-arguments.ts";
import { textOf, userMessage } from "../../src/messages/messages.ts";
import { answered, asker, chatStream, generic, mockProvider } from "./support.js";

const tool = (name, properties = {}) => ({ name, description: "", inputSchema: { type: "object", properties } });
const SAVE = tool("up__save", {
  text: { type: "string" },
  count: { type: "integer" },
  tags: { type: "array", items: { type: "string" } },
  done: { anyOf: [{ type: "boolean" }, { type: "null" }] },
  extra: {},
});
const tools = [SAVE, tool("up__erase")];
const MILK = ["up__save", { text: "milk" }];
const JSON_CALL = '{"name":"up__save","arguments":{"text":"milk"}}';
const fenced = (text, language = "") => `\`\`\`${language}\n${text}\n\`\`\``;

/** The reply to a server that streams these deltas, and the answer as a listener is left with it. */
async function replyTo(deltas, request = { tools }, ask = undefined) {
  ask ??= await generic(() => chatStream(...deltas));
  const seen = { streamed: "", everStreamed: "" };
  const reply = await ask("Hi", {
    ...request,
    onDelta({ type, text }) {
      if (type !== "text") return;
      seen.streamed += text;
      seen.everStreamed += text;
    },
    onRetry: () => (seen.streamed = ""),
  });
  const calls = (reply.message.toolCalls ?? []).map((call) => [call.name, call.malformed ?? call.arguments]);
  return { ...reply, ...seen, calls, text: textOf(reply.message.content) };
}

const inPieces = (text) => text.match(/.{1,3}/gsu).map((content) => ({ content }));
const saying = (text, request) => replyTo(inPieces(text), request);
const piece = (name, json, more) => ({ tool_calls: [{ index: 0, function: { name, arguments: json }, ...more }] });
const refusal = (message, status = 400) => ({ status, body: { error: { message } } });
const ok = () => chatStream({ content: "ok" });

describe("a call that a server leaves in the text", () => {
  test.each([
    `<tool_call>${JSON_CALL}</tool_call>`,
    `<tool_call>\n${JSON_CALL}\n`,
    `<tool_call>[${JSON_CALL}]</tool_call>`,
    `<think>I should save it.</think>\n\n<tool_call>${JSON_CALL}</tool_call>`,
    JSON_CALL,
    `${JSON_CALL}\n</tool_call>`,
    fenced(JSON_CALL, "json"),
    fenced(`<tool_call>${JSON_CALL}</tool_call>`, "xml"),
    `<tools>${JSON_CALL}</tools>`,
    `<TOOLCALL>[${JSON_CALL}]</TOOLCALL>`,
    `[TOOL_REQUEST]${JSON_CALL}[END_TOOL_REQUEST]`,
    `functools[${JSON_CALL}]`,
    `[TOOL_CALLS][${JSON_CALL}]`,
    '[TOOL_CALLS]up__save[ARGS]{"text":"milk"}',
    '<|python_tag|>{"type":"function","name":"up__save","parameters":{"text":"milk"}}<|eom_id|>',
    '{"tool_calls":[{"id":"1","type":"function","function":{"name":"up__save","arguments":"{\\"text\\":\\"milk\\"}"}}]}',
    "<tool_call>{'name': 'save', 'arguments': {'text': 'milk',}}</tool_call>",
    '<function=up__save>{"text":"milk"}</function>',
    "<tool_call>\n<function=up__save>\n<parameter=text>\nmilk\n</parameter>\n</function>\n</tool_call>",
    '<function_calls><invoke name="up__save"><parameter name="text">milk</parameter></invoke></function_calls>',
    "<tool_call>up__save\n<arg_key>text</arg_key>\n<arg_value>milk</arg_value>\n</tool_call>",
    '<|tool_call_start|>[up__save(text="milk")]<|tool_call_end|>',
    "[up__save(text='milk')]",
    '<｜DSML｜function_calls>\n<｜DSML｜invoke name="up__save">\n<｜DSML｜parameter name="text" string="true">milk</｜DSML｜parameter>\n</｜DSML｜invoke>\n</｜DSML｜function_calls>',
    '<|START_ACTION|>[{"tool_call_id":"0","tool_name":"up__save","parameters":{"text":"milk"}}]<|END_ACTION|>',
    '{"recipient_name":"functions.up__save","parameters":{"text":"milk"}}',
    '{"functionCall":{"name":"up__save","args":{"text":"milk"}}}',
    fenced('up__save(text="milk")', "tool_code"),
    `<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>up__save\n${fenced('{"text":"milk"}', "json")}<｜tool▁call▁end｜><｜tool▁calls▁end｜>`,
    '<|tool_calls_section_begin|><|tool_call_begin|>functions.up__save:0<|tool_call_argument_begin|>{"text":"milk"}<|tool_call_end|><|tool_calls_section_end|>',
    '<|channel|>commentary to=functions.up__save <|constrain|>json<|message|>{"text":"milk"}<|call|>',
    `<tool_call>${JSON_CALL}</tool_call>\n<tool_response>Saved.</tool_response>\n<tool_call>${JSON_CALL}</tool_call>`,
  ])("is made: %s", async (written) => {
    const { calls, text, streamed, slip } = await saying(written);
    expect(calls).toEqual([[expect.stringMatching(/^(up__)?save$/), { text: "milk" }]]);
    expect([text, streamed, slip]).toEqual(["", "", undefined]);
  });

  test("keeps the words before it, and its siblings, and is never streamed", async () => {
    const erase = '<tool_call>{"name":"up__erase","arguments":{}}</tool_call>';
    const reply = await saying(`On it.\n${erase}\nAnd:\n<tool_call>${JSON_CALL}</tool_call>\nAll saved!`);
    expect(reply).toMatchObject({ calls: [["up__erase", {}], MILK], text: "On it.", everStreamed: "On it.\n" });
  });

  test("may be one of several on a line", async () => {
    const { calls } = await saying(`Sure. ${`<tool_call>${JSON_CALL}</tool_call>`.repeat(3)}`);
    expect(calls).toEqual([MILK, MILK, MILK]);
  });

  test("has its XML values read by the tool's schema", async () => {
    const fields = Object.entries({ text: "  007", count: "7", tags: '["a"]', done: "True" });
    const xml = fields.map(([name, value]) => `<parameter=${name}>\n${value}\n</parameter>`).join("\n");
    const { calls } = await saying(`<function=up__save>${xml}</function>`);
    expect(calls).toEqual([["up__save", { text: "  007", count: 7, tags: ["a"], done: true }]]);
  });

  test("is not made twice if the server parsed it as well", async () => {
    const reply = await replyTo([
      { content: `<tool_call>${JSON_CALL}</tool_call>` },
      piece("up__save", '{"text":"milk"}'),
    ]);
    expect(reply).toMatchObject({ calls: [MILK], text: "" });
  });

  test.each([
    '{"name":"Ada","arguments":{"text":"milk"}}',
    '{"name":"up__save","description":"Saves.","parameters":{"type":"object"}}',
    JSON.stringify({ log: `<tool_call>${JSON_CALL}</tool_call>` }),
    `Models write \`<tool_call>${JSON_CALL}</tool_call>\` for that.`,
    "Qwen puts each call in a <tool_call> element.",
    "I used up__save (twice).",
    '{"name":"up__save","calls":3}',
    "<up__save>It went well.</up__save>",
    "Tool: up__save (twice)",
    'up__save("milk") is how it would look.',
    `Write:\n${fenced('up__save("milk")', "python")}`,
    fenced("print(total=3)", "python"),
    "[1, 2] and a < b",
  ])("is not seen in an answer: %s", async (written) => {
    const { calls, text, streamed, slip } = await saying(written);
    expect([calls, text, streamed, slip]).toEqual([[], written, written, undefined]);
  });

  test("is an answer where there are no tools, or where the output schema asks for that shape", async () => {
    const outputSchema = { type: "object", properties: { name: {}, arguments: {} } };
    for (const request of [{}, { tools, outputSchema }]) {
      const { calls, text, slip } = await saying(JSON_CALL, request);
      expect([calls, text, slip]).toEqual([[], JSON_CALL, undefined]);
    }
  });

  test.each([
    ['<tool_call>{"name":"up__save","arguments":{"text":"mi', "stray_call"],
    ['{"name":"up__save","arguments":{"text":"mi', "stray_call"],
    [`<tool_call>${JSON_CALL}</tool_call><tool_call>{"name":"up__erase",</tool_call>`, "stray_call"],
    ["<function=up__save><parameter=text>milk<parameter=count>2</parameter></function>", "stray_call"],
    ["<tool_call>save the milk</tool_call>", "stray_call"],
    ...[
      '{"name":"up__erase"}',
      '{"tool":"up__save","text":"milk"}',
      '{"up__save":{"text":"milk"}}',
      '{"thought":"Save it.","tool":"up__save","arguments":{"text":"milk"}}',
      `${JSON_CALL}\n{"name":"other","arguments":{}}`,
      "<up__save>\n<text>milk</text>\n</up__save>",
      '<tool name="up__save">{"text":"milk"}</tool>',
      'Thought: Save it.\nAction: up__save\nAction Input: {"text":"milk"}',
      '[Calling tool: up__save({"text":"milk"})]',
      'print(default_api.up__save(text="milk"))',
      'I will save it.\nup__save("milk")',
      "<start_function_call>call:up__save{text:<escape>milk<escape>}<end_function_call>",
    ].map((written) => [written, "stray_call"]),
    [`I will save it:\n${fenced(JSON_CALL, "json")}`, "stray_call"],
    [`${fenced(JSON_CALL, "json")}\nI have saved it.`, "possible_call"],
    [`For example:\n${fenced(`<tool_call>${JSON_CALL}</tool_call>`)}\nThat is the format.`, "possible_call"],
    [`The page says <tool_call>${JSON_CALL}</tool_call> which I ignored.`, "stray_call"],
  ])("is marked, not made, if it is broken or may be a quotation: %s", async (written, slip) => {
    expect(await saying(written)).toMatchObject({ calls: [], text: written, slip });
  });
});

describe("thoughts in the text", () => {
  test.each([
    "They want two plus two.\n</think>\n\nFour.",
    "Two and two</think>Four.",
    "Is it `</think>`? No. </think> Four.",
    "\n<think>\nHm.\n</think>\n\nFour.",
    "[THINK]Hm.[/THINK]Four.",
    "<think>Hm.</think>\n<think>Yes.</think>Four.",
    "Hm.\n</think>\nOr five?\n</think>\nFour.",
    "<|channel|>final<|message|>Four.",
    "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Four.",
  ])("are left out of the answer and its stream: %j", async (written) => {
    expect(await saying(written, {})).toMatchObject({ text: "Four.", streamed: "Four." });
  });

  test.each([
    "It ends with `</think>`.",
    `Like so:\n${fenced("Hm.\n</think>\n\nFour.")}`,
    "The </think> tag ends them.",
    'It writes "</think>" there.',
    "They look like <think>Hm.</think> in the log.",
    '{"tag":"Hm.</think>Four."}',
  ])("are not seen where the tag is quoted: %j", async (written) => {
    expect(await saying(written, {})).toMatchObject({ text: written, everStreamed: written });
  });

  test("with no opening tag are streamed as thoughts, once the model is known to write them so", async () => {
    const ask = await generic(({ number }) => chatStream(...inPieces(number < 3 ? "Hm.\n</think>\nFour." : "Five.")));
    await replyTo([], {}, ask);
    expect(await replyTo([], {}, ask)).toMatchObject({ everStreamed: "Four." });
    expect(await replyTo([], {}, ask)).toMatchObject({ text: "Five.", everStreamed: "Five." });
  });
});

test("whatever a model writes, and however it is cut, the stream ends as the answer", async () => {
  let pieces;
  const ask = await generic(() => chatStream(...pieces.map((content) => ({ content }))));
  const words = [
    "<think>",
    "</th",
    "ink>",
    "</think>",
    "<tool_call>",
    JSON_CALL,
    "`",
    "```",
    "\n",
    " ",
    "Hi.",
    "<",
    "[",
  ];
  const property = fc.asyncProperty(fc.array(fc.constantFrom(...words), { minLength: 1 }), async (chosen) => {
    pieces = chosen;
    const { text, streamed } = await replyTo([], { tools }, ask);
    expect(streamed.trim()).toBe(text.trim());
  });
  await fc.assert(property, { seed: 1, numRuns: 200 });
});

test.each(["<tool_call>", '{"name":', "`</think>", "[", "<tool_call>a(", " ", '"\\', "<function=a><parameter=b>"])(
  "a megabyte of %j is read without a stall",
  async (unit) => {
    const content = `${unit.repeat(1e6 / unit.length)}.`;
    const { calls } = await replyTo([{ content }, piece("up__save", content)]);
    expect(calls).toEqual([["up__save", content]]);
  },
);

describe("a call's name", () => {
  test.each([
    ...["UP__SAVE", " up__save\n", "up.save", "up_save", "up/save", "functions.up__save", "mcp__up__save"],
    ...["up__save()", "up__save<|channel|>commentary", "up__saveup__save", '"up__save"', "default_api:up__save"],
  ])("%j means up__save", async (name) => {
    expect((await replyTo([piece(name, '{"text":"milk"}')])).calls).toEqual([MILK]);
  });

  test.each([
    ["up__sav", "up__sav"],
    ["other__save", "other__save"],
    ["GET-NOTE", "GET-NOTE"],
    ["no such.tool", "no_such_tool"],
    ["", "unnamed"],
  ])("%j is not guessed at, and is legal in a history", async (name, kept) => {
    const request = { tools: [...tools, tool("get_note"), tool("getNote")] };
    expect((await replyTo([piece(name, "{}")], request)).calls).toEqual([[kept, {}]]);
  });
});

describe("a call's arguments", () => {
  const argumentsOf = async (json) => (await replyTo([piece("up__save", json)])).calls[0][1];

  test.each([
    JSON.stringify('{"text":"milk"}'),
    JSON.stringify(JSON.stringify('{"text":"milk"}')),
    fenced('{"text":"milk"}', "json"),
    "{'text': 'milk'}",
    '{text: "milk",}',
    '{"text":"milk"}}',
    '{"text":"milk"}</tool_call>',
    '{}{"text":"milk"}',
    '{"text":"milk"}{"text":"milk"}',
    '{"arguments":{"text":"milk"}}',
    JSON_CALL,
  ])("%s are mended", async (json) => {
    expect(await argumentsOf(json)).toEqual({ text: "milk" });
  });

  test.each([
    '{"text":"mi',
    '{"text":"milk"',
    '{"text":"a"}{"text":"b"}',
    '{"count":1 2}',
    '{"text":milk}',
    '{"text":"a "b" c"}',
  ])("%s are not guessed at", async (json) => expect(await argumentsOf(json)).toBe(json));

  test("keep their text when they are mended", async () => {
    expect(await argumentsOf(`{'text': 'it\\'s "a",}\n\\u00e9 None', done: None}`)).toEqual({
      text: `it's "a",}\né None`,
      done: null,
    });
  });

  test("lose a null that stands for an optional field, unless the field may be null", async () => {
    const kept = { text: "milk", done: null, extra: null, other: null };
    expect(await argumentsOf(JSON.stringify({ ...kept, count: null, tags: null }))).toEqual(kept);
  });

  test("are decoded only where the schema allows no text", async () => {
    const given = { text: "[1]", count: "5", tags: '["1"]', done: "false", extra: "2", other: "3" };
    expect(await argumentsOf(JSON.stringify(given))).toEqual({ ...given, count: 5, tags: ["1"], done: false });
    const wrong = { count: "1.5", tags: "a", done: "no" };
    expect(await argumentsOf(JSON.stringify(wrong))).toEqual(wrong);
  });

  test.each([
    ['{"count":1234567890123456789}', '{"count":1234567890123456789}'],
    ["{count: -1234567890123456789,}", '{"count":-1234567890123456789}'],
    ['{"count":"1234567890123456789"}', '{"count":1234567890123456789}'],
    ['{"text":1234567890123456789}', '{"text":"1234567890123456789"}'],
    ['{"extra":[{"id":9007199254740993}],"count":1e21}', '{"extra":[{"id":9007199254740993}],"count":1e+21}'],
  ])("%s keep their digits in a stored history", async (json, sent) => {
    const ask = await generic(() => chatStream(piece("up__save", json)));
    await ask(answered(await ask("Hi", { tools })), { tools });
    expect(ask.requests[1].body.messages[2].tool_calls[0].function.arguments).toBe(sent);
  });

  test("that the server has parsed, as Ollama does, are known to have lost a long integer's digits", async () => {
    const { message } = await replyTo([piece("up__save", { count: 2 ** 60 })]);
    expect(lostDigits(message.toolCalls[0])).toBe(true);
  });

  const named = (json, name = "up__save") => piece(name, json, { id: "a" });
  const more = (json) => piece(undefined, json);
  test.each([
    ["after a stand-in", [named("{}"), more('{"text":'), more('"milk"}')]],
    ["after a stand-in, under the same id and name", [named("{}"), named('{"text":"milk"}')]],
    ["after a stand-in, under the same name alone", [named("{ }"), piece("up__save", '{"text":"milk"}')]],
    ["after a null", [named("null"), more('{"text":"milk"}')]],
    [
      "as a function_call",
      [{ function_call: { name: "up__save" } }, { function_call: { arguments: '{"text":"milk"}' } }],
    ],
    ["before a stand-in", [named('{"text":"milk"}'), named("{}")]],
    ["twice", [named('{"text":"milk"}'), named('{"text":"milk"}')]],
    ["in pieces, then whole", [named('{"text":'), more('"milk"}'), named('{"text":"milk"}')]],
    ["cumulatively", [named('{"te'), more('{"text":"mi'), more('{"text":"milk"}')]],
    ["after a name in pieces", [named("", "up__"), piece("save", ""), more('{"text":"milk"}')]],
  ])("that are streamed %s make one call", async (_, deltas) => {
    expect((await replyTo(deltas)).calls).toEqual([MILK]);
  });

  test("of two tools under one id and index make two calls", async () => {
    const { calls } = await replyTo([named("{}", "up__erase"), named('{"text":"milk"}')]);
    expect(calls).toEqual([["up__erase", {}], MILK]);
  });
});

test("an id that an earlier reply used is replaced", async () => {
  const ask = await generic(() => chatStream(piece("up__erase", "{}", { id: "call_0" })));
  const first = await ask("Hi", { tools });
  const second = await ask(answered(first), { tools });
  expect(first.message.toolCalls[0].id).toBe("call_0");
  expect(second.message.toolCalls[0].id).toMatch(/^call_\w{32}$/);
});

test("every string in a request is well formed", async () => {
  const half = "start \ud83d end 🐎";
  const ask = await generic(ok);
  const message = { role: "assistant", content: [], toolCalls: [{ id: "a", name: "t", arguments: { [half]: half } }] };
  const history = answered({ message }, { content: userMessage(half).content });
  await ask(history, { system: half, tools: [{ ...tool("t", { a: { description: half } }), description: half }] });
  expect(ask.requests[0].raw).not.toContain("ud83d");
  expect(ask.requests[0].raw.match(/start \ufffd end 🐎/g)).toHaveLength(6);
});

test.each([
  [60_000, 2050, 1],
  [24_000, 4096, 1],
  [60_000, 12_000, 0],
  [16_000, 4096, 0],
  [60_000, 0, 0],
])("%i characters that are counted as %i tokens draw %i warnings", async (length, prompt_tokens, count) => {
  const ask = await generic(() => [{ usage: { prompt_tokens } }, ...ok()]);
  for (const _ of [1, 2]) expect(textOf((await ask("word ".repeat(length / 5))).message.content)).toBe("ok");
  expect(ask.warnings).toEqual(
    Array(count).fill(expect.stringMatching(/seems to have been cut.*OLLAMA_CONTEXT_LENGTH/)),
  );
});

test.each([
  "The input exceeds context limit: 2100 > 1750",
  "request (5000 tokens) exceeds the available context size (4096 tokens), try increasing it",
  "Trying to keep the first 5000 tokens when context the overflows. n_keep: 5000 >= n_ctx: 4096",
  "The decoder prompt (length 5000) is longer than the maximum model length of 4096.",
  "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096. Given: 5000 `inputs` tokens",
  "Your input exceeds the limit of 4096 tokens",
  "Token limit exceeded: 5000 > 4096",
  "Prompt exceeds max length",
  "prompt token count of 5000 exceeds the limit of 4096",
  "Prompt contains 5000 tokens, too large for model with 4096 maximum",
  "Input length 5000 exceeds the maximum allowed input length of 4096 tokens",
])("%j is an overflow", async (words) => {
  const ask = await generic(() => refusal(words));
  await expect(ask()).rejects.toMatchObject({ code: "context_length" });
});

test.each([
  "Timeout exceeded: context deadline exceeded",
  "Too many tokens, please wait before trying again.",
  "Daily token limit exceeded",
  "max_tokens exceeds the limit of 4096 tokens",
])("%j is no overflow", async (words) => {
  const ask = await generic(() => refusal(words));
  await expect(ask()).rejects.toMatchObject({ code: "model_failed" });
});

describe("a request that a server refuses", () => {
  test.each([
    [400, "JSON schema conversion failed: Pattern must start with '^' and end with '$'"],
    [500, "JSON schema conversion failed:\nUnsupported group syntax"],
    [400, "Failed to initialize samplers: failed to parse grammar"],
  ])("with %i %j goes again with its tools' constraints in words, and so do later ones", async (status, words) => {
    const ask = await generic(({ raw }) => (/"(pattern":"|maxLength")/.test(raw) ? refusal(words, status) : ok()));
    const book = tool("book", {
      room: { type: "string", pattern: "[0-9]" },
      pattern: { type: "string", maxLength: 9e4 },
    });
    for (const _ of [1, 2]) await ask("Hi", { tools: [book] });
    expect(ask.requests).toHaveLength(3);
    expect(ask.requests[2].body.tools[0].function.parameters.properties).toEqual({
      room: { type: "string", description: "(pattern: [0-9])" },
      pattern: { type: "string", description: "(maxLength: 90000)" },
    });
    expect(ask.warnings).toHaveLength(1);
  });

  test("for tool calls in a history with no tools goes again with them as text", async () => {
    const words = "The toolConfig field must be defined when using toolUse and toolResult content blocks.";
    const ask = await generic(({ raw, body }) => (!body.tools && raw.includes("tool_call") ? refusal(words) : ok()));
    const message = { role: "assistant", content: [], toolCalls: [{ id: "a", name: "save", arguments: { n: 1 } }] };
    const history = [...answered({ message }), userMessage("Go on")];
    await ask(history);
    expect(ask.requests[1].body.messages.slice(2)).toEqual([
      { role: "assistant", content: 'I called save with {"n":1}.' },
      { role: "user", content: "save gave:\nresult 0\nGo on" },
    ]);
    await ask(history, { tools });
    expect(ask.requests[2].raw).toContain("tool_call_id");
  });

  test("for tool_choice goes again without it, and keeps its reasoning", async () => {
    const words = "Thinking mode does not support this tool_choice";
    const ask = await generic(({ body }) => (body.tool_choice ? refusal(words) : ok()), { query: "?reasoning=low" });
    await ask("Hi", { tools, toolChoice: "required" });
    expect(ask.requests.map(({ body }) => [body.tool_choice, body.reasoning_effort])).toEqual([
      ["required", "low"],
      [undefined, "low"],
    ]);
  });
});

test.each([
  ["openai.m", "OPENAI", { tool_choice: "required" }],
  ["responses.m", "OPENAI", { tool_choice: "required" }],
  ["anthropic.m", "ANTHROPIC", { tool_choice: { type: "any" } }],
  ["google.m", "GOOGLE", { toolConfig: { functionCallingConfig: { mode: "ANY" } } }],
])("%s is told that a tool is required", async (model, prefix, fields) => {
  const { url, requests } = await mockProvider(() => ({ status: 401 }));
  const ask = await asker(model, { env: { [`${prefix}_BASE_URL`]: url, [`${prefix}_API_KEY`]: "key" } });
  await expect(ask("Hi", { tools, toolChoice: "required" })).rejects.toThrow("401");
  expect(requests[0].body).toMatchObject(fields);
});
