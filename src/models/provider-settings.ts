import type * as z from "zod";
import { AgentServeError } from "../base/errors.ts";
import { isJsonObject, type JsonObject } from "../base/json.ts";
import type { Config, Env } from "../project/config/config.ts";
import { OPTION_KEYS, providerSchema } from "../project/config/provider-schema.ts";
import type { RemoteProvider } from "../project/config/providers.ts";
import { isRemote, PROVIDERS } from "../project/config/providers.ts";
import { type ModelOptions, parseOptions } from "./model-options.ts";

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

/** Where a provider is, with no slash at the end. The URL may hold a password, so no error quotes it. */
export function baseUrl(provider: string, entry: RemoteProvider, settings: ProviderSettings, env: Env): string {
  const resource = settings.resource_name && `https://${settings.resource_name}.openai.azure.com`;
  const ollama = provider === "generic" && env.OLLAMA_HOST?.trim() && ollamaUrl(env.OLLAMA_HOST.trim());
  const given = settings.base_url || resource || env[entry.baseUrlVariable ?? ""] || ollama || entry.baseUrl || "";
  const url = given.trim().replace(/\/+$/, "");
  if (!/^https?:\/\//i.test(url) || !URL.canParse(url)) {
    const hint = `Set ${entry.baseUrlVariable}, or ${provider}.base_url in the config, to an http:// or https:// address.`;
    throw new AgentServeError("model_failed", `The ${provider} provider has no valid base URL.`, { hint });
  }
  return provider === "tensorzero" ? url.replace(/(\/openai\/v1)?$/, "/openai/v1") : url;
}

/** Ollama lets `OLLAMA_HOST` leave out the scheme, the host or the port, and it may be an address to bind. */
function ollamaUrl(host: string): string {
  const address = host.replace(/\/+$/, "").replace(/(^|\/\/)(0\.0\.0\.0|\[::\]|(?=:\d+$))/, "$1127.0.0.1");
  if (address.includes("://")) return `${address}/v1`;
  return `http://${address}${/:\d+$/.test(address) ? "" : ":11434"}/v1`;
}
