import type { JsonObject, JsonSchema } from "../../base/json.ts";
import type { Message } from "../../messages/messages.ts";
import type { Budget, ModuleRef, ServerConfig } from "../config/config.ts";
import type { Notice } from "./notices.ts";
import type { Rule } from "./rules.ts";

export type { Effect, Rule } from "./rules.ts";

export type { ModuleRef };

/** An instruction with everything filled in that is known at load. The rest is filled in at each call. */
export type Instruction = readonly InstructionPart[];

export type InstructionPart =
  | string
  | { readonly slot: "currentDate" | "serverInstructions" | "agentSkills" | "roster" }
  /** The run's workspace, which may be a client's or an editor's. */
  | { readonly slot: "workspaceRoot"; readonly ours: string }
  /** `name` is the whole of what the braces hold. */
  | { readonly slot: "caller"; readonly name: string }
  | { readonly slot: "resource"; readonly server: string; readonly uri: string };

export interface Annotations {
  readonly readOnlyHint?: boolean;
  readonly destructiveHint?: boolean;
  readonly idempotentHint?: boolean;
  readonly openWorldHint?: boolean;
}

export interface RequestParams {
  readonly maxTokens?: number;
  readonly temperature?: number;
  readonly topP?: number;
  readonly topK?: number;
  readonly minP?: number;
  readonly presencePenalty?: number;
  readonly frequencyPenalty?: number;
  readonly repetitionPenalty?: number;
  readonly stopSequences?: readonly string[];
  readonly parallelToolCalls?: boolean;
  readonly toolChoice?: "auto" | "required";
  /** Seconds that the provider may stay silent. `Infinity` waits for ever. */
  readonly streamingTimeout?: number;
  readonly responseFormat?: JsonObject;
  readonly serviceTier?: string;
  readonly metadata?: JsonObject;
  readonly maxIterations?: number;
  readonly toolResultMode?: "postprocess" | "passthrough" | "selectable";
  readonly structuredToolPolicy?: "auto" | "always" | "defer" | "no_tools";
  /** `_meta` for upstream calls. */
  readonly mcpMetadata?: JsonObject;
}

/** Any LangChain chat model, of any copy of LangChain. */
export interface ChatModel {
  stream(input: never, options: never): Promise<AsyncIterable<unknown>>;
  bindTools?(tools: never, options: never): Pick<ChatModel, "stream">;
  getLsParams?(options: never): { readonly ls_provider?: string; readonly ls_model_name?: string };
  readonly profile?: { readonly maxInputTokens?: number };
}

/** Which model a card asks for, and how. */
export interface ModelChoice {
  /** A model string, after flags, config and references had their say. Unset: whichever is available. */
  readonly model?: string;
  /** What a model string of the `langchain` provider means. It is behind a function so that no copy of a card holds its keys. */
  readonly chatModel?: (() => ChatModel) | undefined;
  readonly fallbackModels: readonly string[];
  readonly apiKey?: string;
  readonly requestParams: RequestParams;
}

/** An upstream as one card uses it. The lists hold globs; an unset list allows everything. */
export interface ServerUse {
  readonly server: ServerConfig;
  readonly tools?: readonly string[];
  readonly resources?: readonly string[];
  readonly prompts?: readonly string[];
}

export interface HttpToolSpec {
  readonly name: string;
  readonly description: string;
  readonly inputSchema: JsonSchema;
  readonly method: string;
  readonly url: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly body?: unknown;
  readonly timeoutSeconds?: number;
}

export const WEB_TOOLS = ["web_fetch", "web_search"] as const;
/** The documents that an agent can search. */
export interface Knowledge {
  /** Paths and globs from the workspace, with forward slashes. One that starts with `!` leaves out. */
  readonly patterns: readonly string[];
  /** Where they start instead, for a card from a repository. */
  readonly root?: string;
  /** The model string of an embedding model. */
  readonly model?: string;
}

