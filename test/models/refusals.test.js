import assert from "node:assert";
import { expect, test } from "vitest";
import { textOf, userMessage } from "../../src/messages/messages.ts";
import { ADD, answered, asker, chatStream, chunk, generic, mockProvider, PNG } from "./support.js";

const ok = () => chatStream({ content: "ok" });
const foreignCall = {
  message: { role: "assistant", content: [], toolCalls: [{ id: "a", name: "add", arguments: {} }] },
};

async function hosted(model, prefix, handle, retries = 0) {
  const { url, requests } = await mockProvider(handle);
  const env = { [`${prefix}_BASE_URL`]: url, [`${prefix}_API_KEY`]: "key-1234" };
  return Object.assign(await asker(model, { env, retries }), { requests });
}

const efforts = (ask) => ask.requests.map(({ body }) => body.reasoning_effort);

test("OpenAI's Chat Completions gets tools with reasoning off, and still reasons when there are none", async () => {
  const ask = await hosted("openai.gpt-5.6", "OPENAI", ({ body }) => {
    assert(
      !body.tools || body.reasoning_effort === "none",
      "Function tools with reasoning_effort are not supported for gpt-5.6 in /v1/chat/completions.",
    );
    return ok();
  });
  await ask("Hi", { tools: [ADD] });
  await ask("Hi", { tools: [ADD] });
  await ask();
  expect(efforts(ask)).toEqual([undefined, "none", "none", undefined]);
  expect(ask.warnings).toEqual([expect.stringContaining("responses.<model>")]);
});

test("a model that has tools only in Responses fails with the provider's words", async () => {
  const ask = await hosted("openai.gpt-6-astra", "OPENAI", ({ body }) => {
    assert(body.reasoning_effort !== "none", "Unsupported value: 'reasoning_effort' does not support 'none'");
    assert.fail("Function tools with reasoning_effort are not supported");
  });
  await expect(ask("Hi", { tools: [ADD] })).rejects.toThrow("does not support 'none'");
  expect([ask.requests.length, ask.warnings]).toEqual([2, []]);
});

test.each([
  ["off", ["low", "medium", "high"], ["none", "minimal", "low", "low"]],
  ["max", ["low", "medium", "high"], ["max", "xhigh", "high", "high"]],
  ["medium", ["none", "high"], ["medium", "high", "high"]],
  ["high", [], ["high", undefined, undefined]],
])("reasoning=%s becomes the nearest of %j, which is remembered", async (asked, taken, sent) => {
  const ask = await hosted(`groq?reasoning=${asked}`, "GROQ", ({ body }) => {
    assert(
      [...taken, undefined].includes(body.reasoning_effort),
      "`reasoning_effort` must be one of the listed values",
    );
    return ok();
  });
  await ask();
  await ask();
  expect(efforts(ask)).toEqual(sent);
  expect(ask.warnings).toEqual([expect.stringContaining(sent.at(-1) ?? "left to the model")]);
});

test("a refusal that no concession cures teaches nothing", async () => {
  const ask = await generic(({ number }) => (number <= 2 ? assert.fail("Bad reasoning in your message") : ok()), {
    query: "?reasoning=low",
  });
  await expect(ask()).rejects.toThrow("Bad reasoning");
  await ask();
  expect(efforts(ask)).toEqual(["low", undefined, "low"]);
});

test("reasoning=off is said in Ollama's way too, unless the server refuses that", async () => {
  const ask = await generic(
    ({ body }) => (body.reasoning_effort ? assert.fail("reasoning_effort: Input should be 'low' or 'high'") : ok()),
    { query: "?reasoning=off" },
  );
  await ask();
  expect(efforts(ask)).toEqual(["none", undefined]);
  expect(ask.requests[1].body.chat_template_kwargs).toMatchObject({ enable_thinking: false });
});

test("reasoning that a host sends but will not take back is left out", async () => {
  const ask = await generic(({ raw }) => {
    assert(!raw.includes("reasoning_content"), "property 'messages.2.assistant.reasoning_content' is unsupported");
    return chatStream({ reasoning_content: "Hm" }, { content: "ok" });
  });
  const { message } = await ask();
  expect(textOf((await ask([userMessage("Hi"), message, userMessage("More")])).message.content)).toBe("ok");
});

test("Moonshot's fixed temperature is given in to", async () => {
  const ask = await hosted("moonshot?temperature=0.2", "MOONSHOT", ({ body }) =>
    body.temperature ? assert.fail("invalid temperature: only 1 is allowed for this model") : ok(),
  );
  expect(textOf((await ask()).message.content)).toBe("ok");
});

test("Mistral gets no empty message, and no user's message straight after a result", async () => {
  const ask = await hosted("mistral", "MISTRAL", ({ body: { messages } }) => {
    for (const [index, { role, content, tool_calls }] of messages.entries()) {
      assert(role !== "user" || messages[index - 1].role !== "tool", "Unexpected role 'user' after role 'tool'");
      assert(content || tool_calls, "A message must have either content or tool_calls");
    }
    return ok();
  });
  await ask([...answered(foreignCall, { content: [PNG] }), { role: "assistant", content: [] }, userMessage("")]);
  expect(ask.requests.map(({ raw }) => raw.includes("image_url"))).toEqual([true]);
});

test("Gemini's Chat Completions takes a call that another model made", async () => {
  const ask = await hosted("googleoai", "GOOGLEOAI", ({ body }) => {
    assert(body.messages[2].tool_calls[0].extra_content?.google.thought_signature, "missing a thought_signature");
    return ok();
  });
  expect(textOf((await ask(answered(foreignCall))).message.content)).toBe("ok");
});

const slip = {
  error: { message: "Failed to call a function.", type: "invalid_request_error", code: "tool_use_failed" },
};

test.each([
  ["a status", { status: 400, body: slip, headers: { "retry-after": "0" } }],
  ["an event", [slip]],
])("a bad tool call that Groq reports as %s is tried again", async (_, failure) => {
  const ask = await hosted("groq", "GROQ", ({ number }) => (number === 1 ? failure : ok()), 1);
  expect(textOf((await ask("Hi", { tools: [ADD] })).message.content)).toBe("ok");
});

test("only a request that sets its own limit gets the text up to it", async () => {
  const ask = await generic(() => [chunk({ reasoning: "Hm" }), chunk({ content: "Once upon" }, "length"), "[DONE]"]);
  expect(await ask("Hi", { maxTokens: 5 })).toMatchObject({
    message: { content: [{ text: "Once upon" }] },
    usage: { outputTokens: 5 },
    cutOff: true,
  });
  await expect(ask()).rejects.toThrow("cut off");
});
