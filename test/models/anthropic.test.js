import assert from "node:assert";
import { expect, test } from "vitest";
import { textOf, userMessage } from "../../src/messages/messages.ts";
import { ADD, answered, asker, mockProvider, PNG } from "./support.js";

const usage = { input_tokens: 3, cache_read_input_tokens: 100, cache_creation_input_tokens: 10, output_tokens: 1 };

function stream(stop_reason, ...blocks) {
  return [
    { type: "message_start", message: { content: [], usage } },
    { type: "ping" },
    ...blocks.flatMap(([content_block, ...deltas], index) => [
      { type: "content_block_start", index, content_block },
      ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
      { type: "content_block_stop", index },
    ]),
    { type: "message_delta", delta: { stop_reason }, usage: { output_tokens: 9, input_tokens: null } },
    { type: "message_stop" },
  ];
}

const text = [
  { type: "text", text: "" },
  { type: "text_delta", text: "ok" },
];
const ok = () => stream("end_turn", text);

function refuseWhatAnthropicDoes({ url, headers, body, raw }) {
  assert.equal(url, "/v1/messages");
  assert(headers["x-api-key"] === "sk-ant" && headers["anthropic-version"] && !headers.authorization, "headers");
  assert(body.max_tokens > (body.thinking?.budget_tokens ?? 0), "max_tokens must be greater than budget_tokens");
  assert(raw.split("cache_control").length <= 5, "A maximum of 4 blocks with cache_control may be provided");
  assert(!/"type":"text","text":"\s*"/.test(raw), "text content blocks must be non-empty");
  for (const [index, { content }] of body.messages.entries()) {
    assert(content.length > 0, "all messages must have non-empty content");
    const ids = content.filter((block) => block.type === "tool_use").map((block) => block.id);
    for (const id of ids) assert.match(id, /^[a-zA-Z0-9_-]+$/);
    const results = body.messages[index + 1]?.content.slice(0, ids.length).map((block) => block.tool_use_id);
    assert.deepEqual(results ?? [], ids, "tool_use ids were found without tool_result blocks immediately after");
  }
}

async function claude(answer, model = "sonnet", block = {}) {
  const { url, requests } = await mockProvider((request) => {
    refuseWhatAnthropicDoes(request);
    return answer(request);
  });
  const providers = { anthropic: { base_url: `${url}/v1`, ...block } };
  return Object.assign(await asker(model, { providers, env: { ANTHROPIC_API_KEY: "sk-ant" }, retries: 0 }), {
    requests,
  });
}

test("signed thinking goes back unchanged before its call, and an image stays in its result", async () => {
  const thinking = [{ type: "thinking", thinking: "" }, { thinking: "Hm" }, { signature: "SIG" }];
  const use = [
    { type: "tool_use", id: "toolu_1", name: "add", input: {} },
    { partial_json: '{"n"' },
    { partial_json: ":1}" },
  ];
  const ask = await claude(() => stream("tool_use", thinking, [{ type: "redacted_thinking", data: "X" }], text, use));
  const deltas = [];
  const first = await ask("Hi", { tools: [ADD], onDelta: (delta) => deltas.push(`${delta.type}:${delta.text}`) });
  expect(deltas).toEqual(["thought:Hm", "text:ok"]);
  expect(first.message.toolCalls).toEqual([{ id: "toolu_1", name: "add", arguments: { n: 1 } }]);
  expect(first.usage).toEqual({ inputTokens: 113, outputTokens: 9, cachedTokens: 100, cacheWriteTokens: 10 });

  await ask(answered(first, { content: [PNG], isError: true }), { tools: [ADD] });
  const { tools, messages } = ask.requests[1].body;
  expect(tools).toEqual([{ name: "add", description: "Adds.", input_schema: ADD.inputSchema }]);
  expect(messages[1].content).toEqual([
    { type: "thinking", thinking: "Hm", signature: "SIG" },
    { type: "redacted_thinking", data: "X" },
    { type: "text", text: "ok" },
    { type: "tool_use", id: "toolu_1", name: "add", input: { n: 1 } },
  ]);
  expect(messages[2].content).toMatchObject([
    { is_error: true, content: [{ type: "image", source: { media_type: "image/png" } }] },
  ]);
});

test("a history from another provider, with odd ids and empty messages, is accepted", async () => {
  const toolCalls = ["functions.add:0", "functions.add:1"].map((id) => ({ id, name: "add", arguments: {} }));
  const history = answered(
    { message: { role: "assistant", content: [{ type: "text", text: "\n" }], toolCalls } },
    { content: [] },
  );
  const ask = await claude(ok);
  const reply = await ask([...history, { role: "assistant", content: [] }, userMessage("")], { system: "" });
  expect(textOf(reply.message.content)).toBe("ok");
});

test.each([
  [{}, [true, false, false, true, false, true]],
  [{ cache_mode: "prompt", cache_ttl: "1h" }, [true, false, false, false, false, false]],
  [{ cache_mode: "off" }, [false, false, false, false, false, false]],
])("with %j the prompt is cached up to the marked places", async (block, marked) => {
  const ask = await claude(ok, "sonnet", block);
  await ask(
    ["a", "b", "c", "d", "e"].map((letter, index) => ({
      ...userMessage(letter),
      role: index % 2 ? "assistant" : "user",
    })),
  );
  const { system, messages } = ask.requests[0].body;
  const marks = [system, ...messages.map((message) => message.content)].map((blocks) => blocks.at(-1).cache_control);
  expect(marks).toEqual(marked.map((is) => (is ? { type: "ephemeral", ttl: block.cache_ttl } : undefined)));
});