export const BUILTIN_TOOLS = [
  "ls",
  "read_file",
  "write_file",
  "edit_file",
  "delete",
  "glob",
  "grep",
  "execute",
  "task",
  "write_todos",
  ...WEB_TOOLS,
] as const;

export type BuiltinTool = (typeof BUILTIN_TOOLS)[number];

/** One memory for each principal, for each principal and workspace, or for all callers. */
export type MemoryScope = "user" | "project" | "shared";

export type HookName =
  | "before_llm_call"
  | "after_llm_call"
  | "before_tool_call"
  | "after_tool_call"
  | "after_turn_complete"
  | "on_start"
  | "on_shutdown";

export interface CardBase {
  /** A valid tool name, unique among the cards. */
  readonly name: string;
  readonly title?: string;
  readonly description?: string;
  /** Absolute path or URL. Unset for an agent made from flags or in code. */
  readonly source?: string;
  /** From a repository, without `--trust-cards`. Its fields hold nothing that it may not have, and nobody lends it more. */
  readonly isUntrusted?: boolean;
  /** True for exactly one published card. */
  readonly isDefault: boolean;
  readonly toolOnly: boolean;
  readonly inputSchema?: JsonSchema;
  /** It has the `attachments` argument, which `inputSchema` leaves out. */
  readonly attachments?: boolean;
  /** Some string of `inputSchema` has a `contentMediaType`. */
  readonly hasMediaFields?: boolean;
  readonly outputSchema?: JsonSchema;
  readonly annotations?: Annotations;
  readonly requiredScopes: readonly string[];
  /** Scopes, any one of which lets somebody other than the caller approve. Unset: as the agent that called it says. */
  readonly approvers?: readonly string[] | undefined;
  readonly budget: Budget;
  /** Absolute path of the MCP App's page. */
  readonly ui?: string;
}

/** What every card has that talks to a model itself. */
export interface ModelCard extends CardBase, ModelChoice {
  readonly instruction: Instruction;
  /** `in_conversations`: only in one that the caller named or opened. */
  readonly useHistory: boolean | "in_conversations";
  readonly historyTurns?: number | undefined;
  readonly seedMessages: readonly Message[];
}

/** The operator's flags are already applied: what is listed here is granted. */
export interface PlainCard extends ModelCard {
  readonly type: "agent";
  readonly servers: readonly ServerUse[];
  readonly functionTools: readonly ModuleRef[];
  /** Functions, `defineTool` results and LangChain tools of an agent made in code. */
  readonly codeTools: readonly unknown[];
  readonly httpTools: readonly HttpToolSpec[];
  readonly builtinTools: readonly BuiltinTool[];
  /** Set if it may run on an engine: the built-in tools whose work that may do in the workspace with its own. */
  readonly engineTools?: readonly BuiltinTool[] | undefined;
  readonly filesystem: "scratch" | "workspace";
  /** `tools` are the file tools that it has for `/memories/` alone, beside its built-in ones. */
  readonly memory?: { readonly scope: MemoryScope; readonly tools: readonly BuiltinTool[] } | undefined;
  /** Whether the binary results of its tools go to the caller. */
  readonly returnsToolFiles: boolean;
  /** Lists of rules over commands. The strictest list decides. */
  readonly commandRules: readonly (readonly Rule[])[];
  /** The same, over the names of all tools but the built-in ones, whose rules are already applied. */
  readonly toolRules: readonly (readonly Rule[])[];
  /** The sandbox shows the workspace as read-only. */
  readonly hasReadOnlyShell: boolean;
  /** What the card asks for and does not get, which the model is told. */
  readonly withheld: readonly string[];
  /** Paths and globs in the run's workspace. Of `a|b`, the first that is there. */
  readonly instructionFiles: readonly string[];
  /** Set for another product's file. The notices are all in which it differs here from there. */
  readonly foreign?: { readonly product: string; readonly notices: readonly Notice[] };
  /** Absolute folder in which the shell starts. */
  readonly cwd?: string;
  /** Absolute folders that hold skills; a later one wins. */
  readonly skillFolders: readonly string[];
  readonly knowledge?: Knowledge;
  readonly subagentModel?: string;
  readonly hooks: Readonly<Partial<Record<HookName, ModuleRef>>>;
  readonly toolSearch: boolean;
  readonly trimToolHistory: boolean;
  readonly humanInput: boolean;
  /** Globs over the names of tools that wait for a person's approval. */
  readonly approve: readonly string[];
  readonly agents: readonly string[];
  readonly historySource: "none" | "messages" | "child" | "orchestrator";
  readonly historyMergeTarget: "none" | "child" | "orchestrator";
  readonly maxParallel?: number;
  readonly childTimeoutSeconds?: number;
}

