import assert from "node:assert";
import { expect, test } from "vitest";
import { textOf } from "../../src/messages/messages.ts";
import { ADD, answered, asker, mockProvider, PNG } from "./support.js";

const reasoning = { type: "reasoning", id: "rs_1", summary: [], encrypted_content: "sealed" };
const called = { type: "function_call", id: "fc_1", call_id: "call_1", name: "add", arguments: '{"n":1}' };
const said = (text, more) => ({
  type: "message",
  id: "msg_1",
  role: "assistant",
  content: [{ type: "output_text", text }],
  ...more,
});
const usage = { input_tokens: 20, output_tokens: 5, input_tokens_details: { cached_tokens: 16 } };
const completed = (...output) => [{ type: "response.completed", response: { status: "completed", output, usage } }];

async function responses(answer, { model = "gpt-5.4", ...settings } = {}) {
  const { url, requests } = await mockProvider((request) => {
    const { body } = request;
    assert.equal(request.url, "/v1/responses");
    for (const field of ["messages", "max_tokens", "response_format", "stop"])
      assert(!(field in body), `Unknown: ${field}`);
    for (const tool of body.tools ?? []) assert(tool.type !== "function" || tool.name, "Missing tools[0].name");
    for (const [index, item] of body.input.entries()) {
      const before = body.input.slice(0, index);
      assert(item.type, "Invalid value: ''. Supported values are: 'message'");
      if (item.type === "reasoning") assert(item.encrypted_content, "Items are not persisted when store is false");
      if (item.id?.startsWith("fc_"))
        assert(
          before.some(({ type }) => type === "reasoning"),
          "Provided without its reasoning item",
        );
      if (item.type === "function_call_output")
        assert(
          before.some((other) => other.call_id === item.call_id),
          "No tool call found",
        );
    }
    return answer(request);
  });
  const providers = { openai: { api_key: "sk-block", base_url: `${url}/v1` } };
  return Object.assign(await asker(model, { providers, retries: 0, ...settings }), { requests });
}

test("a turn with a tool stores nothing at the provider, and brings its reasoning along", async () => {
  const ask = await responses(({ number }) =>
    number === 1
      ? completed(reasoning, called)
      : [{ type: "response.output_text.delta", delta: "One." }, ...completed(said("One."))],
  );
  const first = await ask("Hi", { tools: [ADD] });
  expect(first.message.toolCalls).toEqual([{ id: "call_1", name: "add", arguments: { n: 1 } }]);
  expect(first.usage).toEqual({ inputTokens: 20, outputTokens: 5, cachedTokens: 16 });
  const deltas = [];
  const second = await ask(answered(first, { content: [PNG] }), {
    tools: [ADD],
    onDelta: ({ text }) => deltas.push(text),
  });

  expect([textOf(second.message.content), deltas]).toEqual(["One.", ["One."]]);
  expect(ask.requests[1].headers.authorization).toBe("Bearer sk-block");
  expect(ask.requests[1].body).toMatchObject({
    model: "gpt-5.4",
    instructions: "You help.",
    store: false,
    reasoning: { effort: "medium" },
    tools: [{ type: "function", name: "add", parameters: ADD.inputSchema, strict: false }],
    input: [
      { role: "user", content: [{ type: "input_text", text: "Hi" }] },
      reasoning,
      called,
      { type: "function_call_output", call_id: "call_1" },
      { role: "user", content: [{ type: "input_text" }, { type: "input_image" }] },
    ],
  });
});

test("DeepSeek takes another model's turn with thinking off, and thinks again in the next request", async () => {
  const { url, requests } = await mockProvider(({ body }) => {
    const types = body.input.map(({ type }) => type);
    assert(
      !types.includes("function_call") || types.includes("reasoning") || body.reasoning?.effort === "none",
      "The `reasoning_text` in the thinking mode must be passed back to the API.",
    );
    return completed(said("ok"));
  });
  const ask = await asker("deepseek?reasoning=high", { env: { DEEPSEEK_BASE_URL: url, DEEPSEEK_API_KEY: "sk-deep" } });
  await ask(
    answered({ message: { role: "assistant", content: [], toolCalls: [{ id: "a", name: "add", arguments: {} }] } }),
  );
  await ask();
  expect(requests.map(({ body }) => body.reasoning.effort)).toEqual(["high", "none", "high"]);
});

test("a message that a hook has changed goes back as it now is", async () => {
  const ask = await responses(() => completed(reasoning, said("secret"), called));
  const history = answered(await ask());
  history[1].content = [{ type: "text", text: "censored" }];
  await ask(history);
  expect(ask.requests[1].raw).toContain("censored");
  expect(ask.requests[1].raw).not.toContain("secret");
});

test("the output schema is enforced beside tools, and commentary is not part of the answer", async () => {
  const ask = await responses(
    () => completed(said("Let me see.", { phase: "commentary" }), said("{}", { phase: "final_answer" })),
    {
      model: "gpt-5?verbosity=low&web_search=on",
    },
  );
  const reply = await ask("Hi", { tools: [ADD], outputSchema: ADD.inputSchema });
  expect(textOf(reply.message.content)).toBe("{}");
  expect(ask.requests[0].body.text).toMatchObject({
    verbosity: "low",
    format: { type: "json_schema", schema: ADD.inputSchema },
  });
  expect(ask.requests[0].body.tools.map((tool) => tool.type)).toEqual(["function", "web_search"]);
});

test.each([
  ["one body", { body: { status: "completed", error: null, output: [said("ok")], usage } }],
  ["items in their own events only", [{ type: "response.output_item.done", item: said("ok") }, ...completed()]],
])("a reply as %s is understood", async (_, answer) => {
  expect(textOf((await (await responses(() => answer))()).message.content)).toBe("ok");
});

test.each([
  [[{ type: "response.output_item.done", item: called }], "broke off"],
  [
    [
      {
        type: "response.incomplete",
        response: { status: "incomplete", incomplete_details: { reason: "max_output_tokens" }, output: [] },
      },
    ],
    "cut off",
  ],
  [
    [{ type: "response.failed", response: { status: "failed", error: { code: "server_error", message: "Oops" } } }],
    "Oops",
  ],
  [[{ type: "error", code: "context_length_exceeded", message: "Too much" }], "context window"],
  [completed(said("", { content: [{ type: "refusal", refusal: "No way" }] })), "No way"],
])("an unfinished response is a failure (%#)", async (events, cause) => {
  await expect((await responses(() => events))()).rejects.toThrow(cause);
});
