import type { JsonObject, JsonSchema } from "../base/json.ts";
import type { Log } from "../base/log.ts";
import type { SpendLimit } from "../base/spend-limit.ts";
import type { Block, Message } from "../messages/messages.ts";
import type { Caller, ToolSpec } from "../models/model.ts";
import type { AgentCard, Annotations } from "../project/cards/card.ts";
import type { Project } from "../project/project.ts";
import type { OutputFile } from "../run/output-files.ts";
import type { Entry, MemoryKey, Question, RecordLevel, RunResult } from "../run/record.ts";
import type { InstanceRef, Principal, RunRequest } from "../run/request.ts";
import type { PassingEvent, RunEvent, RunSummary, RunView, WholeStep } from "../run/view.ts";
import type { AuditFilter, Dimension, UsageFilter } from "../store/ledger.ts";
import type { Memory, RunFilter } from "../store/store.ts";
import type { Connections, UpstreamState } from "../tools/sources.ts";
import type { Answer, Ask, Host } from "../tools/tool.ts";

export { AUDIT_KINDS, DIMENSIONS, dayOf } from "../store/ledger.ts";
export type { Answer, Ask, Caller, Host, InstanceRef, Memory, Principal, RunRequest };

export type InstanceScope = "shared" | "connection" | "request";

/** `"operator"` stands for whoever can open the store, and sees all. */
export type Asker = Principal | "operator";

export const ANONYMOUS: Principal = { name: "anonymous" };

export interface HarnessOptions {
  readonly project: Project;
  readonly log: Log;
  /** `shared` if unset. */
  readonly scope?: InstanceScope | undefined;
  /** `memory`, `sqlite:<file>` or `postgres://…`. SQLite in home if unset, or memory with no home. */
  readonly store?: string | undefined;
  /** Config's `record` if unset, or else `content`, and `off` in `request` scope. */
  readonly record?: RecordLevel | undefined;
  /** Only the records of finished runs go to the store. Conversations and waiting runs end with the process. */
  readonly recordsOnly?: boolean | undefined;
  /** Callers are on this machine, so a file that a result links to is also copied to a real path. */
  readonly copiesFiles?: boolean | undefined;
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
  /** The shell line that does `agent-serve runs <words>` on this store, from any folder. */
  readonly runsCommand?: ((words: string) => string) | undefined;
  /** For each principal. */
  readonly spendLimit?: readonly SpendLimit[] | undefined;
  /** Its runs are tests, which no spend limit counts. Knowledge is indexed only once a test searches it. */
  readonly isTest?: boolean | undefined;
  /** Principals' names, and `group:<name>`. */
  readonly admins?: readonly string[] | undefined;
  readonly auditRetentionSeconds?: number | undefined;
  readonly observers?: readonly RunObserver[] | undefined;
}

