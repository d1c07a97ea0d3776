import assert from "node:assert";
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { textOf, userMessage } from "../../src/messages/messages.ts";
import { scriptedModel } from "../../src/testing/index.ts";
import { ADD, answered, asker, chatStream, chunk, EVENT_STREAM, event, generic, mockProvider, PNG } from "./support.js";

const call = (fields, n = 1) => ({ ...fields, function: { name: "add", arguments: `{"n":${n}}` } });
const ok = () => chatStream({ content: "ok" });

test("a reply has the text, the calls, the usage and the model, and listeners get its pieces", async () => {
  const usage = { inputTokens: 9, outputTokens: 4 };
  const model = await scriptedModel([
    { reasoning: "Hm.", text: "I add.", toolCalls: [{ id: "a", name: "add", arguments: { n: 1 } }], usage },
  ]);
  onTestFinished(() => model.close());
  const ask = await asker(model.model, { env: model.env });
  const deltas = [];
  const reply = await ask("Hi", { tools: [ADD], onDelta: (delta) => deltas.push(`${delta.type}:${delta.text}`) });

  expect(reply).toMatchObject({ model: "generic.scripted", usage });
  expect(reply.message.content).toEqual([{ type: "text", text: "I add." }]);
  expect(reply.message.toolCalls).toEqual([{ id: "a", name: "add", arguments: { n: 1 } }]);
  expect(deltas).toEqual(["thought:Hm.", "text:I ", "text:add."]);
  expect(model.requests[0]).toEqual({
    model: "scripted",
    messages: [
      { role: "system", content: "You help." },
      { role: "user", content: "Hi" },
    ],
    tools: [{ type: "function", function: { name: "add", description: "Adds.", parameters: ADD.inputSchema } }],
    stream: true,
    stream_options: { include_usage: true },
  });
});

test("a server that answers a request for a stream with one body is understood", async () => {
  const message = { content: "Whole.", tool_calls: [call({ id: "a" }), call({ id: "b" }, 2)] };
  const usage = { prompt_tokens: 5, completion_tokens: 2, prompt_tokens_details: { cached_tokens: 3 } };
  const ask = await generic(() => ({ body: { choices: [{ message, finish_reason: "tool_calls" }], usage } }));
  const reply = await ask();
  expect(textOf(reply.message.content)).toBe("Whole.");
  expect(reply.message.toolCalls.map((each) => each.arguments)).toEqual([{ n: 1 }, { n: 2 }]);
  expect(reply.usage).toEqual({ inputTokens: 5, outputTokens: 2, cachedTokens: 3 });
});

test("a server that reports no usage still counts against budgets", async () => {
  const ask = await generic(ok);
  expect((await ask("x".repeat(400))).usage).toEqual({ inputTokens: 103, outputTokens: 1 });
});

test("a stream means the same wherever the network cuts it, and with any line ending", async () => {
  let pieces;
  const ask = await generic(({ response }) => {
    response.writeHead(200, EVENT_STREAM);
    for (const piece of pieces) response.write(piece);
    response.end();
  });
  const events = `: keep-alive\n\n${chatStream({ content: "žluť 🐎" }, { content: " ok" }).map(event).join("")}`;
  const cuts = fc.uniqueArray(fc.nat(events.length), { maxLength: 60 });
  const property = fc.asyncProperty(cuts, fc.constantFrom("\n", "\r\n"), async (places, ending) => {
    const bytes = Buffer.from(events.replaceAll("\n", ending).trimEnd());
    pieces = [0, ...places.sort((a, b) => a - b)].map((start, index) => bytes.subarray(start, places[index]));
    expect(textOf((await ask()).message.content)).toBe("žluť 🐎 ok");
  });
  await fc.assert(property, { seed: 1, numRuns: 40 });
});

