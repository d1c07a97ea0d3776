import type { JsonObject, JsonSchema } from "../base/json.ts";
import type { AssistantMessage, Message } from "../messages/messages.ts";
import type { ModelChoice } from "../project/cards/card.ts";

export interface ToolSpec {
  readonly name: string;
  readonly description: string;
  readonly inputSchema: JsonSchema;
  /**
   * For a built-in web tool: when the provider's own tool of its name takes its place. `if_on`: if a model option turns
   * that on. `needed`: wherever there is one, as nothing else can do the work. `forbidden`: needed, but it may not run unasked.
   */
  readonly providerTool?: "if_on" | "needed" | "forbidden" | undefined;
}

export interface Usage {
  /** Tokens read from the cache and written to it are among these. */
  inputTokens: number;
  outputTokens: number;
  cachedTokens?: number;
  cacheWriteTokens?: number;
  /** In US dollars. Unset if the price is unknown. */
  costUsd?: number;
}

export interface Delta {
  readonly type: "text" | "thought";
  readonly text: string;
}

/** What the party that called the agent can lend to it. */
export interface Caller {
  /** The caller's Hugging Face token, when the operator chose to pass it on. */
  readonly huggingFaceToken?: string;
  /** The caller's JWT. It may go back to an authorization server to be exchanged, and nowhere else. */
  readonly subjectToken?: string;
  /** Where they reached this server, if its pages for signing in are there. */
  readonly baseUrl?: string | undefined;
  /** MCP's `sampling/createMessage`, sent to the calling client: its params in, its result out. */
  readonly sample?: (params: JsonObject, signal: AbortSignal) => Promise<JsonObject>;
  readonly samplesWithTools?: boolean;
  /** Told of the MCP capabilities without which a model is about to fail, and of the reason that it will give. */
  readonly onLack?: (capabilities: JsonObject, reason: string) => void;
}

export interface ModelRequest {
  readonly system: string;
  readonly messages: readonly Message[];
  /** Names are legal and distinct. Schemas are as their sources wrote them. */
  readonly tools: readonly ToolSpec[];
  /** The reply should call one of the tools. Not every server heeds it, so the agent checks. */
  readonly toolChoice?: "required" | undefined;
  /** The final answer should be JSON of this shape. The agent checks it. */
  readonly outputSchema?: JsonSchema | undefined;
  /** Replaces the card's limit for this call. A reply that reaches this one is returned, marked `cutOff`. */
  readonly maxTokens?: number | undefined;
  readonly signal: AbortSignal;
  readonly caller?: Caller | undefined;
  /** Set only when somebody listens. */
  readonly onDelta?: ((delta: Delta) => void) | undefined;
  /** A retry or a fallback begins, so the deltas so far are void. */
  readonly onRetry?: ((reason: string) => void) | undefined;
  /** Why the reply has not begun, such as a model's download. */
  readonly onProgress?: ((message: string) => void) | undefined;
  /**
   * Called once for each attempt that a provider may bill, failed and cancelled ones too, before `generate` settles.
   * What the provider did not count is estimated.
   */
  readonly onUsage?: ((usage: Usage) => void) | undefined;
  /** Puts the request to the engine of this name. */
  readonly askEngine?: ((name: string, request: ModelRequest) => Promise<EngineReply>) | undefined;
}

/** With no usage, that is estimated. */
export type EngineReply = Pick<ModelReply, "message"> & Partial<Pick<ModelReply, "usage">>;

export interface ModelReply {
  readonly message: AssistantMessage;
  /** Of the attempt that answered, with no price. `onUsage` has the whole account. */
  readonly usage: Usage;
  /** `provider.name` of the model that answered, which may be a fallback. */
  readonly model: string;
  readonly cutOff?: boolean;
  /** Why a reply with no tool calls will not do as an answer. */
  readonly slip?: Slip;
}

/** A call that was left in the text and not made, one that may be only an example, or none where one was required. */
export type Slip = "stray_call" | "possible_call" | "no_call";

export interface Model {
  readonly provider: string;
  readonly name: string;
  /** In tokens, where known. */
  readonly contextWindow?: number | undefined;
  /** It or one of its fallbacks is an engine, so a request needs `askEngine`. */
  readonly hasEngine?: boolean;
  /**
   * One complete reply, after retries and fallbacks. One cut off at the card's limit is a failure.
   * Rejects with the signal's reason, or with `missing_key`, `context_length` or `model_failed`.
   */
  generate(request: ModelRequest): Promise<ModelReply>;
  /** The `provider.name` of this model and of each fallback, where it has no price. */
  unpriced(): Promise<string[]>;
}

/** Turns texts into vectors that lie near each other where the meanings do. */
export interface Embedder {
  /** `provider.name`. */
  readonly id: string;
  /** A vector for each text. Rejects with the signal's reason, `missing_key` or `model_failed`. */
  embed(
    texts: readonly string[],
    options: { readonly isQuery: boolean; readonly signal: AbortSignal },
  ): Promise<number[][]>;
}

export interface Models {
  /** Takes a model string. Rejects if that cannot name an embedding model, or needs a package that is not there. */
  embedder(model: string): Promise<Embedder>;
  /** Needs no key, and loads no provider. Rejects with `no_model`, saying what to set. */
  get(choice: ModelChoice): Promise<Model>;
  /** What a card that names no model gets, and why. Rejects like `get`. */
  automatic(): Promise<{ readonly model: string; readonly reason: string }>;
  /** What would stop a call, such as a missing key. With `connect`, the provider is asked too. */
  check(choice: ModelChoice, options: { readonly connect: boolean }): Promise<string | undefined>;
  close(): Promise<void>;
}
