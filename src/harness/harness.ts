import type { JsonObject, JsonSchema } from "../base/json.ts";
import type { Log } from "../base/log.ts";
import type { Block, Message } from "../messages/messages.ts";
import type { Caller, ToolSpec } from "../models/model.ts";
import type { AgentCard, Annotations } from "../project/cards/card.ts";
import type { Project } from "../project/project.ts";
import type { RunEvent, RunResult, RunView } from "../run/view.ts";
import type { UpstreamState } from "../tools/sources.ts";
import type { Answer, Ask, Host } from "../tools/tool.ts";

export type { Answer, Ask, Caller, Host };

export type InstanceScope = "shared" | "connection" | "request";

export interface Principal {
  readonly name: string;
  /** Unset: every scope, as for the operator or when nobody has to sign in. */
  readonly scopes?: readonly string[] | undefined;
}

export const ANONYMOUS: Principal = { name: "anonymous" };

export interface HarnessOptions {
  readonly project: Project;
  readonly log: Log;
  /** `shared` if unset. */
  readonly scope?: InstanceScope | undefined;
  /** `memory`, `sqlite:<file>` or `postgres://…`. SQLite in home if unset, or memory with no home. */
  readonly store?: string | undefined;
  /** Go on with the last `shared` history. */
  readonly resume?: boolean | undefined;
  /** Take up the stored runs of dead processes. For servers, not for one-off commands. */
  readonly adoptRuns?: boolean | undefined;
  /** Whoever reads the log also sees each call fail, and needs no warning that it will. */
  readonly attended?: boolean | undefined;
  readonly idleTimeoutSeconds?: number | undefined;
  readonly retentionSeconds?: number | undefined;
  readonly maxRuns?: number | undefined;
  readonly maxQueued?: number | undefined;
  /** For each principal. */
  readonly rateLimit?: { readonly runs: number; readonly seconds: number } | undefined;
  readonly observers?: readonly RunObserver[] | undefined;
}

/** Logs, metrics and traces. Called as each run begins, with the caller's trace context. */
export type RunObserver = (
  run: RunView,
  trace: Readonly<Record<string, string>> | undefined,
) => {
  onEvent(event: RunEvent): void;
  /** The context to pass to an upstream that this step calls. */
  traceOf?(stepId: string): Readonly<Record<string, string>>;
};

/** A published agent, known from the cards alone. The same object until a reload. */
export interface AgentInfo {
  readonly name: string;
  readonly title: string | undefined;
  readonly description: string;
  readonly type: AgentCard["type"];
  readonly isDefault: boolean;
  readonly inputSchema: JsonSchema;
  readonly outputSchema: JsonSchema | undefined;
  readonly annotations: Annotations;
  /** Whether it, or an agent that it calls, may wait for a person. */
  readonly canPause: boolean;
  readonly ui: string | undefined;
}

/** What the model of one agent sees. It holds no key. */
export interface AgentDetails {
  readonly name: string;
  readonly type: AgentCard["type"];
  readonly source: string | undefined;
  readonly instruction: string;
  readonly model: string | undefined;
  readonly tools: readonly (ToolSpec & { readonly source: string; readonly tokens: number })[];
  /** The agents that it calls, and theirs, in order. */
  readonly members: readonly AgentOutline[];
  /** What would stop a call: no model, a missing key, an upstream that is down. */
  readonly problems: readonly string[];
}

export interface AgentOutline {
  readonly name: string;
  readonly type: AgentCard["type"];
  /** Its part in its parent: `step`, `fan_out`, `fan_in`, `generator`, `evaluator`, `worker` or `agent`. */
  readonly role: string;
  readonly members: readonly AgentOutline[];
}

/** What a front knows of the caller. The harness applies the scope to it. */
export interface InstanceRef {
  /** A session's id from `sessions`. Counts in `connection` scope. */
  readonly session?: string | undefined;
  /** Any name for a connection that has no session, such as stdio. Counts in `connection` scope. */
  readonly connection?: string | undefined;
  /** A conversation's id, or `true` for a new one. Counts in every scope. */
  readonly conversation?: string | true | undefined;
  /** Any name that the program chooses, begun on first use. Counts in every scope. */
  readonly key?: string | undefined;
}

export interface RunRequest {
  /** The default agent if unset. */
  readonly agent?: string | undefined;
  /** Arguments for the agent's input schema, or a user message as it is. */
  readonly input: { readonly arguments: JsonObject } | { readonly content: readonly Block[] };
  readonly instance?: InstanceRef | undefined;
  readonly principal: Principal;
  /** `mcp`, `acp`, `a2a`, `rest`, `terminal` or `library`. */
  readonly front: string;
  /** Cancels the run, until it is detached. */
  readonly signal?: AbortSignal | undefined;
  /** Never called before `run` has resolved. */
  readonly onEvent?: ((event: RunEvent) => void) | undefined;
  /** Ask for `text` and `thought` events. */
  readonly stream?: boolean | undefined;
  /** It may be detached, so checkpoint it. Nothing is written until it is. */
  readonly detachable?: boolean | undefined;
  /** Every tool needs approval, as if the card said `approve: ["*"]`. */
  readonly approveAll?: boolean | undefined;
  readonly caller?: Caller | undefined;
  readonly host?: Host | undefined;
  readonly trace?: Readonly<Record<string, string>> | undefined;
  readonly data?: JsonObject | undefined;
}

