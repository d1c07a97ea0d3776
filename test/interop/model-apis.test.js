import { expect, test } from "vitest";
import { textBlocks, textOf, userMessage } from "../../src/messages/messages.ts";
import { asker } from "../models/support.js";
import { llamaServer } from "../support/small-model.js";

const PROVIDERS = { openai: "OPENAI", responses: "OPENAI", openresponses: "OPENRESPONSES", anthropic: "ANTHROPIC" };

const HISTORY = [
  userMessage("Look up the capital of France."),
  { role: "assistant", content: [], toolCalls: [{ id: "call_1", name: "look_up", arguments: { country: "France" } }] },
  { role: "tool", callId: "call_1", name: "look_up", content: textBlocks("Paris") },
  { role: "assistant", content: textBlocks("I have it.") },
  userMessage("What is the capital of France?"),
];

test("llama.cpp's server takes a history in OpenAI's and Anthropic's formats, and its replies are read", async () => {
  const url = await llamaServer();
  for (const [provider, prefix] of Object.entries(PROVIDERS)) {
    const env = { [`${prefix}_BASE_URL`]: url, [`${prefix}_API_KEY`]: "none" };
    const ask = await asker(`${provider}.smollm2?temperature=0&max_tokens=40`, { env, retries: 0 });
    const deltas = [];
    const { message, usage } = await ask(HISTORY, { onDelta: ({ text }) => deltas.push(text) });
    expect(textOf(message.content), provider).toContain("Paris");
    expect(deltas.join(""), provider).toBe(textOf(message.content));
    // An estimate from the characters would be 40 or so.
    expect(usage.inputTokens, provider).toBeGreaterThan(60);
    expect(await ask(HISTORY, { maxTokens: 2 }), provider).toMatchObject({ cutOff: true, usage: { outputTokens: 2 } });
    expect(ask.warnings, provider).toEqual([]);
  }
});
