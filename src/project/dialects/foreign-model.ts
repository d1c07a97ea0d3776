import type { JsonObject } from "../../base/json.ts";
import type { CardContext } from "../cards/draft.ts";
import type { Settings } from "../config/settings.ts";
import { fold } from "../files/yaml-document.ts";
import { listOf } from "./foreign-tools.ts";

const FAMILIES: readonly (readonly [RegExp, account: string, toModel: (slug: string) => string])[] = [
  [/^(claude-.*)?(sonnet|opus|haiku|fable)/, "anthropic", claudeModel],
  [/^gpt-[34]/, "openai", (slug) => `openai.${slug}`],
  [/^(gpt-\d|o\d)/, "openai", (slug) => `responses.${slug}`],
  [/^gemini-\d/, "google", (slug) => `google.${slug}`],
  [/^grok-/, "xai", (slug) => `xai.${slug}`],
];

/** These leave the choice to whoever runs the agent. */
const NO_CHOICE = /^(inherit|auto|default|fast)$/i;

/** Several words, a product's own model, or OpenCode's `provider/model`. */
const NOT_OURS = /\s|^(composer|flash|pro$|auto-|[\w-]+\/)/;

/** The first of a file's models that can be used. */
export function modelOf(value: unknown, { settings, notices, report }: CardContext): string | undefined {
  const choices = listOf(typeof value === "string" ? value.split("|") : value, "model", report) ?? [];
  const named = choices.filter((choice) => !NO_CHOICE.test(choice));
  const model = named.map((choice) => usableModel(choice, settings)).find(Boolean);
  if (!model && named[0] && !settings.models.forced) notices.push({ code: "unavailable_model", item: named[0] });
  return model;
}

/** Lets the operator's model stand in for a Claude model that has no key. With no such model the call names the key. */
export function softenModel(data: JsonObject, context: CardContext): JsonObject {
  const { flag, configured } = context.settings.models;
  if (!flag && !configured) return data;
  const entries = Object.entries(data);
  return Object.fromEntries(
    entries.map(([key, value]) => [key, fold(key) === "model" ? modelOf(value, context) : value]),
  );
}

/** Our string for a model as an editor's picker shows it, if it can be used with the keys at hand. */
function usableModel(written: string, settings: Settings): string | undefined {
  const slug = written
    .toLowerCase()
    .replace(/^(anthropic|openai|google|xai|github-copilot|opencode)\/|#.*/g, "")
    .replace(/^(gemini.*)\(preview\)/, "$1 preview")
    .replace(/\([^()]*\)|\[[^[\]]*\]/g, "")
    .trim()
    .replace(/\s+/g, "-");
  const family = FAMILIES.find(([pattern]) => pattern.test(slug));
  // With a query, or as one unknown word, it is a model string of ours.
  if (!family || written.includes("?")) return NOT_OURS.test(written) ? undefined : written;
  const [, account, toModel] = family;
  return settings.hasKey(account) ? toModel(slug) : undefined;
}

function claudeModel(slug: string): string {
  const family = /sonnet|opus|haiku|fable/.exec(slug)?.[0] ?? "sonnet";
  if (/^claude-.*-\d{8}$/.test(slug)) return `anthropic.${slug}`;
  const [, major, minor] = /(\d+)(?:[.-](\d+))?/.exec(slug) ?? [];
  // Models before 4.5 are retired or have no undated name, so the family's current one stands in.
  if (!major || Number(`${major}.${minor ?? 0}`) < 4.5) return family;
  return `anthropic.claude-${family}-${major}${minor ? `-${minor}` : ""}`;
}