export interface Run {
  readonly id: string;
  readonly conversationId: string | undefined;
  /** Never rejects. When it resolves, the turn is stored. */
  readonly result: Promise<RunResult>;
  /** Stores the run and unties it from its signal. Once this resolves, it survives a crash. */
  detach(): Promise<void>;
}

/**
 * Runs of any process on the store. Another principal's do not exist: `unknown_run`.
 * `"operator"` stands for whoever can open the store, and sees all.
 */
export interface Runs {
  get(id: string, principal: Principal | "operator"): Promise<RunView>;
  /** Newest first: stored ones, and the latest of this process. */
  list(principal: Principal | "operator", options?: { limit?: number }): Promise<RunView[]>;
  /** The run once it has finished or waits for a person, or as it stands when the time is up or the signal fires. */
  wait(id: string, principal: Principal, options: { seconds: number; signal?: AbortSignal }): Promise<RunView>;
  /** The steps and open questions so far as events, then the rest. Resolves after `finished`, or on the signal. */
  follow(id: string, principal: Principal, onEvent: (event: RunEvent) => void, signal: AbortSignal): Promise<void>;
  /** Tells of each run of this process that begins or changes. Gives the way to stop. */
  watch(principal: Principal, onChange: (run: RunView) => void): () => void;
  cancel(id: string, principal: Principal | "operator"): Promise<void>;
  /**
   * Answers the question named, or the oldest. Only a person may accept an approval: `forbidden`.
   * Also rejects with `not_waiting`, and with `invalid_input` if the content does not fit the form.
   */
  answer(
    id: string,
    principal: Principal | "operator",
    reply: { questionId?: string | undefined; answer: Answer; by: "person" | "model" },
  ): Promise<void>;
}

/** Sessions end when closed or idle. With PostgreSQL, every replica finds them. */
export interface Sessions {
  /** Gives the new id. Rejects with `overloaded` at the limit. */
  open(principal: Principal, data: JsonObject): Promise<string>;
  /** Its data, if it is alive and theirs. This counts as use, and so does a call in progress. */
  find(id: string, principal: Principal): Promise<JsonObject | undefined>;
  close(id: string, principal: Principal): Promise<void>;
  /** Tells of each session that this process lets go of. Gives the way to stop. */
  onEnd(listener: (id: string) => void): () => void;
}

interface ConversationInfo {
  readonly id: string;
  readonly data: JsonObject;
  readonly updatedAt: number;
}

/** Methods reject with `unknown_conversation`. */
export interface Conversations {
  /** Gives the new id. It is stored with its first turn. */
  create(principal: Principal, data: JsonObject): Promise<string>;
  /** Stores new data for an id that `create` gave, even one that has since been let go for having no turn. */
  keep(id: string, principal: Principal, data: JsonObject): Promise<void>;
  list(principal: Principal): Promise<ConversationInfo[]>;
  /** Its data, and each agent's history. */
  read(id: string, principal: Principal): Promise<ConversationInfo & { histories: Record<string, readonly Message[]> }>;
  clear(id: string, principal: Principal): Promise<void>;
}

export interface HarnessStats {
  readonly running: number;
  readonly queued: number;
  readonly waiting: number;
  readonly sessions: number;
  readonly upstreams: readonly UpstreamState[];
}

/** The one object that every front calls. Making it loads no model, graph, upstream or store. */
export interface Harness {
  readonly scope: InstanceScope;
  readonly retentionSeconds: number;
  /** Whether other replicas may serve the same callers. */
  readonly replicated: boolean;
  /** The project as last loaded well. Its `errors` are those of the last attempt. */
  readonly project: Project;
  /** Those that this principal may call. The same array until a reload. */
  agents(principal: Principal): readonly AgentInfo[];
  /** Connects to the agent's upstreams. With `connect`, its provider is asked too. */
  describe(
    agent: string,
    principal: Principal | "operator",
    options?: { connect?: boolean; host?: Host },
  ): Promise<AgentDetails>;
  /**
   * Starts a run. A refusal rejects, with `unknown_agent`, `invalid_input`, `unknown_conversation`, `overloaded`,
   * `rate_limited`, `shutting_down` or `store_failed`. Whatever fails later is in the result.
   */
  run(request: RunRequest): Promise<Run>;
  readonly runs: Runs;
  readonly sessions: Sessions;
  readonly conversations: Conversations;
  /**
   * For servers, before they serve: loads `harness_app`, runs `on_start` hooks and checks a store that was named,
   * rejecting if any fails. Then, in the background, it warns of missing models and keys, and adopts runs.
   */
  start(): Promise<void>;
  /** Serves these cards from now on. Running calls finish on the old ones, and histories stay. */
  reload(project: Project): void;
  onReload(listener: () => void): () => void;
  /** Rejects, with the cause, while draining or while the store is away. */
  ready(): Promise<void>;
  stats(): HarnessStats;
  /** Takes no new runs, and waits this long for the others. Stored ones are then handed over, the rest cancelled. */
  drain(seconds: number): Promise<void>;
  /** Drains at once, and ends every upstream and child process. */
  close(): Promise<void>;
}