export interface ChainCard extends CardBase {
  readonly type: "chain";
  readonly sequence: readonly string[];
  readonly cumulative: boolean;
}

export interface ParallelCard extends CardBase {
  readonly type: "parallel";
  readonly fanOut: readonly string[];
  readonly fanIn?: string;
  readonly includeRequest: boolean;
}

/** An empty instruction means the built-in one. */
export interface RouterCard extends ModelCard {
  readonly type: "router";
  readonly agents: readonly string[];
}

export const RATINGS = ["POOR", "FAIR", "GOOD", "EXCELLENT"] as const;

export interface EvaluatorCard extends CardBase {
  readonly type: "evaluator_optimizer";
  readonly generator: string;
  readonly evaluator: string;
  readonly minRating: (typeof RATINGS)[number];
  readonly maxRefinements: number;
  readonly refinementInstruction?: string;
}

/** An empty instruction means the built-in one. */
export interface PlannerCard extends ModelCard {
  readonly type: "orchestrator" | "iterative_planner";
  readonly agents: readonly string[];
  /** Unset: no limit but the run's. */
  readonly planIterations?: number;
}

export interface MakerCard extends CardBase {
  readonly type: "maker";
  readonly worker: string;
  readonly k: number;
  readonly maxSamples: number;
  readonly matchStrategy: "exact" | "normalized" | "structured";
  readonly redFlagMaxLength?: number;
}

export interface A2aCard extends CardBase {
  readonly type: "a2a";
  readonly url: string;
  readonly transport?: "JSONRPC" | "HTTP+JSON";
  readonly streaming: boolean;
  readonly polling: boolean;
  readonly acceptedOutputModes: readonly string[];
  readonly headers: Readonly<Record<string, string>>;
  readonly relativeCardPath?: string;
  readonly requestTimeoutSeconds: number;
}

/** The user's own compiled LangGraph graph, made with their copy of LangGraph. */
export interface GraphCard extends CardBase {
  readonly type: "graph";
  readonly graph: unknown;
  readonly useHistory: boolean;
  readonly historyTurns?: number | undefined;
}

/** A tool that the operator's `harness_app` registered. It may call these agents. */
export interface AppCard extends CardBase {
  readonly type: "app";
  readonly agents: readonly string[];
  readonly tool: unknown;
}

export type AgentCard =
  | PlainCard
  | ChainCard
  | ParallelCard
  | RouterCard
  | EvaluatorCard
  | PlannerCard
  | MakerCard
  | A2aCard
  | GraphCard
  | AppCard;

/** Whether a call reads the agent's conversation and adds to it. */
export function usesHistory(card: AgentCard, inConversation: boolean): boolean {
  return "useHistory" in card && (card.useHistory === "in_conversations" ? inConversation : card.useHistory);
}

/** The names of the agents that a card calls directly. */
export function membersOf(card: AgentCard): readonly string[] {
  switch (card.type) {
    case "agent":
    case "app":
    case "router":
    case "orchestrator":
    case "iterative_planner":
      return card.agents;
    case "chain":
      return card.sequence;
    case "parallel":
      return card.fanIn ? [...card.fanOut, card.fanIn] : card.fanOut;
    case "evaluator_optimizer":
      return [card.generator, card.evaluator];
    case "maker":
      return [card.worker];
    case "a2a":
    case "graph":
      return [];
  }
}