/** Logs, metrics and traces. Called as each run begins, with the caller's trace context. */
export type RunObserver = (
  run: RunSummary,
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
  /** Whether the schema's `attachments` is the one that `attachments: true` adds. */
  readonly takesAttachments: boolean;
  readonly outputSchema: JsonSchema | undefined;
  readonly annotations: Annotations;
  /** Whether it, or an agent that it calls, may wait for a person. */
  readonly canPause: boolean;
  /** It remembers earlier turns only in a conversation that its caller named or opened. */
  readonly needsConversation: boolean;
  /** Whether its result may have files. */
  readonly givesFiles: boolean;
  /** Whether it, or an agent that it calls, has tools that write under `/outputs/`. */
  readonly writesFiles: boolean;
  /** Whether its result may have sources. */
  readonly hasKnowledge: boolean;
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

export interface RunHandle {
  readonly id: string;
  readonly conversationId: string | undefined;
  /** Never rejects. When it resolves, the turn is stored. */
  readonly result: Promise<RunResult>;
  view(): RunView;
  /** The files of its result, once it has one. */
  files(): readonly OutputFile[];
  /**
   * Stores the run and unties it from its signal. Once this resolves, it survives a crash. If it rejects, the run has
   * been cancelled: a caller who is told of a failure never learns its id, so it must not go on.
   */
  detach(): Promise<void>;
  /** The same, for a caller who is still there. A failure is logged, and the run goes on in this process alone. */
  tryDetach(): Promise<void>;
}

interface RunQuery extends Omit<RunFilter, "before" | "limit"> {
  readonly limit?: number | undefined;
  /** The `nextCursor` of the page before. */
  readonly cursor?: string | undefined;
  /** The caller is shown the runs' questions. */
  readonly shows?: boolean;
}

/** All that an approver sees of a run. */
export interface WaitingApproval {
  readonly run: Pick<RunSummary, "id" | "agent" | "principal" | "updatedAt">;
  readonly question: Question & { readonly kind: "approval" };
}

/** With no id: the oldest open question, if it is the run's first or a caller has been shown it. */
export interface WhichQuestion {
  readonly questionId?: string | undefined;
  readonly kind?: "approval" | undefined;
}

/**
 * Runs of any process on the store. Another principal's do not exist: `unknown_run`. The questions that `get`, `wait`
 * and `follow` give count as shown to the caller.
 */
export interface Runs {
  get(id: string, asker: Asker): Promise<RunView>;
  /** `get`, for a view that the caller will not see. */
  peek(id: string, asker: Asker): Promise<RunView>;
  /** Also rejects with `not_recorded`. */
  step(id: string, stepId: string, asker: Asker): Promise<WholeStep>;
  /** The whole record. Also rejects with `not_recorded`. */
  record(id: string, asker: Asker): Promise<readonly Entry[]>;
  /** A file of its result. One that is not there is `unknown_run` too. */
  file(id: string, name: string, asker: Asker): Promise<OutputFile>;
  /** Newest first: stored ones, and the latest of this process. Only the operator can name another `principal`. */
  list(asker: Asker, query?: RunQuery): Promise<{ runs: RunSummary[]; nextCursor: string | undefined }>;
  /** The run once it has finished or waits for a person, or as it stands when the time is up or the signal fires. */
  wait(id: string, asker: Asker, options: { seconds: number; signal?: AbortSignal }): Promise<RunView>;
  /** The steps, plan and open questions so far as events, then the rest. Resolves after `finished`, or on the signal. */
  follow(id: string, asker: Asker, onEvent: (event: RunEvent) => unknown, signal: AbortSignal): Promise<void>;
  /** Tells of each run of this process that begins or changes, and of what no record keeps. Gives the way to stop. */
  watch(
    principal: Principal,
    onChange: (run: RunSummary) => void,
    onDelta?: (runId: string, delta: PassingEvent) => void,
  ): () => void;
  /** What holds up a run that is queued in this process. `runId` is the run ahead of it, if that is its caller's. */
  queueOf(id: string): { reason: string; runId?: string | undefined } | undefined;
  cancel(id: string, asker: Asker): Promise<void>;
  /** The approvals that the principal may give, oldest first. They count as shown. */
  approvals(principal: Principal): Promise<WaitingApproval[]>;
  /**
   * Ties the principal's key to one run. If the key is new, `start` is called with the id that the run must take, and
   * the run is stored. Otherwise this gives the earlier run's id. Rejects with `invalid_input` for another request.
   */
  once(
    key: { principal: Principal; name: string; request: unknown },
    start: (id: string) => Promise<RunHandle>,
  ): Promise<RunHandle | string>;
  /** The question that an answer would go to. With `kind`, an approver may ask about another's run. Rejects with `not_waiting`, or `forbidden` for want of a scope. */
  question(id: string, asker: Asker, which?: WhichQuestion): Promise<Question>;
  /**
   * Answers that question, and gives it. Only a person may accept an approval: `forbidden`. Also rejects with
   * `invalid_input` if the content does not fit the form.
   */
  answer(
    id: string,
    asker: Asker,
    reply: WhichQuestion & { answer: Answer; by: "person" | "model" },
  ): Promise<Question>;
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

export interface ConversationInfo {
  /** Its id, or the key that a program gave it. */
  readonly id: string;
  /** The agent that was called first, and the start of that message. Unset if an earlier release began it. */
  readonly agent: string | undefined;
  readonly title: string | undefined;
  readonly createdAt: number | undefined;
  readonly updatedAt: number;
}

/** What the caller sent, or the answer that they got. The run has the steps between the two. */
export interface ConversationMessage {
  readonly role: "user" | "assistant";
  readonly agent: string;
  /** The text of `content`. */
  readonly text: string;
  readonly content: readonly Block[];
  readonly runId: string | undefined;
}

export interface Conversation extends ConversationInfo {
  readonly messages: readonly ConversationMessage[];
}

interface ConversationQuery {
  /** A program's own keys count as ids. They can be guessed, so no remote caller may use them. */
  readonly keyed?: boolean | undefined;
  readonly limit?: number | undefined;
  readonly cursor?: string | undefined;
}

/** Methods reject with `unknown_conversation`. */
export interface Conversations {
  /** Gives the new id. It is stored with its first turn. */
  create(principal: Principal, data: JsonObject): Promise<string>;
  /** Stores new data for an id that `create` gave, even one that has since been let go for having no turn. */
  keep(id: string, principal: Principal, data: JsonObject): Promise<void>;
  /** Last used first. */
  list(
    principal: Principal,
    query?: ConversationQuery,
  ): Promise<{ conversations: (ConversationInfo & { data: JsonObject })[]; nextCursor: string | undefined }>;
  /** Its data, and each agent's history as its model gets it. */
  read(id: string, principal: Principal): Promise<{ data: JsonObject; histories: Record<string, readonly Message[]> }>;
  /** All that was said, also what compaction has since taken from the histories. */
  transcript(id: string, principal: Principal, query?: Pick<ConversationQuery, "keyed">): Promise<Conversation>;
  /** Cancels its unfinished runs first. Their records stay. */
  delete(id: string, principal: Principal, query?: Pick<ConversationQuery, "keyed">): Promise<void>;
  clear(id: string, principal: Principal): Promise<void>;
}

/** What agents keep under `/memories/`. Only the operator reaches another principal's, or one that all share. */
export interface Memories {
  read(asker: Asker, filter: Partial<MemoryKey>): AsyncIterable<Memory>;
  clear(asker: Asker, key: MemoryKey): Promise<void>;
}

export type AdminAction =
  "list_runs" | "read_run" | "cancel_run" | "replay_run" | "read_usage" | "read_audit" | "reload";

/** It holds nothing that the caller wrote. */
export interface RefusedRequest {
  readonly code: string;
  readonly principal?: string | undefined;
  readonly agent?: string | undefined;
  readonly front?: string | undefined;
  readonly action?: AdminAction | "approve" | undefined;
  readonly run_id?: string | undefined;
  readonly address?: string | undefined;
}

/** What one group used, under the names by which it is shown. Only model calls have a model, so rows by model lack the rest. */
export interface UsageRow extends Partial<Record<Dimension, string>> {
  runs?: number;
  failures?: number;
  /** Without the time spent waiting for a person. */
  mean_duration_ms?: number;
  tool_calls?: number;
  model_calls: number;
  input_tokens: number;
  output_tokens: number;
  cached_tokens: number;
  /** Of the calls that have a price. Null if none has. */
  cost_usd: number | null;
  unpriced_calls: number;
}

/** A limit as it is shown. That of `*` is for each principal who is not named, so it has spent nothing itself. */
export interface LimitRow {
  readonly kind: string;
  readonly name: string | undefined;
  readonly period: SpendLimit["period"];
  readonly limit_usd: number;
  readonly spent_usd: number | undefined;
  readonly resets_at: string;
}

/** What `--admins` and the operator may do. Methods that take an asker refuse anybody else with `forbidden`. */
export interface Admin {
  /** `--admins`, if it was given. */
  readonly names: readonly string[] | undefined;
  includes(principal: Principal): boolean;
  /** Also puts the action in the audit log. `subject` is whose things it is about. */
  authorize(asker: Asker, action: AdminAction, about?: { subject?: string | undefined; run_id?: string }): void;
  /** For a request that is refused before it reaches the harness. */
  refused(request: RefusedRequest): void;
  usage(asker: Asker, filter: UsageFilter): Promise<{ rows: UsageRow[]; limits: LimitRow[] }>;
  /** For anybody: what they used themselves, and their own limits. */
  ownUsage(principal: Principal, filter: UsageFilter): ReturnType<Admin["usage"]>;
  audit(
    asker: Asker,
    query: Omit<AuditFilter, "after"> & { readonly cursor?: string | undefined },
  ): Promise<{ entries: JsonObject[]; nextCursor: string | undefined }>;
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
    principal: Asker,
    options?: { connect?: boolean; host?: Host; caller?: Caller },
  ): Promise<AgentDetails>;
  /**
   * Starts a run. A refusal rejects, with `unknown_agent`, `invalid_input`, `unknown_conversation`, `overloaded`,
   * `rate_limited`, `spend_limit`, `shutting_down` or `store_failed`. Whatever fails later is in the result.
   */
  run(request: RunRequest): Promise<RunHandle>;
  readonly runs: Runs;
  /** The line with which a person does `agent-serve runs <words>`. */
  runsCommand(words: string): string;
  readonly admin: Admin;
  readonly sessions: Sessions;
  readonly conversations: Conversations;
  connections(): Promise<Connections>;
  readonly memories: Memories;
  /**
   * For servers, before they serve: loads `harness_app`, runs `on_start` hooks and checks a store that was named,
   * rejecting if any fails. Then, in the background, it warns of missing models and keys, and adopts runs.
   */
  start(): Promise<void>;
  /** Serves these cards from now on. Running calls finish on the old ones, and histories stay. */
  reload(project: Project, by?: string): void;
  /** Others can reach this server, for this reason. Throws if a card needs that they cannot, and so does each reload. */
  expose(why: string): void;
  onReload(listener: () => void): () => void;
  /** Rejects, with the cause, while draining or while the store is away. */
  ready(): Promise<void>;
  stats(): HarnessStats;
  /** Takes no new runs, and waits this long for the others. Stored ones are then handed over, the rest cancelled. */
  drain(seconds: number): Promise<void>;
  /** Drains at once, and ends every upstream and child process. */
  close(): Promise<void>;
}