test.each([
  ["opus?reasoning=high", { thinking: { type: "adaptive", display: "summarized" }, output_config: { effort: "high" } }],
  ["haiku?reasoning=high", { thinking: { type: "enabled", budget_tokens: 24_576 } }],
  ["claude-sonnet-4-5-20250929?reasoning=40000", { thinking: { type: "enabled", budget_tokens: 40_000 } }],
  ["haiku?reasoning=on&max_tokens=2000", { thinking: { type: "enabled", budget_tokens: 1999 } }],
  ["sonnet?reasoning=off", { thinking: { type: "disabled" } }],
])("%s thinks in the way that model takes", async (model, fields) => {
  const ask = await claude(ok, model);
  await ask();
  expect(ask.requests[0].body).toMatchObject(fields);
});

test("an output schema is enforced as far as Anthropic can, and not at all if that would narrow it", async () => {
  const ask = await claude(ok);
  await ask("Hi", { outputSchema: { type: "object", properties: { minimum: { type: "number", minimum: 1 } } } });
  await ask("Hi", { outputSchema: { type: "object", properties: { counts: { type: "object" } } } });
  const schema = { type: "object", properties: { minimum: { type: "number" } }, additionalProperties: false };
  expect(ask.requests.map(({ body }) => body.output_config)).toEqual([
    { format: { type: "json_schema", schema } },
    undefined,
  ]);
});

test("a tool with a field name that Anthropic refuses is left out", async () => {
  const ask = await claude(ok);
  await ask("Hi", {
    tools: [ADD, { ...ADD, name: "odata", inputSchema: { type: "object", properties: { $filter: {} } } }],
  });
  expect(ask.requests[0].body.tools.map((tool) => tool.name)).toEqual(["add"]);
  expect(ask.warnings).toEqual([expect.stringMatching(/odata.*\$filter/)]);
});

test("a reply in one body is understood", async () => {
  const ask = await claude(() => ({
    body: { content: [{ type: "text", text: "ok" }], stop_reason: "end_turn", usage },
  }));
  expect(textOf((await ask()).message.content)).toBe("ok");
});

test.each([
  [stream("max_tokens", text), "cut off"],
  [stream("refusal", text), "refused"],
  [stream("model_context_window_exceeded", text), "context window"],
  [stream("schema_enforcement_failed", text), "broke the output schema"],
  [ok().slice(0, -2), "broke off"],
  [[...ok().slice(0, 4), { type: "error", error: { type: "overloaded_error", message: "Overloaded" } }], "Overloaded"],
])("an unfinished message is a failure (%#)", async (events, cause) => {
  await expect((await claude(() => events))()).rejects.toThrow(cause);
});

test("a conversation goes on after its instruction has changed, though its thinking was bound to that", async () => {
  const ask = await claude(({ body, raw }) => {
    const [{ text: signature }] = body.system;
    assert(
      !raw.includes('"signature"') || raw.includes(`"signature":"${signature}"`),
      "Invalid `signature` in `thinking` block. The block is bound to a different conversation.",
    );
    return stream("end_turn", [{ type: "thinking", thinking: "" }, { signature }], text);
  }, "sonnet?reasoning=high");
  const history = [userMessage("Hi"), (await ask("Hi", { system: "Monday" })).message, userMessage("More")];
  await ask(history, { system: "Tuesday" });
  await ask(history, { system: "Monday" });
  expect(ask.requests.map(({ raw }) => raw.includes('"signature"'))).toEqual([false, true, false, true]);
  expect(ask.requests[2].body.output_config).toEqual({ effort: "high" });
});

test("a model that cannot stop thinking thinks little", async () => {
  const ask = await claude(({ body }) => {
    assert(body.thinking.type === "adaptive", '"thinking.type.disabled" is not supported for this model.');
    return ok();
  }, "fable?reasoning=off");
  await ask();
  expect(ask.requests[1].body.output_config).toEqual({ effort: "low" });
});

test("it is the temperature that gives way to thinking", async () => {
  const ask = await claude(({ body }) => {
    assert(!(body.temperature && body.thinking), "`temperature` may only be set to 1 when thinking is enabled.");
    return ok();
  }, "haiku?reasoning=low&temperature=0.2");
  await ask();
  expect(ask.requests[1].body.thinking).toEqual({ type: "enabled", budget_tokens: 4096 });
});

const search = [{ type: "server_tool_use", id: "srv_1", name: "web_search", input: {} }, { partial_json: '{"q":1}' }];

test("a turn that Anthropic pauses is continued, and is one reply", async () => {
  const ask = await claude(({ number }) => (number === 1 ? stream("pause_turn", text, search) : ok()));
  const { message, usage } = await ask();
  expect(ask.requests[1].body.messages.slice(1)).toEqual([
    {
      role: "assistant",
      content: [
        { type: "text", text: "ok" },
        { ...search[0], input: { q: 1 } },
      ],
    },
  ]);
  expect([textOf(message.content), usage]).toEqual([
    "okok",
    { inputTokens: 226, outputTokens: 18, cachedTokens: 200, cacheWriteTokens: 20 },
  ]);
});

test("a turn that never stops pausing is a failure", async () => {
  const ask = await claude(() => stream("pause_turn", search));
  await expect(ask()).rejects.toThrow("too many steps");
  expect(ask.requests).toHaveLength(6);
});

test("a schema with many optional fields is left to the instruction", async () => {
  const ask = await claude(ok);
  const properties = Object.fromEntries([..."abcdefghijk"].map((name) => [name, { type: "string" }]));
  await ask("Hi", { outputSchema: { type: "object", properties } });
  await ask("Hi", { outputSchema: { type: "object", properties, required: ["a"] } });
  expect(ask.requests.map(({ body }) => "output_config" in body)).toEqual([false, true]);
});
