import picomatch from "picomatch";
import { once } from "../base/once.ts";
import type { PlainCard } from "../project/cards/card.ts";
import { withKey } from "./automatic.ts";
import type { ToolSpec } from "./model.ts";
import { type ModelBackend, type ModelsOptions, resolveTarget, type Target } from "./target.ts";

/** Options that turn on a provider's own tool, and the APIs that have it. */
export const PROVIDER_TOOLS = {
  webSearch: ["responses", "anthropic", "google"],
  webFetch: ["anthropic", "google"],
} as const satisfies Record<string, readonly string[]>;

/** Other providers speak these APIs with no search behind them, and Gemini before 3 cannot search beside functions. */
const SEARCHING = /^((anthropic|responses|xai)\.|google\.(?!gemini-[12]\b))/;

const NO_SEARCH =
  "web_search is withheld, as it has no search provider. Name a server in the config's web.search, or use a model of anthropic, responses, google or xai.";
const UNAPPROVABLE =
  "web_search is withheld, as a provider's own search cannot wait for approval. Name a server in the config's web.search.";

/** Whether the provider searches the web for this model, when an agent has `web_search` and no upstream for it. */
function providerSearches(target: Target): boolean {
  return isOn(target, "webSearch") || (target.options.webSearch !== false && SEARCHING.test(target.id));
}

function isOn({ options, entry }: Target, option: keyof typeof PROVIDER_TOOLS): boolean {
  return options[option] === true && PROVIDER_TOOLS[option].some((api) => api === entry.api);
}

/** Why this card's `web_search` would search nothing. It asks no server, and Ollama and `local` cannot search anyway. */
export async function lacksSearch(card: PlainCard, options: ModelsOptions): Promise<string | undefined> {
  if (!card.builtinTools.includes("web_search") || options.config.web.search) return undefined;
  if (card.approve.some((glob) => picomatch.isMatch("web_search", glob, { bash: true, nocase: true })))
    return UNAPPROVABLE;
  try {
    const model = card.model ?? (await withKey(options))?.model;
    return model && providerSearches(resolveTarget(model, card, options)) ? undefined : NO_SEARCH;
  } catch {
    return NO_SEARCH;
  }
}

/**
 * Lets a provider's own web tools take the place of the built-in ones. It is decided for each model, as a fallback
 * may be another provider's.
 */
export async function withProviderTools(
  target: Target,
  open: (target: Target) => Promise<ModelBackend>,
  warn: (message: string) => void,
): Promise<ModelBackend> {
  const backend = await open(target);
  const searching = once(() => open({ ...target, options: { ...target.options, webSearch: true } }));
  const stays = ({ name, providerTool }: ToolSpec): boolean =>
    !providerTool || (providerTool === "if_on" && !isOn(target, name === "web_search" ? "webSearch" : "webFetch"));
  const generate: ModelBackend["generate"] = async (given, meter) => {
    const request = { ...given, tools: given.tools.filter(stays) };
    const need = given.tools.find(({ providerTool = "if_on" }) => providerTool !== "if_on")?.providerTool;
    if (!need || isOn(target, "webSearch")) return backend.generate(request, meter);
    if (need === "needed" && providerSearches(target)) return (await searching()).generate(request, meter);
    warn(need === "needed" ? NO_SEARCH : UNAPPROVABLE);
    const system = `${request.system}\n\nYou have no web_search tool here. If the task needs a search, say so.`;
    return backend.generate({ ...request, system }, meter);
  };
  return {
    ...backend,
    generate: (request, meter) =>
      request.tools.some((tool) => tool.providerTool) ? generate(request, meter) : backend.generate(request, meter),
  };
}
