import { expect, test } from "vitest";
import { textOf, userMessage } from "../../src/messages/messages.ts";
import { ADD, answered, asker, chatStream, mockProvider, PNG } from "./support.js";

const words = (tokens) => "abc ".repeat(tokens);
const lines = (...all) => ({
  headers: { "content-type": "application/x-ndjson" },
  body: all.map((line) => `${JSON.stringify(line)}\n`).join(""),
});
const END = { done: true, done_reason: "stop", prompt_eval_count: 7, eval_count: 2 };
const ok = () => lines({ message: { content: "o" } }, { message: { content: "k" } }, END);
const refusal = (status, error) => ({ status, body: { error } });

/** Ollama with one model, which is loaded with a window of `current` when asked. `chat` answers its own API. */
async function ollama({ current = 4096, trained = 131_072, chat = ok, query = "", routes } = {}) {
  const models = [];
  const answers = {
    "/api/ps": () => ({ body: { models } }),
    "/api/show": () => ({ body: { model_info: { "llama.context_length": trained } } }),
    "/api/generate": () => ({ body: { done: models.push({ name: "small:latest", context_length: current }) > 0 } }),
    "/api/chat": chat,
    "/v1/chat/completions": () => chatStream({ content: "compatible" }),
    ...routes,
  };
  const { url, requests } = await mockProvider(({ url, body }) => answers[url]?.(body) ?? { status: 404 });
  const ask = await asker(`generic.small${query}`, { env: { OLLAMA_HOST: url }, retries: 0 });
  const chats = () => requests.filter(({ url }) => url === "/api/chat").map(({ body }) => body);
  return Object.assign(ask, { requests, chats, windows: () => chats().map(({ options }) => options.num_ctx) });
}

test.each([
  [1500, {}, 4096],
  [5000, {}, 8192],
  [5000, { current: 65_536 }, 65_536],
  [5000, { trained: 6000 }, 6000],
  [40_000, { query: "?context=50000" }, 50_000],
])("%i tokens, with %j, are sent in a window of %i", async (tokens, settings, window) => {
  const ask = await ollama(settings);
  expect(textOf((await ask(words(tokens))).message.content)).toBe("ok");
  expect(ask.chats()).toMatchObject([{ truncate: false, shift: false, options: { num_ctx: window } }]);
});

const tooLong = refusal(400, "the input length exceeds the context length");
const noMemory = refusal(500, "model requires more system memory (9 GiB) than is available (8 GiB)");

test.each([
  ["passes what is allowed unasked", 40_000, {}, /32768 tokens.*context_window/s],
  ["passes the model's own limit", 9000, { trained: 8192 }, /8192 tokens.*no larger/s],
  ["is denser than it looks", 1500, { chat: () => tooLong }, /32768 tokens/],
  ["needs more memory than there is", 5000, { chat: () => noMemory }, /4096 tokens/],
  ["goes through a gateway without Ollama's chat route", 5000, { chat: () => undefined }, /4096 tokens/],
])("a prompt that %s is an overflow, so that it is compacted", async (_, tokens, settings, message) => {
  const ask = await ollama(settings);
  await expect(ask(words(tokens))).rejects.toMatchObject({
    code: "context_length",
    message: expect.stringMatching(message),
  });
  expect(ask.requests.map(({ url }) => url)).not.toContain("/v1/chat/completions");
});

test("a reply that fills the window begins again in the largest, unless it met the card's limit", async () => {
  const chat = ({ options }) => (options.num_ctx === 4096 ? lines({ ...END, done_reason: "length" }) : ok());
  const ask = await ollama({ chat });
  await ask(words(1500));
  expect(ask.windows()).toEqual([4096, 32_768]);
  const limited = await ollama({ chat, query: "?max_tokens=2" });
  await expect(limited(words(1500))).rejects.toThrow("cut off");
  expect(limited.windows()).toEqual([4096]);
});

test("calls, thoughts, images, options and usage pass through Ollama's own API", async () => {
  const call = { function: { name: "add", arguments: { n: 1 } } };
  const chat = () => lines({ message: { thinking: "Hm." } }, { message: { tool_calls: [call, call] } }, END);
  const ask = await ollama({ chat, query: "?temperature=0.5&reasoning=off" });
  const reply = await ask([{ role: "user", content: [...userMessage(words(1500)).content, PNG] }], { tools: [ADD] });
  expect(reply.usage).toEqual({ inputTokens: 7, outputTokens: 2 });
  await ask(answered(reply), { tools: [ADD] });
  const [first, second] = ask.chats();
  expect(first).toMatchObject({ think: false, options: { temperature: 0.5 }, tools: [{ function: { name: "add" } }] });
  expect(first.messages[1].images).toEqual([PNG.data]);
  expect(second.messages.slice(2)).toMatchObject([
    { role: "assistant", thinking: "Hm.", tool_calls: [call, call] },
    { role: "tool", tool_name: "add", content: "result 0" },
    { role: "tool", tool_name: "add", content: "result 1" },
  ]);
});

test("a stream that ends before Ollama is done is no answer", async () => {
  const ask = await ollama({ chat: () => lines({ message: { content: "Half" } }) });
  await expect(ask(words(1500))).rejects.toThrow("broke off");
});

test("another server is asked once whether it is Ollama, and only for a long prompt", async () => {
  const ask = await ollama({ routes: { "/api/ps": undefined } });
  for (const tokens of [10, 5000, 5000]) await ask(words(tokens));
  expect(ask.requests.map(({ url }) => url.split("/").at(-1))).toEqual([
    "completions",
    "ps",
    "completions",
    "completions",
  ]);
});