test("reasoning goes back to the model that sent it, in later turns too, and to no other", async () => {
  const thinker = await generic(({ body, number }) => {
    if (number === 1) {
      return chatStream(
        { reasoning_content: "step " },
        { reasoning_content: "one" },
        { tool_calls: [call({ id: "a" })] },
      );
    }
    assert.equal(body.messages[2].reasoning_content, "step one");
    return ok();
  });
  const history = answered(await thinker());
  const second = await thinker(history);
  const later = [...history, second.message, userMessage("More")];
  expect((await thinker(later)).message.content).toEqual([{ type: "text", text: "ok" }]);

  const plain = await generic(ok, { query: "-plain" });
  await plain(later);
  expect(plain.requests[0].raw).not.toContain("reasoning");
});

test("OpenRouter's reasoning details go back whole", async () => {
  const detail = (fields) => ({ reasoning_details: [{ type: "reasoning.text", index: 0, ...fields }] });
  const ask = await generic(() =>
    chatStream(detail({ text: "a" }), detail({ text: "b" }), detail({ signature: "S" }), {
      tool_calls: [call({ id: "a" })],
    }),
  );
  await ask(answered(await ask()));
  expect(ask.requests[1].body.messages[2]).toMatchObject(detail({ text: "ab", signature: "S" }));
});

test("thoughts that a server leaves at the start of the text are not part of the answer", async () => {
  const ask = await generic(() =>
    chatStream(...["<think>", "Hm", "</think>", "Use <think> tags."].map((content) => ({ content }))),
  );
  const deltas = [];
  const reply = await ask("Hi", { onDelta: (delta) => deltas.push(delta) });
  expect(textOf(reply.message.content)).toBe("Use <think> tags.");
  expect(deltas.map((delta) => delta.type)).toEqual(["thought", "text"]);
});

test.each([
  ["no indexes", { id: "a" }, { id: "b" }],
  ["index 0 on both", { id: "a", index: 0 }, { id: "b", index: 0 }],
  ["indexes but no ids", { index: 0 }, { index: 1 }],
  ["neither indexes nor ids", {}, {}],
  ["one id for both", { id: "a", index: 0 }, { id: "a", index: 1 }],
])("two calls with %s stay apart, and a signature goes back on its own call", async (_, first, second) => {
  const extra_content = { google: { thought_signature: "S1" } };
  const ask = await generic(() =>
    chatStream({ tool_calls: [call({ ...first, extra_content })] }, { tool_calls: [call(second, 2)] }),
  );
  await ask(answered(await ask()));

  const [, , assistant, ...results] = ask.requests[1].body.messages;
  expect(assistant.tool_calls.map((each) => each.function.arguments)).toEqual(['{"n":1}', '{"n":2}']);
  expect(assistant.tool_calls.map((each) => each.extra_content)).toEqual([extra_content, undefined]);
  expect(results.map((result) => result.tool_call_id)).toEqual(assistant.tool_calls.map((each) => each.id));
  expect(new Set(results.map((result) => result.tool_call_id)).size).toBe(2);
});

test("interleaved pieces of calls are joined, even if each repeats the name", async () => {
  const piece = (index, json) => ({ tool_calls: [{ index, function: { name: "add", arguments: json } }] });
  const ask = await generic(() =>
    chatStream(piece(0, '{"n":'), piece(1, '{"n":'), piece(0, '{"m":1}'), piece(1, "2}"), piece(0, "}")),
  );
  expect((await ask()).message.toolCalls.map((each) => each.arguments)).toEqual([{ n: { m: 1 } }, { n: 2 }]);
});

test("arguments that are no JSON object are marked, and go back as valid JSON", async () => {
  const written = ["{oops", "[1]", ""].map((json, index) => ({ index, function: { name: "add", arguments: json } }));
  const ask = await generic(() => chatStream({ tool_calls: written }));
  const reply = await ask();
  expect(reply.message.toolCalls.map((each) => each.malformed)).toEqual(["{oops", "[1]", undefined]);
  await ask(answered(reply));
  expect(ask.requests[1].body.messages[2].tool_calls[0].function.arguments).toBe("{}");
});

