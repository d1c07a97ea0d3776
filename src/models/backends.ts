import { AgentServeError } from "../base/errors.ts";
import { isRemote } from "../project/config/providers.ts";
import type { LoadedModels } from "./local/loaded-models.ts";
import type { LocalEmbedder } from "./local-embedder.ts";
import type { Embedder } from "./model.ts";
import { type ModelOptions, snakeCase } from "./model-options.ts";
import { parseModelString } from "./model-string.ts";
import { PROVIDER_TOOLS, withProviderTools } from "./provider-tools.ts";
import { type ModelBackend, type ModelsOptions, resolveTarget, type Target } from "./target.ts";
import type { Transport } from "./transport.ts";

const SAMPLED = ["chat", "responses", "anthropic", "google", "bedrock", "local"];

/** The APIs that have each option. Any other reports it. */
const TAKEN_BY: Partial<Record<keyof ModelOptions, readonly string[]>> = {
  ...PROVIDER_TOOLS,
  xSearch: ["responses"],
  maxTokens: [...SAMPLED, "sampling"],
  temperature: [...SAMPLED, "sampling"],
  topP: SAMPLED,
  reasoning: SAMPLED,
  topK: ["chat", "anthropic", "google", "bedrock", "local"],
  minP: ["chat", "local"],
  presencePenalty: ["chat", "google", "local"],
  frequencyPenalty: ["chat", "google", "local"],
  repetitionPenalty: ["chat", "local"],
  stopSequences: ["chat", "anthropic", "google", "bedrock", "local", "sampling", "langchain"],
  metadata: ["chat", "responses", "anthropic", "bedrock"],
  verbosity: ["chat", "responses"],
  responseFormat: ["chat", "responses"],
  serviceTier: ["chat", "responses", "bedrock"],
  api: ["chat", "responses"],
  transport: [],
  taskBudget: [],
  pollPeriod: [],
};

/** A value that asks for nothing loses nothing. */
function asksForSomething(option: string, value: unknown): boolean {
  if (option === "transport") return value === "ws" || value === "websocket";
  return value !== undefined && value !== false && (typeof value !== "object" || Object.keys(Object(value)).length > 0);
}

/** Loads the code for a kind of model when one is first used, and owns what models of a kind share. */
export class Backends {
  readonly #options: ModelsOptions;
  readonly #warned = new Set<string>();
  readonly #localEmbedders = new Map<string | undefined, LocalEmbedder>();
  #transport: Transport | undefined;
  #loaded: LoadedModels | undefined;

  constructor(options: ModelsOptions) {
    this.#options = options;
  }

  async transport(): Promise<Transport> {
    const { Transport } = await import("./transport.ts");
    this.#transport ??= new Transport(this.#options.env);
    return this.#transport;
  }

  open(target: Target): Promise<ModelBackend> {
    const warn = (message: string): void => this.#warnOnce(`${target.id}: ${message}`);
    return withProviderTools(target, (each) => this.#open(each, warn), warn);
  }

  async #open(target: Target, warn: (message: string) => void): Promise<ModelBackend> {
    const { entry } = target;
    if (entry.api === "test") return (await import("./test-models.ts")).testBackend(target.name);
    const instead = target.chatModel ? " Set it on the chat model." : "";
    for (const [option, apis] of Object.entries(TAKEN_BY)) {
      if (!apis.includes(entry.api) && asksForSomething(option, target.options[option as keyof ModelOptions]))
        warn(`${snakeCase(option)} has no effect here.${instead}`);
    }
    if (target.chatModel)
      return (await import("./langchain/own-model.ts")).ownModelBackend(target, target.chatModel, warn);
    if (isRemote(entry)) {
      const [{ remoteBackend }, transport] = await Promise.all([import("./remote.ts"), this.transport()]);
      return remoteBackend(target, entry, { ...this.#options, transport, warn });
    }
    if (entry.api === "acp") return (await import("./engine-backend.ts")).engineBackend(target, this.#options);
    if (entry.api === "sampling") return (await import("./sampling.ts")).samplingBackend(target, warn);
    const { LoadedModels } = await import("./local/loaded-models.ts");
    this.#loaded ??= new LoadedModels(this.#options);
    return (await import("./local/local-backend.ts")).localBackend(target, this.#loaded, warn);
  }

  async embedder(model: string): Promise<Embedder> {
    const { provider, name } = parseModelString(model);
    if (provider === "local") {
      const { LocalEmbedder } = await import("./local-embedder.ts");
      const embedder = this.#localEmbedders.get(name) ?? new LocalEmbedder(name, this.#options);
      this.#localEmbedders.set(name, embedder);
      return embedder;
    }
    if (!name) {
      const hint = "Write <provider>.<model>, as in openai.text-embedding-3-small.";
      throw new AgentServeError("no_model", "This names no embedding model.", { place: `model "${model}"`, hint });
    }
    const target = resolveTarget(model, { requestParams: {} }, this.#options);
    return (await import("./embeddings.ts")).remoteEmbedder(target, await this.open(target), this.#options);
  }

  async close(): Promise<void> {
    for (const embedder of this.#localEmbedders.values()) embedder.close();
    this.#transport?.close();
    await this.#loaded?.close();
  }

  #warnOnce(message: string): void {
    if (!this.#warned.has(message)) this.#options.log.warn(message);
    this.#warned.add(message);
  }
}
