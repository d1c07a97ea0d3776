import assert from "node:assert";
import { expect, test } from "vitest";
import { textOf } from "../../src/messages/messages.ts";
import { ADD, answered, asker, mockProvider, PNG } from "./support.js";

const usageMetadata = { promptTokenCount: 8, candidatesTokenCount: 2, thoughtsTokenCount: 3 };
const piece = (parts, finishReason) => ({
  candidates: [{ content: { role: "model", parts }, finishReason }],
  usageMetadata,
});
const ok = () => [piece([{ text: "o" }]), piece([{ text: "k" }], "STOP")];

function refuseWhatGeminiDoes({ url, headers, body }) {
  assert.match(url, /^\/v1beta\/models\/[\w.-]+:streamGenerateContent\?alt=sse$/);
  assert.equal(headers["x-goog-api-key"], "g-key");
  const early = url.includes("gemini-2");
  assert(!(early && body.tools && body.generationConfig.responseMimeType), "Function calling with JSON is refused");
  for (const { name } of body.tools?.[0].functionDeclarations ?? []) assert.match(name, /^[a-zA-Z_][\w.:-]*$/);
  for (const [index, { role, parts }] of body.contents.entries()) {
    assert(["user", "model"].includes(role) && parts.length > 0, "contents.parts must not be empty");
    const calls = parts.filter((part) => part.functionCall);
    if (calls.length === 0) continue;
    assert(early || calls[0].thoughtSignature, "Function call is missing a thought_signature");
    const named = ({ id, name }) => ({ id, name });
    assert.deepEqual(
      body.contents[index + 1].parts.map((part) => named(part.functionResponse)),
      calls.map((part) => named(part.functionCall)),
    );
  }
}

async function gemini(answer, model = "gemini35") {
  const { url, requests } = await mockProvider((request) => {
    refuseWhatGeminiDoes(request);
    return answer(request);
  });
  return Object.assign(await asker(model, { env: { GOOGLE_BASE_URL: url, GEMINI_API_KEY: "g-key" }, retries: 0 }), {
    requests,
  });
}

test("parallel calls go back with their signature, and their results in one turn", async () => {
  const calls = [
    { functionCall: { name: "add", args: { n: 1 } }, thoughtSignature: "S1" },
    { functionCall: { id: "g2", name: "tool.2fa" } },
  ];
  const tools = [ADD, { ...ADD, name: "2fa" }];
  const ask = await gemini(({ number }) =>
    number === 1 ? [piece([{ text: "Hm", thought: true }]), piece(calls, "STOP")] : ok(),
  );
  const first = await ask("Hi", { tools });
  expect(first.message).toMatchObject({
    content: [],
    toolCalls: [{ name: "add", arguments: { n: 1 } }, { name: "2fa" }],
  });
  expect(first.usage).toEqual({ inputTokens: 8, outputTokens: 5 });

  expect(textOf((await ask(answered(first, { content: [PNG] }, { isError: true }), { tools })).message.content)).toBe(
    "ok",
  );
  const { contents, systemInstruction } = ask.requests[1].body;
  expect(systemInstruction).toEqual({ parts: [{ text: "You help." }] });
  expect(contents[1].parts).toEqual(calls);
  expect(contents[2].parts[1].functionResponse.response).toEqual({ error: "result 1" });
  expect(contents[3].parts[1]).toEqual({ inlineData: { mimeType: "image/png", data: PNG.data } });
});

test("a call that another model made is accepted", async () => {
  const ask = await gemini(ok);
  const reply = await ask(
    answered({ message: { role: "assistant", content: [], toolCalls: [{ id: "a", name: "add", arguments: {} }] } }),
  );
  expect(textOf(reply.message.content)).toBe("ok");
});

test.each([
  ["gemini35?reasoning=low", { responseJsonSchema: ADD.inputSchema, thinkingConfig: { thinkingLevel: "LOW" } }],
  ["google_genai:gemini-2.5-flash?reasoning=low", { thinkingConfig: { thinkingBudget: 4096 } }],
])("%s gets the settings of its generation", async (model, generationConfig) => {
  const ask = await gemini(ok, model);
  await ask("Hi", { tools: [ADD], outputSchema: ADD.inputSchema });
  expect(ask.requests.map(({ body }) => body)).toMatchObject([{ generationConfig }]);
});

test("an image that the model made is kept", async () => {
  const ask = await gemini(() => ({
    body: [piece([{ inlineData: { mimeType: "image/png", data: "AAAA" } }], "STOP")],
  }));
  expect((await ask()).message.content).toEqual([{ type: "image", mimeType: "image/png", data: "AAAA" }]);
});

test.each([
  [[piece([{ text: "The total" }])], "broke off"],
  [[piece([{ text: "The total" }], "MAX_TOKENS")], "cut off"],
  [[piece([], "SAFETY")], "SAFETY"],
  [[piece([], "MALFORMED_FUNCTION_CALL")], "malformed"],
  [[{ promptFeedback: { blockReason: "PROHIBITED_CONTENT" } }], "PROHIBITED_CONTENT"],
])("an unfinished candidate is a failure (%#)", async (events, cause) => {
  await expect((await gemini(() => events))()).rejects.toThrow(cause);
});

test.each([
  ["gemini-3.5-flash-lite?reasoning=off", "MINIMAL"],
  ["gemini-3.7-flash?reasoning=off", "LOW"],
  ["gemini-4-argon?reasoning=20000", "HIGH"],
])("%s thinks at the level %s", async (model, level) => {
  const ask = await gemini(({ url, body }) => {
    const { thinkingBudget, thinkingLevel } = body.generationConfig.thinkingConfig;
    assert(thinkingBudget === undefined, "Request contains an invalid argument.");
    assert(!url.includes("3.7") || thinkingLevel !== "MINIMAL", "Thinking level MINIMAL is not supported");
    return ok();
  }, model);
  await ask();
  expect(ask.requests.at(-1).body.generationConfig.thinkingConfig.thinkingLevel).toBe(level);
});

test("search works beside functions, with no penalty and no stated reason to block", async () => {
  const ask = await gemini(({ body }) => {
    assert(body.toolConfig?.includeServerSideToolInvocations, "Built-in tools cannot be used with function calling");
    assert(!body.generationConfig.presencePenalty, "Penalty is not enabled for this model");
    return [{ promptFeedback: { blockReason: "BLOCK_REASON_UNSPECIFIED" } }, ...ok()];
  }, "gemini35?web_search=on&presence_penalty=1");
  expect(textOf((await ask("Hi", { tools: [ADD] })).message.content)).toBe("ok");
});