const twoCalls = {
  message: { role: "assistant", content: [], toolCalls: ["a", "b"].map((id) => ({ id, name: "add", arguments: {} })) },
};
const withImage = answered(twoCalls, { content: [{ type: "text", text: "A chart." }, PNG] }, { isError: true });

test("an image in a tool result follows all the results, in a user message", async () => {
  const ask = await generic(ok);
  await ask(withImage);
  const [first, second, user] = ask.requests[0].body.messages.slice(3);
  expect(first).toEqual({
    role: "tool",
    tool_call_id: "a",
    content: "A chart.\n[image/png content follows the tool results]",
  });
  expect(second).toEqual({ role: "tool", tool_call_id: "b", content: "Error: result 1" });
  expect(user.content).toEqual([
    { type: "text", text: "From the result of add (a):" },
    { type: "image_url", image_url: { url: `data:image/png;base64,${PNG.data}` } },
  ]);
});

test.each([
  ["is known not to see", "?vision=off", 1],
  ["refuses the image", "", 2],
])("a model that %s gets a short note in its place", async (_, query, requests) => {
  const ask = await generic(
    ({ raw }) =>
      raw.includes("image_url") ? { status: 500, body: { error: { message: "image input is not supported" } } } : ok(),
    { query },
  );
  await ask(withImage);
  expect(ask.requests).toHaveLength(requests);
  expect(ask.requests.at(-1).raw.length).toBeLessThan(1000);
  expect(ask.requests.at(-1).body.messages[3].content).toContain("image/png, 300000 bytes");
});

test("links and resources in a tool result reach the model as text, and binary data never does", async () => {
  const ask = await generic(ok);
  const content = [
    { type: "resource_link", uri: "file:///a", name: "a" },
    { type: "resource", resource: { uri: "mem://b", text: "bee" } },
    { type: "resource", resource: { uri: "mem://c", mimeType: "application/json", blob: btoa('{"c":1}') } },
    { type: "resource", resource: { uri: "mem://d", mimeType: "application/zip", blob: PNG.data } },
  ];
  await ask(answered(twoCalls, { content }));
  expect(ask.requests[0].body.messages[3].content).toMatch(
    /file:\/\/\/a.*bee.*\{"c":1\}.*mem:\/\/d, application\/zip, 300000 bytes\]$/s,
  );
});

const outputSchema = { type: "object", properties: { n: { type: "number" } } };

test.each([
  ["", [], true],
  ["", [ADD], false],
  ["?structured_tools=always", [ADD], true],
  ["?structured=tool_use", [], false],
])(
  "an output schema is always asked for, and enforced only where tools survive it (%s, %j)",
  async (query, tools, enforced) => {
    const ask = await generic(ok, { query });
    await ask("Hi", { outputSchema, tools });
    const { messages, response_format } = ask.requests[0].body;
    expect(messages[0].content).toContain(JSON.stringify(outputSchema));
    expect(response_format?.json_schema.schema).toEqual(enforced ? outputSchema : undefined);
  },
);

test("what a server refuses but an answer can do without is left out, with a warning", async () => {
  const ask = await generic(
    ({ body }) => {
      assert(!("temperature" in body), "Unsupported parameter: 'temperature' is not supported with this model.");
      assert(!body.response_format, "This response_format type is unavailable now");
      return ok();
    },
    { query: "?temperature=0.2" },
  );
  await ask("Hi", { outputSchema });
  await ask();
  expect(ask.requests).toHaveLength(4);
  expect(ask.warnings).toEqual([expect.stringContaining("temperature"), expect.stringContaining("output schema")]);
});

test("the model string's options beat the card's, which beat the provider's block", async () => {
  const requestParams = { temperature: 0.9, topK: 5, maxTokens: 50, stopSequences: ["END"], serviceTier: "flex" };
  const providers = { generic: { reasoning: "low", service_tier: "fast", default_headers: { "X-Team": "a" } } };
  const ask = await generic(ok, { query: "?temp=0&minP=0.1", card: { requestParams }, providers });
  await ask("Hi", { maxTokens: 7 });
  const sent = {
    temperature: 0,
    top_k: 5,
    min_p: 0.1,
    max_tokens: 7,
    stop: ["END"],
    service_tier: "flex",
    reasoning_effort: "low",
  };
  expect(ask.requests[0]).toMatchObject({ body: sent, headers: { "x-team": "a" } });
});

