import type { Price } from "../project/config/config.ts";
import { isRemote, PROVIDERS, readModelKey } from "../project/config/providers.ts";
import type { Counts } from "./meter.ts";
import type { Usage } from "./model.ts";
import type { Target } from "./target.ts";

/** Gives the dollars that one call cost. */
export type Tariff = (usage: Usage & Counts) => number | undefined;

/** The config's price for a model, else its provider's published one. Unset if neither is known. */
export async function tariffOf(target: Target, prices: Readonly<Record<string, Price>>): Promise<Tariff | undefined> {
  const own = prices[target.id.toLowerCase()];
  if (own) return (usage) => costAt(own, usage);

  const listing = listingOf(target);
  if (!listing) return undefined;
  const { calcPrice } = await import("@pydantic/genai-prices");
  const { serviceTier } = target.options;
  const priceContext = serviceTier ? { service_tier: serviceTier } : undefined;
  const tariff: Tariff = ({
    inputTokens,
    outputTokens,
    cachedTokens = 0,
    cacheWriteTokens = 0,
    hourWriteTokens = 0,
  }) => {
    // The library throws if the parts exceed their whole, as a gateway's may.
    const usage = {
      input_tokens: Math.max(inputTokens, cachedTokens + cacheWriteTokens),
      output_tokens: outputTokens,
      cache_read_tokens: cachedTokens,
      cache_write_tokens: cacheWriteTokens,
      cache_write_1h_tokens: Math.min(hourWriteTokens, cacheWriteTokens),
    };
    return calcPrice(usage, listing.model, { providerId: listing.providerId, priceContext })?.total_price;
  };
  // A listing with no rate for tokens says nothing of what a call costs, unless it is marked as free.
  const isKnown = tariff({ inputTokens: 1, outputTokens: 1 }) || target.name.endsWith(":free");
  return isKnown ? tariff : undefined;
}

function costAt(price: Price, usage: Usage & Counts): number {
  const { input, output, cacheRead = input, cacheWrite = input, cacheWrite1h = cacheWrite } = price;
  const { inputTokens, outputTokens, cachedTokens = 0, cacheWriteTokens = 0, hourWriteTokens = 0 } = usage;
  const plain = Math.max(inputTokens - cachedTokens - cacheWriteTokens, 0);
  const writes = (cacheWriteTokens - hourWriteTokens) * cacheWrite + hourWriteTokens * cacheWrite1h;
  return (plain * input + cachedTokens * cacheRead + writes + outputTokens * output) / 1e6;
}

/** Where the price library has this model. With no provider given, it would price a local model as a hosted one. */
function listingOf(target: Target): { providerId: string; model: string } | undefined {
  const { ls_provider: maker = "", ls_model_name: made } = target.chatModel?.getLsParams?.({} as never) ?? {};
  const { provider, name = target.name } = target.chatModel ? { ...readModelKey(maker), name: made } : target;
  const entry = target.chatModel ? PROVIDERS.get(provider) : target.entry;
  if (!entry || !isRemote(entry) || !entry.priceList) return undefined;
  if (provider !== "hf") return { providerId: entry.priceList, model: name.replace(/^(.*\/)?models\//, "") };
  const [model = "", host] = name.split(":");
  return host ? { providerId: `${entry.priceList}_${host}`, model } : undefined;
}
