import fc from "fast-check";
import { expect, test } from "vitest";
import { ALIASES } from "../../src/models/catalogue.ts";
import { parseModelString } from "../../src/models/model-string.ts";
import { PROVIDERS } from "../../src/project/config/providers.ts";

test.each([
  ["sonnet", "anthropic", "claude-sonnet-5"],
  [" Haiku ", "anthropic", "claude-haiku-4-5"],
  ["GPT-4.1", "openai", "gpt-4.1"],
  ["gpt-5-nano", "responses", "gpt-5-nano"],
  ["o3-mini", "responses", "o3-mini"],
  ["gemini3.1", "google", "gemini-3.1-pro-preview"],
  ["deepseek", "deepseek", undefined],
  ["openai.gpt-5", "openai", "gpt-5"],
  ["openai/gpt-4.1", "openai", "gpt-4.1"],
  ["openai:ft:gpt-4.1:acme::a1", "openai", "ft:gpt-4.1:acme::a1"],
  ["google_genai:gemini-2.5-pro", "google", "gemini-2.5-pro"],
  ["ollama:llama3.2:latest", "generic", "llama3.2:latest"],
  ["generic.llama3.2:latest", "generic", "llama3.2:latest"],
  ["hf.openai/gpt-oss-20b:groq", "hf", "openai/gpt-oss-20b:groq"],
  ["gpt-oss:groq", "hf", "openai/gpt-oss-120b:groq"],
  ["gpt-oss-20b:groq", "hf", "openai/gpt-oss-20b:groq"],
  ["openrouter.google/gemini-2.5-pro", "openrouter", "google/gemini-2.5-pro"],
  ["local../models/A.gguf", "local", "./models/A.gguf"],
  ["local.C:\\models\\a.gguf", "local", "C:\\models\\a.gguf"],
  ["passthrough", "test", "passthrough"],
])("%s is %s's %s", (text, provider, name) => {
  expect(parseModelString(text)).toMatchObject({ provider, name });
});

test.each([
  ["kimi?temp=0.2", { temperature: 0.2, topP: 0.95, reasoning: true }],
  ["gpt-5.4?reasoning=low&reasoning=HIGH", { reasoning: "high" }],
  ["sonnet?reasoning=2048&maxTokens=9&context=1m", { reasoning: 2048, maxTokens: 9, context: 1_000_000 }],
  [
    "sonnet?reasoning=none&web_search=1&streaming_timeout=none",
    { reasoning: false, webSearch: true, streamingTimeout: Infinity },
  ],
  ["sonnet?structured_tools=defer&", { structuredToolPolicy: "defer" }],
])("%s has the options %j", (text, options) => {
  expect(parseModelString(text).options).toEqual(options);
});

test.each([
  ["sonet", 'Did you mean "sonnet"?'],
  ["antropic.claude-sonnet-5", 'Did you mean "anthropic"?'],
  ["llama3.2", "generic.llama3.2"],
  ["", "<provider>.<model>"],
  ["constructor", "No provider"],
  ["o3-mini.high", "o3-mini?reasoning=high"],
  ["sonnet?temprature=1", 'Did you mean "temperature"?'],
  ["sonnet?temperature=", "a number"],
  ["sonnet?max_tokens=1.5", "a whole number"],
  ["sonnet?reasoning=lots", "medium"],
  ["x".repeat(1e6), "at most 2000"],
])("a mistake is explained (%#)", (text, advice) => {
  expect(() => parseModelString(text)).toThrow(advice);
});

test("every alias names a model of a known provider", () => {
  for (const alias of ALIASES.keys()) expect(parseModelString(alias).name).toMatch(/^[\w./:-]+$/);
});

test("any string is either read or refused with a reason", () => {
  const words = [
    ...PROVIDERS.keys(),
    ...ALIASES.keys(),
    "reasoning",
    "temp",
    "context",
    "__proto__",
    "on",
    "1e999",
    "$&",
  ];
  const token = fc.oneof(
    fc.constantFrom(...words),
    fc.constantFrom(..."./:?&=% \n"),
    fc.string({ unit: "binary", maxLength: 3 }),
  );
  const property = fc.property(fc.array(token, { maxLength: 9 }), (tokens) => {
    let spec;
    try {
      spec = parseModelString(tokens.join(""));
    } catch (error) {
      return error.code === "no_model" && error.hint.length > 0;
    }
    return PROVIDERS.has(spec.provider) && spec.name !== "" && !Object.values(spec.options).some(Number.isNaN);
  });
  fc.assert(property, { seed: 3, numRuns: 5000 });
});

test("a provider and a name come back as they were written, with each separator", () => {
  const name = fc.stringMatching(/^[\w-]{1,8}([./:][A-Z0-9-]{1,5}){0,3}$/);
  const property = fc.property(
    fc.constantFrom(...PROVIDERS.keys()),
    fc.constantFrom(..."./:"),
    name,
    (provider, mark, name) => {
      expect(parseModelString(`${provider}${mark}${name}?top_k=3`)).toEqual({ provider, name, options: { topK: 3 } });
    },
  );
  fc.assert(property, { seed: 4, numRuns: 1000 });
});
