import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessage, AIMessageChunk } from "@langchain/core/messages";
import { ChatGenerationChunk } from "@langchain/core/outputs";
import { ChatOpenAI, ChatOpenAIResponses } from "@langchain/openai";
import { defineAgent, defineTool } from "agent-serve";
import { describe, expect, test } from "vitest";
import { textOf } from "../../src/messages/messages.ts";
import { openLibrary } from "../support/library.js";
import { ADD, answered, asker, chatStream, chunk, EVENT_STREAM, event, mockProvider, PNG } from "./support.js";

const role = { role: "assistant" };
const call = (json, more) => ({
  ...role,
  tool_calls: [{ index: 0, id: "a", function: { name: "add", arguments: json }, ...more }],
});
const said = async (reply) => textOf((await reply).message.content);
const own = (model, { card, ...settings } = {}) =>
  asker("langchain.own", { retries: 0, ...settings, card: { chatModel: () => model, ...card } });

async function chatOpenAI(handle, Model = ChatOpenAI, fields = {}) {
  const { url, requests } = await mockProvider(handle);
  const model = new Model({ model: "gpt-4.1", apiKey: "sk-own-key", configuration: { baseURL: url }, ...fields });
  return { model, requests, url };
}

/** Streams the fields that `script` gives for the messages and options of each call. */
class Scripted extends BaseChatModel {
  constructor(script) {
    super({});
    this.script = script;
  }
  _llmType() {
    return "scripted";
  }
  bindTools(tools, more) {
    return this.withConfig({ tools, ...more });
  }
  async *_streamResponseChunks(messages, options) {
    for await (const fields of this.script(messages, options)) {
      yield new ChatGenerationChunk({ text: "", message: new AIMessageChunk({ content: "", ...fields }) });
    }
  }
}

