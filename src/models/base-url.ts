import { AgentServeError } from "../base/errors.ts";
import type { Env } from "../project/config/config.ts";
import type { ProviderSettings } from "./provider-settings.ts";
import type { RemoteProvider } from "./providers.ts";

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
