import type * as z from "zod";
import { AgentServeError } from "../base/errors.ts";
import { isJsonObject, type JsonObject } from "../base/json.ts";
import type { Config } from "../project/config/config.ts";
import { OPTION_KEYS, providerSchema } from "../project/config/provider-schema.ts";
import { type ModelOptions, parseOptions } from "./model-options.ts";
import { isRemote, PROVIDERS } from "./providers.ts";

export type ProviderSettings = z.infer<typeof providerSchema> & { readonly options: ModelOptions };

const INHERITED = ["api_key", "base_url", "default_headers"];

/** A provider's block of the config, checked. `overrides` has the same shape. */
export function providerSettings(provider: string, config: Config, overrides: JsonObject = {}): ProviderSettings {
  const entry = PROVIDERS.get(provider);
  const parent = entry && isRemote(entry) && entry.inherits ? config.providers[entry.inherits] : undefined;
  const given = [
    ...INHERITED.map((key) => [key, parent?.[key]] as const),
    ...Object.entries(config.providers[provider] ?? {}),
    ...Object.entries(overrides),
  ].filter(([, value]) => value !== null && value !== undefined && value !== "");

  const block = providerSchema.safeParse(Object.fromEntries(given));
  if (!block.success) {
    const { path = [], message = "" } = block.error.issues[0] ?? {};
    throw new AgentServeError("no_model", `${message}.`, { place: `setting ${[provider, ...path].join(".")}` });
  }
  const options = given.flatMap(([key, value]) => {
    const option = OPTION_KEYS.get(key);
    return option ? [[option, isJsonObject(value) ? value.enabled === true : value] as const] : [];
  });
  return { ...block.data, options: parseOptions(options, `setting ${provider}`) };
}