describe("a chat model of the user's own", () => {
  test("runs an agent of the built library, with tools, streaming, usage and a fallback", async () => {
    const usage = { choices: [], usage: { prompt_tokens: 7, completion_tokens: 2 } };
    const { model } = await chatOpenAI(({ body: { messages } }) => {
      const { role: last, content } = messages.at(-1);
      if (content === "Fail") return { status: 401, body: { error: { message: "No" } } };
      const delta = last === "tool" ? { ...role, content: `It is ${content}.` } : call("{}");
      return [chunk(delta, "stop"), usage, "[DONE]"];
    });
    const tools = [defineTool({ name: "add", description: "Adds.", run: () => "3" })];
    const agent = defineAgent({ name: "sums", model, tools, card: { fallback_models: ["generic.scripted"] } });
    const { harness } = await openLibrary([agent], () => "From the spare.");

    const run = harness.run(agent, "Add");
    const texts = [];
    for await (const event of run) if (event.type === "text") texts.push(event.text);
    expect(await run.result).toMatchObject({ text: "It is 3.", usage: { inputTokens: 14, outputTokens: 4 } });
    expect(texts.join("")).toBe("It is 3.");
    expect((await harness.run(agent, "Fail").result).text).toBe("From the spare.");
  });

  test("is refused where it is defined, if it is no chat model", () => {
    expect(() => defineAgent({ name: "a", model: ChatOpenAI })).toThrow("new ChatOpenAI");
  });

  test("is retried by our rules alone, priced by its provider, and its key is in no error", async () => {
    const usage = { choices: [], usage: { prompt_tokens: 1000, completion_tokens: 100 } };
    const replies = [
      { status: 503, headers: { "retry-after": "0" } },
      [chunk({ ...role, content: "ok" }, "stop"), usage, "[DONE]"],
      { status: 401, body: { error: { message: "Bad sk-own-key" } } },
    ];
    const { model } = await chatOpenAI(({ number }) => replies[number - 1]);
    const ask = await own(model, { retries: 1 });
    const spent = [];
    expect(await said(ask("Hi", { onUsage: (each) => spent.push(each) }))).toBe("ok");
    expect(ask.warnings).toEqual([expect.stringContaining("Retry 1 of 1 in 0.0 s")]);
    expect(spent).toEqual([{ inputTokens: 1000, outputTokens: 100, costUsd: expect.closeTo(0.0028, 10) }]);
    await expect(ask()).rejects.toThrow(/answered 401: Bad \[redacted\]\.$/);
  });

  test.each([
    ["Raise the chat model's own limit", [chunk(call('{"n":1'), "length"), "[DONE]"]],
    ["broke off", [chunk({ ...role, content: "Half" })]],
    ["content filter", [chunk({ ...role, content: "a" }, "content_filter"), "[DONE]"]],
    ["context window", { status: 400, body: { error: { message: "The maximum context length is 8" } } }],
  ])("never passes on a reply that is no answer: %s", async (cause, answer) => {
    await expect((await own((await chatOpenAI(() => answer)).model))()).rejects.toThrow(cause);
  });

  test("a stream with no ending is whole, unless its maker always names one", async () => {
    const half = (model_provider) =>
      own(new Scripted(() => [{ content: "Half", response_metadata: { model_provider } }]));
    expect(await said((await half("other"))())).toBe("Half");
    await expect((await half("google-genai"))()).rejects.toThrow("broke off");
  });

  test("a call whose arguments stop short is marked, not completed by a guess", async () => {
    const ask = await own((await chatOpenAI(() => chatStream(call('{"n":1')))).model);
    const [{ arguments: given, malformed }] = (await ask("Hi", { tools: [ADD] })).message.toolCalls;
    expect([given, malformed]).toEqual([{}, '{"n":1']);
  });

  test("a cancel closes its connection, and a model that heeds no signal is given up on", async () => {
    let closed;
    const { model } = await chatOpenAI(({ response }) => {
      closed = new Promise((resolve) => response.on("close", resolve));
      response.writeHead(200, EVENT_STREAM).write(event(chunk({ ...role, content: "a" })));
    });
    const cancel = new AbortController();
    const options = { signal: cancel.signal, onDelta: () => cancel.abort(new Error("Stop")) };
    await expect((await own(model))("Hi", options)).rejects.toThrow("Stop");
    await closed;

    const deaf = new Scripted(() => [new Promise(() => {})]);
    const ask = await own(deaf, { card: { requestParams: { streamingTimeout: 0.05 } } });
    await expect(ask()).rejects.toThrow("sent nothing for 0.05 s");
  });

  test("gets its signed reasoning back after the history was stored, and images after the results", async () => {
    const seen = [];
    const model = new Scripted(function* (messages, options) {
      seen.push({ messages, options });
      yield { content: [{ index: 0, type: "thinking", thinking: "Hm" }] };
      yield { content: [{ index: 0, type: "thinking", signature: "S" }] };
      yield { tool_call_chunks: [{ index: 1, args: '{"query":"of a tool that the provider runs"}' }] };
      yield { tool_call_chunks: [{ index: 2, id: "a", name: "add", args: '{"n":1}' }] };
    });
    const ask = await own(model);
    const deltas = [];
    const first = await ask("Hi", { tools: [ADD], toolChoice: "required", onDelta: (delta) => deltas.push(delta) });
    expect([deltas, seen[0].options.tool_choice]).toEqual([[{ type: "thought", text: "Hm" }], "any"]);
    await ask(answered(first, { content: [PNG] }), { tools: [ADD] });
    expect(seen[1].messages).toMatchObject([
      { type: "system" },
      { type: "human" },
      { content: [{ thinking: "Hm", signature: "S" }], tool_calls: [{ id: "a", name: "add", args: { n: 1 } }] },
      { tool_call_id: "a" },
      { content: [{ type: "text" }, { type: "image_url" }] },
    ]);
  });

  test("need not stream, is told that it lacks tools, and is told of settings that cannot reach it", async () => {
    class Plain extends BaseChatModel {
      _llmType() {
        return "plain";
      }
      async _generate() {
        const usage_metadata = { input_tokens: 4, output_tokens: 9, total_tokens: 13 };
        return { generations: [{ text: "ok", message: new AIMessage({ content: "ok", usage_metadata }) }] };
      }
    }
    const ask = await own(new Plain({}), { card: { requestParams: { temperature: 0 } } });
    expect(await ask()).toMatchObject({
      message: { content: [{ text: "ok" }] },
      usage: { inputTokens: 4, outputTokens: 9 },
    });
    await expect(ask("Hi", { tools: [ADD] })).rejects.toThrow("no bindTools");
    expect(ask.warnings).toEqual([expect.stringMatching(/temperature has no effect.*on the chat model/)]);
    expect(await ask.model.unpriced()).toEqual(["langchain.own"]);
  });
});

