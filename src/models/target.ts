import { AgentServeError, choiceHint } from "../base/errors.ts";
import type { JsonObject } from "../base/json.ts";
import type { Log } from "../base/log.ts";
import type { AssistantMessage } from "../messages/messages.ts";
import type { ChatModel, ModelChoice } from "../project/cards/card.ts";
import type { Config, Env, ModelOverlay } from "../project/config/config.ts";
import { KNOWN_ENGINES } from "../project/config/engines.ts";
import { isRemote, PROVIDERS, type Provider, type RemoteProvider } from "../project/config/providers.ts";
import { knownContextWindow } from "./catalogue.ts";
import type { AttemptMeter } from "./meter.ts";
import type { ModelRequest, Usage } from "./model.ts";
import type { ModelOptions } from "./model-options.ts";
import { parseModelString, splitQuery } from "./model-string.ts";
import { customHeaders, type ProviderSettings, providerSettings } from "./provider-settings.ts";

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
  /** Of the `langchain` provider. */
  readonly chatModel?: ChatModel | undefined;
}

export interface BackendReply {
  readonly message: AssistantMessage;
  readonly usage: Usage;
}

/** How a target is reached. */
export interface ModelBackend {
  /** One attempt. It may throw a `TransientFailure`. A reply with no usage is counted by the meter. */
  generate(request: ModelRequest, meter: AttemptMeter): Promise<Pick<BackendReply, "message"> & Partial<BackendReply>>;
  /** One attempt at another route of the same API, such as that for embeddings. With no body, it is a GET. */
  post?(path: string, body: JsonObject | undefined, signal: AbortSignal): Promise<JsonObject>;
  /** Throws what a call would. */
  check?(connect: boolean): Promise<void>;
}

/** Where the name says nothing of the window, since whoever runs the server chose it. */
const SELF_HOSTED = new Set(["generic", "openresponses", "sampling", "acp"]);

const LOCAL_CONTEXT = 16_384;

/** The model string's options beat the card's, which beat the provider's block. */
export function resolveTarget(
  model: string,
  choice: Pick<ModelChoice, "apiKey" | "requestParams" | "chatModel">,
  { config, env }: ModelsOptions,
): Target {
  const [written, query] = splitQuery(model);
  const overlay = Object.hasOwn(config.modelOverlays, written) ? config.modelOverlays[written] : undefined;
  const spec = parseModelString(overlay ? `${overlay.model}${overlay.model.includes("?") ? "&" : "?"}${query}` : model);
  const { provider } = spec;
  const place = `model "${model}"`;
  const listed = PROVIDERS.get(provider) as Provider;
  if (listed.api === "unsupported") {
    throw new AgentServeError("no_model", `The ${provider} provider is not supported.`, {
      place,
      hint: listed.instead,
    });
  }
  const chatModel = listed.api === "langchain" ? choice.chatModel?.() : undefined;
  if (listed.api === "langchain" && !chatModel) {
    const hint = "Write defineAgent({ model: new ChatSomething() }).";
    throw new AgentServeError("no_model", "A LangChain chat model can be given only in code.", { place, hint });
  }
  const overrides = { ...(overlay && settingsOf(overlay)), ...(choice.apiKey && { api_key: choice.apiKey }) };
  const settings = providerSettings(provider, config, overrides);

  let name = spec.name ?? settings.default_model ?? settings.azure_deployment ?? listed.defaultModel;
  if (provider === "acp") name = engineNamed(name ?? "", config, place);
  if (name === undefined) {
    const hint = `Write ${provider}.<model>, or set ${provider}.default_model.`;
    throw new AgentServeError("no_model", `The ${provider} provider has no default model.`, { place, hint });
  }
  const router = provider === "hf" && (settings.default_provider ?? env.HF_DEFAULT_PROVIDER);
  if (router && !name.includes(":")) name += `:${router}`;

  const options = { ...settings.options, ...choice.requestParams, ...spec.options };
  const known = provider === "local" ? LOCAL_CONTEXT : SELF_HOSTED.has(provider) ? undefined : knownContextWindow(name);
  const target: Target = {
    id: `${provider}.${name}`,
    provider,
    entry: listed,
    name,
    options: options.instant ? { ...options, reasoning: false } : options,
    settings,
    contextWindow: options.context ?? chatModel?.profile?.maxInputTokens ?? known,
    chatModel,
  };
  // An overlay's own server is no place for the headers and cloud credentials that are meant for the provider's.
  return isRemote(listed) ? routed(target, listed, overlay?.baseUrl ? undefined : env) : target;
}

function engineNamed(written: string, { acpAgents }: Config, place: string): string {
  const names = [...new Set([...Object.keys(acpAgents), ...KNOWN_ENGINES.keys()])];
  const name = names.find((one) => one.toLowerCase() === written.toLowerCase());
  if (name) return name;
  const hint = `${choiceHint(written, names)} Add any other under acp_agents in the config.`;
  throw new AgentServeError("no_model", written ? `There is no engine "${written}".` : "Write acp.<engine>.", {
    place,
    hint,
  });
}

/** The settings may move a model to Vertex AI or to another of its provider's APIs. */
function routed(target: Target, entry: RemoteProvider, env: Env | undefined): Target {
  const { provider, name, options, settings } = target;
  const { vertex_ai: vertex } = settings;
  if (entry.cloud === "vertex" || (env && vertex?.enabled && (provider === "google" || provider === "anthropic"))) {
    const isClaude = entry.api === "anthropic" || /(^|\/)claude-/.test(name);
    const base_url = vertex?.base_url || (vertex?.enabled || !env ? settings.base_url : undefined);
    return {
      ...target,
      entry: PROVIDERS.get(isClaude ? "anthropic-vertex" : "vertex") as RemoteProvider,
      settings: { ...settings, base_url, api_key: vertex?.access_token },
    };
  }
  const hasBoth = entry.api === "chat" || entry.api === "responses";
  return {
    ...target,
    entry: hasBoth && options.api ? { ...entry, api: options.api } : entry,
    settings: { ...settings, default_headers: { ...(env && customHeaders(entry, env)), ...settings.default_headers } },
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
