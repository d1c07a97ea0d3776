import type { Settings } from "../config/settings.ts";

const KEY_VARIABLES: Readonly<Record<string, readonly string[]>> = {
  anthropic: ["ANTHROPIC_API_KEY"],
  openai: ["OPENAI_API_KEY"],
  google: ["GOOGLE_API_KEY", "GEMINI_API_KEY"],
  xai: ["XAI_API_KEY"],
};

const FAMILIES: readonly (readonly [RegExp, account: string, toModel: (slug: string) => string])[] = [
  [/^(claude-.*)?(sonnet|opus|haiku|fable)/, "anthropic", claudeModel],
  [/^gpt-[34]/, "openai", (slug) => `openai.${slug}`],
  [/^(gpt-\d|o\d)/, "openai", (slug) => `responses.${slug}`],
  [/^gemini-\d/, "google", (slug) => `google.${slug}`],
  [/^grok-/, "xai", (slug) => `xai.${slug}`],
];

/** These leave the choice to whoever runs the agent. */
export const NO_CHOICE = /^(inherit|auto|default)$/i;

/** Our string for a model as an editor's picker shows it, if it can be used with the keys at hand. */
export function usableModel(written: string, settings: Settings): string | undefined {
  const slug = written
    .toLowerCase()
    .replace(/^(gemini.*)\(preview\)/, "$1 preview")
    .replace(/\([^()]*\)|\[[^[\]]*\]/g, "")
    .trim()
    .replace(/\s+/g, "-");
  const family = FAMILIES.find(([pattern]) => pattern.test(slug));
  // With a query, or as one unknown word, it is a model string of ours.
  if (!family || written.includes("?")) return /\s/.test(written) ? undefined : written;
  const [, account, toModel] = family;
  return hasKey(account, settings) ? toModel(slug) : undefined;
}

function hasKey(account: string, { config, env }: Settings): boolean {
  const keys = [config.providers[account]?.api_key, ...(KEY_VARIABLES[account] ?? []).map((name) => env[name])];
  return keys.some((key) => key && key !== "<your-api-key-here>");
}

function claudeModel(slug: string): string {
  const family = /sonnet|opus|haiku|fable/.exec(slug)?.[0] ?? "sonnet";
  if (/^claude-.*-\d{8}$/.test(slug)) return `anthropic.${slug}`;
  const [, major, minor] = /(\d+)(?:[.-](\d+))?/.exec(slug) ?? [];
  // Models before 4.5 are retired or have no undated name, so the family's current one stands in.
  if (!major || Number(`${major}.${minor ?? 0}`) < 4.5) return family;
  return `anthropic.claude-${family}-${major}${minor ? `-${minor}` : ""}`;
}