test("OpenAI gets its own spelling of the limit, short call ids and the organization, on one connection to it alone", async () => {
  const { url, requests } = await mockProvider(({ body }) => {
    assert(!("max_tokens" in body), "Use 'max_completion_tokens' instead.");
    assert(
      body.messages.every((message) => !(message.tool_call_id?.length > 40)),
      "string too long",
    );
    return ok();
  });
  const sockets = [];
  const onSocket = ({ socket }) => sockets.push(socket);
  subscribe("net.client.socket", onSocket);
  onTestFinished(() => unsubscribe("net.client.socket", onSocket));
  const env = { OPENAI_BASE_URL: `${url}/v1/`, OPENAI_API_KEY: " sk-test\r\n", OPENAI_ORG_ID: "org-1" };
  const ask = await asker("openai:gpt-4.1?max_tokens=9", { env });
  await ask();
  await new Promise(setImmediate);
  await ask(
    answered({
      message: { role: "assistant", content: [], toolCalls: [{ id: "x".repeat(60), name: "add", arguments: {} }] },
    }),
  );

  expect(requests[1]).toMatchObject({
    url: "/v1/chat/completions",
    headers: { authorization: "Bearer sk-test", "openai-organization": "org-1" },
    body: { model: "gpt-4.1", max_completion_tokens: 9 },
  });
  expect(requests[1].body.messages[2].tool_calls[0].id).toBe(requests[1].body.messages[3].tool_call_id);
  expect(sockets.map((socket) => `http://${socket.remoteAddress}:${socket.remotePort}`)).toEqual([url]);
});

test.each([
  ["2024-10-21", "/openai/deployments/prod/chat/completions?api-version=2024-10-21"],
  [undefined, "/openai/v1/chat/completions"],
])("Azure with API version %s is asked at %s", async (api_version, path) => {
  const { url, requests } = await mockProvider(() => [
    { choices: [], prompt_filter_results: [] },
    chunk({ content: "ok" }, "stop"),
  ]);
  const ask = await asker("azure", {
    providers: { azure: { base_url: `${url}/`, api_key: "az-key", azure_deployment: "prod", api_version } },
  });
  await ask();
  expect(requests[0]).toMatchObject({ url: path, headers: { "api-key": "az-key" }, body: { model: "prod" } });
  expect(requests[0].headers.authorization).toBeUndefined();
});

test.each([
  ["groq.qwen/qwen3-32b?reasoning=off", "GROQ", { model: "qwen/qwen3-32b", reasoning_effort: "none" }],
  ["zai?reasoning=off", "ZAI", { model: "glm-5.2", thinking: { type: "disabled" } }],
  ["aliyun.qwen-plus?reasoning=on", "ALIYUN", { enable_thinking: true }],
  ["openrouter.a/b:free?reasoning=on", "OPENROUTER", { model: "a/b:free", reasoning: { enabled: true } }],
  ["tensorzero.draft", "TENSORZERO", { model: "tensorzero::function_name::draft" }],
])("%s is asked in its own dialect, with its own key", async (model, prefix, body) => {
  const { url, requests } = await mockProvider(ok);
  await (
    await asker(model, { env: { [`${prefix}_BASE_URL`]: url, [`${prefix}_API_KEY`]: "own", OPENAI_API_KEY: "other" } })
  )();
  expect(requests[0]).toMatchObject({ body, headers: { authorization: "Bearer own" } });
});

test("thoughts that are never closed are no answer", async () => {
  const ask = await generic(() => chatStream({ content: "<think>Perhaps 41" }));
  expect((await ask()).message.content).toEqual([]);
});
