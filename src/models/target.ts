import { AgentServeError } from "../base/errors.ts";
import type { JsonObject } from "../base/json.ts";
import type { Log } from "../base/log.ts";
import type { AssistantMessage } from "../messages/messages.ts";
import type { ModelChoice } from "../project/cards/card.ts";
import type { Config, Env, ModelOverlay } from "../project/config/config.ts";
import { PROVIDERS, type Provider } from "../project/config/providers.ts";
import { knownContextWindow } from "./catalogue.ts";
import type { Meter } from "./meter.ts";
import type { ModelRequest, Usage } from "./model.ts";
import type { ModelOptions } from "./model-options.ts";
import { parseModelString, splitQuery } from "./model-string.ts";
import { type ProviderSettings, providerSettings } from "./provider-settings.ts";

export interface ModelsOptions {
  readonly config: Config;
  readonly env: Env;
  /** What the path of a local model is relative to. Unset: the current folder. */
  readonly workspace?: string | undefined;
  readonly log: Log;
}

/** One model of one provider, with every setting merged. */
export interface Target {
  /** `provider.name`. */
  readonly id: string;
  readonly provider: string;
  readonly entry: Exclude<Provider, { api: "unsupported" }>;
  readonly name: string;
  readonly options: ModelOptions;
  readonly settings: ProviderSettings;
  readonly contextWindow: number | undefined;
}

export interface Reply {
  readonly message: AssistantMessage;
  readonly usage: Usage;
}

/** How a target is reached. */
export interface Backend {
  /** One attempt. It may throw a `TransientFailure`. A reply with no usage is counted by the meter. */
  generate(request: ModelRequest, meter: Meter): Promise<Pick<Reply, "message"> & Partial<Reply>>;
  /** One attempt at another route of the same API, such as that for embeddings. */
  post?(path: string, body: JsonObject, signal: AbortSignal): Promise<JsonObject>;
  /** Throws what a call would. */
  check?(connect: boolean): Promise<void>;
}

/** Where the name says nothing of the window, since whoever runs the server chose it. */
const SELF_HOSTED = new Set(["generic", "openresponses", "sampling"]);

const LOCAL_CONTEXT = 16_384;

/** The model string's options beat the card's, which beat the provider's block. */
export function resolveTarget(
  model: string,
  choice: Pick<ModelChoice, "apiKey" | "requestParams">,
  { config, env }: ModelsOptions,
): Target {
  const [written, query] = splitQuery(model);
  const overlay = Object.hasOwn(config.modelOverlays, written) ? config.modelOverlays[written] : undefined;
  const spec = parseModelString(overlay ? `${overlay.model}${overlay.model.includes("?") ? "&" : "?"}${query}` : model);
  const { provider } = spec;
  const place = `model "${model}"`;
  const entry = PROVIDERS.get(provider) as Provider;
  if (entry.api === "unsupported") {
    throw new AgentServeError("no_model", `The ${provider} provider is not supported.`, { place, hint: entry.instead });
  }
  const overrides = { ...(overlay && settingsOf(overlay)), ...(choice.apiKey && { api_key: choice.apiKey }) };
  const settings = providerSettings(provider, config, overrides);
  if (settings.vertex_ai?.enabled || settings.use_default_azure_credential) {
    const hint = `Remove that setting and give ${provider}.api_key.`;
    throw new AgentServeError("no_model", "Signing in with cloud credentials is not supported.", { place, hint });
  }

  let name = spec.name ?? settings.default_model ?? settings.azure_deployment ?? entry.defaultModel;
  if (name === undefined) {
    const hint = `Write ${provider}.<model>, or set ${provider}.default_model.`;
    throw new AgentServeError("no_model", `The ${provider} provider has no default model.`, { place, hint });
  }
  const router = provider === "hf" && (settings.default_provider ?? env.HF_DEFAULT_PROVIDER);
  if (router && !name.includes(":")) name += `:${router}`;

  const options = { ...settings.options, ...choice.requestParams, ...spec.options };
  const known = provider === "local" ? LOCAL_CONTEXT : SELF_HOSTED.has(provider) ? undefined : knownContextWindow(name);
  return {
    id: `${provider}.${name}`,
    provider,
    entry,
    name,
    options: options.instant ? { ...options, reasoning: false } : options,
    settings,
    contextWindow: options.context ?? known,
  };
}

/** An endpoint that takes no key is sent a stand-in, never the provider's own. */
function settingsOf({ baseUrl, apiKey, headers, contextWindow }: ModelOverlay): JsonObject {
  return {
    base_url: baseUrl,
    api_key: apiKey === "" ? "none" : apiKey,
    default_headers: headers,
    context_window: contextWindow,
  };
}