// Each of these is why a piece of our own stays. When the library stops losing it, the test fails and the piece can go.
describe("what @langchain/openai loses, and we keep", () => {
  async function both(answer, provider = "openai", Model = ChatOpenAI, fields = {}) {
    const { model, url, requests } = await chatOpenAI(() => answer, Model, fields);
    const ours = await asker(`${provider}.gpt-4.1`, { env: { OPENAI_BASE_URL: url, OPENAI_API_KEY: "k" }, retries: 0 });
    let theirs;
    for await (const piece of await model.stream("Hi")) theirs = theirs?.concat(piece) ?? piece;
    const sentBack = async () => {
      for await (const _ of await model.stream(["Hi", theirs]));
      return requests.at(-1).raw;
    };
    return { ours, theirs, requests, sentBack };
  }

  test("a refusal", async () => {
    const { ours, theirs } = await both(chatStream({ ...role, refusal: "No way" }));
    expect(JSON.stringify(theirs)).not.toContain("No way");
    await expect(ours()).rejects.toThrow("No way");
  });

  test("a reply that is not streamed", async () => {
    const { ours, theirs } = await both({
      body: { choices: [{ message: { ...role, content: "ok" }, finish_reason: "stop" }] },
    });
    expect([theirs, await said(ours())]).toEqual([undefined, "ok"]);
  });

  test("the calls of a stream that names no role", async () => {
    const { ours, theirs } = await both(chatStream({ tool_calls: call("{}").tool_calls }));
    expect(theirs.tool_calls).toBeUndefined();
    expect((await ours()).message.toolCalls).toEqual([{ id: "a", name: "add", arguments: {} }]);
  });

  test("cache writes", async () => {
    const usage = { prompt_tokens: 9, completion_tokens: 1, prompt_tokens_details: { cache_write_tokens: 7 } };
    const { ours, theirs } = await both([chunk({ ...role, content: "ok" }, "stop"), { choices: [], usage }, "[DONE]"]);
    expect([theirs.usage_metadata.input_token_details.cache_creation, (await ours()).usage.cacheWriteTokens]).toEqual([
      undefined,
      7,
    ]);
  });

  test.each(["thought-1", "signature-1", "12345678901234567891"])(
    "in the history that goes back, %s",
    async (piece) => {
      const signed = call('{"n":12345678901234567891}', { extra_content: "signature-1" });
      const { ours, requests, sentBack } = await both(chatStream({ ...role, reasoning_content: "thought-1" }, signed));
      expect(await sentBack()).not.toContain(piece);
      await ours(answered(await ours()));
      expect(requests.at(-1).raw).toContain(piece);
    },
  );

  test("the settings of a reasoning model whose name it does not know", async () => {
    const { requests } = await both(chatStream({ ...role, content: "ok" }), "openai", ChatOpenAI, {
      model: "prod",
      reasoning: { effort: "low" },
      maxTokens: 9,
    });
    expect([requests[0].body.reasoning_effort, requests[0].body.max_completion_tokens]).toEqual([undefined, undefined]);
  });

  test("in the Responses API, why a response failed", async () => {
    const failed = {
      type: "response.failed",
      response: { status: "failed", error: { code: "server_error", message: "Oops" } },
    };
    const { ours, theirs } = await both([failed], "responses", ChatOpenAIResponses);
    expect(theirs).toBeUndefined();
    await expect(ours()).rejects.toThrow("Oops");
  });

  test("in the Responses API with nothing stored, the encrypted reasoning", async () => {
    const reasoning = { type: "reasoning", id: "rs_1", summary: [], encrypted_content: "sealed" };
    const called = { type: "function_call", id: "fc_1", call_id: "a", name: "add", arguments: "{}" };
    const output = [reasoning, called];
    const events = [
      ...output.map((item, output_index) => ({ type: "response.output_item.added", item, output_index })),
      ...output.map((item, output_index) => ({ type: "response.output_item.done", item, output_index })),
      { type: "response.completed", response: { status: "completed", output } },
    ];
    const { ours, requests, sentBack } = await both(events, "responses", ChatOpenAIResponses, { zdrEnabled: true });
    expect(await sentBack()).not.toContain("sealed");
    await ours(answered(await ours()));
    expect(requests.at(-1).raw).toContain("sealed");
  });
});
