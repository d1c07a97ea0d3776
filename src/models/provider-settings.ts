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
  const { inherits, block: own = provider } = entry && isRemote(entry) ? entry : {};
  const parent = inherits ? config.providers[inherits] : undefined;
  const given = [
    ...INHERITED.map((key) => [key, parent?.[key]] as const),
    ...Object.entries(config.providers[own] ?? {}),
    ...Object.entries(overrides),
  ].filter(([, value]) => value !== null && value !== undefined && value !== "");

  const block = providerSchema.safeParse(Object.fromEntries(given));
  if (!block.success) {
    const { path = [], message = "" } = block.error.issues[0] ?? {};
    throw new AgentServeError("no_model", `${message}.`, { place: `setting ${[own, ...path].join(".")}` });
  }
  const options = given.flatMap(([key, value]) => {
    const option = OPTION_KEYS.get(key);
    return option ? [[option, isJsonObject(value) ? value.enabled === true : value] as const] : [];
  });
  return { ...block.data, options: parseOptions(options, `setting ${own}`) };
}

/** Where a provider is, with no slash at the end. The URL may hold a password, so no error quotes it. */
export function baseUrl(provider: string, entry: RemoteProvider, settings: ProviderSettings, env: Env): string {
  const resource = settings.resource_name && `https://${settings.resource_name}.openai.azure.com`;
  const ollama = provider === "generic" && env.OLLAMA_HOST?.trim() && ollamaUrl(env.OLLAMA_HOST.trim());
  const given =
    settings.base_url ||
    resource ||
    env[entry.baseUrlVariable ?? ""] ||
    ollama ||
    entry.baseUrl ||
    regionalUrl(entry, settings, env);
  const url = given.trim().replace(/\/+$/, "");
  if (!/^https?:\/\//i.test(url) || !URL.canParse(url)) {
    const hint = `Set ${entry.baseUrlVariable}, or ${provider}.base_url in the config, to an http:// or https:// address.`;
    throw new AgentServeError("model_failed", `The ${provider} provider has no valid base URL.`, { hint });
  }
  return provider === "tensorzero" ? url.replace(/(\/openai\/v1)?$/, "/openai/v1") : url;
}

function regionalUrl({ api, cloud }: RemoteProvider, settings: ProviderSettings, env: Env): string {
  if (cloud === "aws") {
    const region = awsRegion(settings, env);
    const usual = `https://bedrock-runtime.${region}.amazonaws.com${region.startsWith("cn-") ? ".cn" : ""}`;
    return env.AWS_ENDPOINT_URL_BEDROCK_RUNTIME || env.AWS_ENDPOINT_URL || usual;
  }
  if (cloud !== "vertex") return "";
  const location = vertexLocation(api, settings, env);
  if (location === "global") return "https://aiplatform.googleapis.com";
  return location.includes("-")
    ? `https://${location}-aiplatform.googleapis.com`
    : `https://aiplatform.${location}.rep.googleapis.com`;
}

export function awsRegion({ region }: ProviderSettings, env: Env): string {
  return asRegion(region || env.AWS_REGION || env.AWS_DEFAULT_REGION || "us-east-1", "bedrock.region or AWS_REGION");
}

export function vertexLocation(api: string, { vertex_ai }: ProviderSettings, env: Env): string {
  const own = vertex_ai?.location || (api === "anthropic" && env.ANTHROPIC_VERTEX_LOCATION);
  const shared = env.GOOGLE_CLOUD_LOCATION || env.GOOGLE_CLOUD_REGION || env.CLOUD_ML_REGION || env.VERTEX_REGION;
  return asRegion(own || shared || "global", "vertex_ai.location or GOOGLE_CLOUD_LOCATION");
}

/** A region becomes part of the name of the host that gets the credentials. */
function asRegion(written: string, setting: string): string {
  const region = written.trim().toLowerCase();
  if (/^[a-z][a-z\d-]*$/.test(region)) return region;
  throw new AgentServeError("no_model", `"${written}" is not the name of a region.`, { hint: `Correct ${setting}.` });
}

/** The headers in a variable such as `ANTHROPIC_CUSTOM_HEADERS`. Its values may be secrets, so no error quotes it. */
export function customHeaders(
  { customHeadersVariable: variable = "" }: RemoteProvider,
  env: Env,
): Record<string, string> {
  const lines = (env[variable] ?? "").split("\n").map((line) => line.trim());
  const headers = lines.filter(Boolean).map((line) => {
    const [, name, value = ""] = /^([\w!#$%&'*+.^`|~-]+)[ \t]*:([\t -~]*)$/.exec(line) ?? [];
    if (name) return [name, value.trim()];
    throw new AgentServeError("no_model", 'Each line must be a header, as in "Name: value".', { place: variable });
  });
  return Object.fromEntries(headers);
}

/** Ollama lets `OLLAMA_HOST` leave out the scheme, the host or the port, and it may be an address to bind. */
function ollamaUrl(host: string): string {
  const address = host.replace(/\/+$/, "").replace(/(^|\/\/)(0\.0\.0\.0|\[::\]|(?=:\d+$))/, "$1127.0.0.1");
  if (address.includes("://")) return `${address}/v1`;
  return `http://${address}${/:\d+$/.test(address) ? "" : ":11434"}/v1`;
}
