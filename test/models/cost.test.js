import { expect, test } from "vitest";
import { load, places } from "../support/project.js";
import { asker, chatStream, chunk, EVENT_STREAM, event, generic, mockProvider } from "./support.js";

const prices = { "generic.mock": { input: 1, output: 10 }, "generic.spare": { input: 2, output: 20 } };
const counted = (prompt_tokens, completion_tokens, more) => ({
  choices: [],
  usage: { prompt_tokens, completion_tokens, ...more },
});
const usd = (millionths) => expect.closeTo(millionths / 1e6, 12);

/** What `onUsage` had been told when the call settled. */
async function spentBy(ask, more) {
  const spent = [];
  await ask("Hi", { onUsage: (usage) => spent.push(usage), ...more }).catch(() => {});
  return [...spent];
}

test("each attempt is priced by its own model, and a refused one costs nothing", async () => {
  const replies = [
    { status: 503, headers: { "retry-after": "0" } },
    [chunk({ content: "x".repeat(40) }, "length"), counted(100, 7), "[DONE]"],
    [chunk({ content: "ok" }, "stop"), counted(200, 1), "[DONE]"],
  ];
  const ask = await generic(({ number }) => replies[number - 1], {
    prices,
    card: { fallbackModels: ["generic.spare"] },
  });
  expect(await spentBy(ask)).toEqual([
    { inputTokens: 100, outputTokens: 7, costUsd: usd(170) },
    { inputTokens: 200, outputTokens: 1, costUsd: usd(420) },
  ]);
});

test.each([
  ["breaks off", () => {}, ""],
  ["ends in an error", (response) => response.end(event({ error: { message: "Oops" } })), ""],
  ["falls silent", undefined, "?streaming_timeout=0.2"],
])("a reply that %s is counted by estimate, a call's arguments included", async (_, end, query) => {
  const call = { index: 0, id: "a", function: { name: "add", arguments: "y".repeat(20) } };
  const ask = await generic(
    ({ response }) => {
      response.writeHead(200, EVENT_STREAM).write(event(chunk({ content: "x".repeat(20), tool_calls: [call] })));
      if (!end) return;
      end(response);
      response.end();
    },
    { prices, retries: 0, query },
  );
  expect(await spentBy(ask)).toEqual([{ inputTokens: 3, outputTokens: 10, costUsd: usd(103) }]);
});

test("a cancelled stream is counted, and a call cancelled before it began is not", async () => {
  const ask = await generic(({ response }) => {
    response.writeHead(200, EVENT_STREAM).write(event(chunk({ content: "12345678" })));
  });
  const cancel = new AbortController();
  const options = { signal: cancel.signal, onDelta: () => cancel.abort() };
  expect(await spentBy(ask, options)).toEqual([{ inputTokens: 3, outputTokens: 2 }]);
  expect(await spentBy(ask, options)).toEqual([]);
});

test("a provider that cannot be reached costs nothing", async () => {
  const ask = await generic(() => chatStream(), { prices, retries: 0 });
  await new Promise((resolve) => ask.server.close(resolve));
  expect(await spentBy(ask)).toEqual([]);
});

test("cache reads, writes and one-hour writes each have their published rate, or the config's", async () => {
  const usage = {
    input_tokens: 10,
    cache_read_input_tokens: 100,
    cache_creation_input_tokens: 1000,
    cache_creation: { ephemeral_1h_input_tokens: 400 },
    output_tokens: 5,
  };
  const { url } = await mockProvider(() => ({
    body: { content: [{ type: "text", text: "ok" }], stop_reason: "end_turn", usage },
  }));
  const env = { ANTHROPIC_API_KEY: "k", ANTHROPIC_BASE_URL: url };
  const tokens = { inputTokens: 1110, outputTokens: 5, cachedTokens: 100, cacheWriteTokens: 1000 };
  expect(await spentBy(await asker("haiku", { env }))).toEqual([
    { ...tokens, costUsd: usd(10 * 1 + 100 * 0.1 + 600 * 1.25 + 400 * 2 + 5 * 5) },
  ]);
  const own = { "anthropic.claude-haiku-4-5": { input: 2, output: 3, cacheRead: 1, cacheWrite1h: 7 } };
  expect(await spentBy(await asker("haiku", { env, prices: own }))).toEqual([
    { ...tokens, costUsd: usd(10 * 2 + 100 * 1 + 600 * 2 + 400 * 7 + 5 * 3) },
  ]);
});

test("a gateway's cache writes are counted", async () => {
  const details = { prompt_tokens_details: { cached_tokens: 2, cache_write_tokens: 30 } };
  const ask = await generic(() => [chunk({ content: "ok" }, "stop"), counted(40, 1, details), "[DONE]"]);
  expect(await spentBy(ask)).toEqual([{ inputTokens: 40, outputTokens: 1, cachedTokens: 2, cacheWriteTokens: 30 }]);
});

test("test models and the caller's model are counted too", async () => {
  const ask = await asker("passthrough", { prices: { "test.passthrough": { input: 0, output: 0 } } });
  expect(await spentBy(ask)).toEqual([{ inputTokens: 3, outputTokens: 1, costUsd: 0 }]);
  const sample = async () => ({ content: { type: "text", text: "12345678" }, stopReason: "maxTokens" });
  expect(await spentBy(await asker("sampling"), { caller: { sample } })).toEqual([{ inputTokens: 3, outputTokens: 2 }]);
  expect(await spentBy(await asker("sampling"))).toEqual([]);
});

test("a model names those of its chain that have no price, and a hosted price is not a local model's", async () => {
  const fallbackModels = [
    "generic.deepseek-r1",
    "generic.mock",
    "openai.no-such-model",
    "google.models/gemini-2.5-pro",
  ];
  const { model } = await asker("sonnet", { prices, card: { fallbackModels } });
  expect(await model.unpriced()).toEqual(["generic.deepseek-r1", "openai.no-such-model"]);
});

test("prices are read from the config, where a misspelt rate or provider is an error", async () => {
  const withPrices = (text) => load({ "agent-serve.yaml": `prices:\n  ${text}` });
  const { config } = await withPrices("Generic:Qwen3:8b: { input: 0.1, output: 0.4, cacheRead: 0 }");
  expect(config.prices).toEqual({ "generic.qwen3:8b": { input: 0.1, output: 0.4, cacheRead: 0 } });
  expect(places(await withPrices("generic.a: { input: 1, output: 1, cache_red: 0 }"))).toEqual([
    "agent-serve.yaml:2 unknown_field",
  ]);
  expect((await withPrices("genric.a: { input: 1, output: 1 }")).errors[0].hint).toContain('"generic"');
});
