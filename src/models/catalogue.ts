import { TEST_MODEL_NAMES } from "../project/config/providers.ts";

const KIMI = "temperature=1.0&top_p=0.95&reasoning=on";

/** Names separated by spaces mean the same model. */
const SHORT_NAMES: Readonly<Record<string, string>> = {
  "haiku haiku45": "claude-haiku-4-5",
  "sonnet sonnet5 claude": "claude-sonnet-5",
  "sonnet4 sonnet46": "claude-sonnet-4-6",
  "opus opus5": "claude-opus-5",
  "opus4 opus48": "claude-opus-4-8",
  opus47: "claude-opus-4-7",
  opus46: "claude-opus-4-6",
  "fable fable5": "claude-fable-5",
  gpt51: "gpt-5.1",
  gpt52: "gpt-5.2",
  gpt54: "gpt-5.4",
  gpt55: "gpt-5.5",
  gpt56: "gpt-5.6",
  "gpt54-mini": "gpt-5.4-mini",
  "gpt54-nano": "gpt-5.4-nano",
  "gpt-5.2": "gpt-5.2?reasoning=medium",
  "gpt-5.4": "gpt-5.4?reasoning=medium",
  "gpt-5.4-mini": "gpt-5.4-mini?reasoning=medium",
  "gpt-5.4-nano": "gpt-5.4-nano?reasoning=medium",
  "gpt-5.5": "gpt-5.5?reasoning=medium",
  codex: "gpt-5.3-codex",
  chatgpt: "responses.chat-latest",
  "codexplan sol": "codexresponses.gpt-5.6-sol?reasoning=high",
  "gemini gemini3 gemini3.1 gemini31pro gemini25pro": "gemini-3.1-pro-preview",
  gemini3flash: "gemini-3-flash-preview",
  // Gemini 2.0 and 2.5 are shut down, so their short names mean what followed them.
  "gemini35 gemini35flash gemini3.5flash gemini25 gemini2": "gemini-3.5-flash",
  "gemini3.1flashlite": "gemini-3.1-flash-lite",
  "grok grok4": "grok-4.6",
  deepseekpro: "deepseek.deepseek-v4-pro",
  "kimi kimi27": `hf.moonshotai/Kimi-K2.7-Code:fireworks-ai?${KIMI}`,
  "kimi26 kimithink": `hf.moonshotai/Kimi-K2.6:novita?${KIMI}`,
  kimik3: "moonshot.kimi-k3",
  "gpt-oss": "hf.openai/gpt-oss-120b:cerebras",
  "gpt-oss-20b": "hf.openai/gpt-oss-20b",
  "glm glm52": "hf.zai-org/GLM-5.2:zai-org",
  zaiglm: "zai.glm-5.2",
  minimax: "hf.MiniMaxAI/MiniMax-M3:together?temperature=1.0&top_p=0.95&top_k=40",
  qwen35:
    "hf.Qwen/Qwen3.5-397B-A17B:novita?temperature=0.6&top_p=0.95&top_k=20&min_p=0.0&presence_penalty=0.0&repetition_penalty=1.0&reasoning=on",
};

export const ALIASES: ReadonlyMap<string, string> = new Map(
  Object.entries(SHORT_NAMES).flatMap(([names, model]) => names.split(" ").map((name) => [name, model] as const)),
);

const FAMILIES: readonly (readonly [RegExp, string])[] = [
  [TEST_MODEL_NAMES, "test"],
  [/^claude-/, "anthropic"],
  [/^(gpt-4|o1\b)/, "openai"],
  [/^(gpt-[5-9]|o[34]\b)/, "responses"],
  [/^gemini-/, "google"],
  [/^grok-/, "xai"],
  [/^deepseek-(v4|flash)/, "deepseek"],
  [/^((us|eu|apac|global)\.\w+|amazon|meta|cohere|ai21)\./, "bedrock"],
];

/** The provider of a model that is named without one. */
export function providerOf(name: string): string | undefined {
  return FAMILIES.find(([pattern]) => pattern.test(name))?.[1];
}

/** Tokens of input. The first match counts, and a family's figure is that of its smallest member. */
const CONTEXT_WINDOWS: readonly (readonly [RegExp, number])[] = [
  [/claude-([a-z]+-[5-9]|(opus|sonnet)-4[-.][6-9])/, 1_000_000],
  [/claude-/, 200_000],
  [/gpt-4\.1/, 1_047_576],
  [/gpt-4o|gpt-4-turbo|chat-latest|codex-spark/, 128_000],
  [/gpt-[56]/, 272_000],
  [/(^|\/)o[34]\b/, 200_000],
  [/gpt-oss/, 131_072],
  [/gemini-[2-4]|deepseek-(v4|flash)|kimi-k3|muse-spark/, 1_048_576],
  [/grok-4\.[3-9]/, 500_000],
  [/glm-5\.[2-9]|minimax-m3/, 1_000_000],
  [/kimi-k2[.-]|qwen3\.[5-9]/, 262_144],
];

export function knownContextWindow(name: string): number | undefined {
  const lowered = name.toLowerCase();
  return CONTEXT_WINDOWS.find(([pattern]) => pattern.test(lowered))?.[1];
}
