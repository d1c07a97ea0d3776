import type { JsonObject, JsonSchema } from "../base/json.ts";
import type { Block } from "../messages/messages.ts";
import type { Caller, ModelReply, ModelRequest, ToolSpec } from "../models/model.ts";
import type { Annotations, ServerUse } from "../project/cards/card.ts";

/** A place in a document that a model was shown. */
export interface Source {
  /** From the workspace. */
  readonly file: string;
  /** Of a PDF. Any other file has a line. */
  readonly page?: number;
  readonly line?: number;
  readonly heading?: string;
}

export interface ToolResult {
  /** Listed in the run's result. */
  readonly sources?: readonly Source[];
  readonly content: readonly Block[];
  readonly structuredContent?: unknown;
  readonly isError?: boolean;
}

/**
 * What every source of tools yields. Legal names, approval, output limits and tracing are the agent's work,
 * and so is telling the model of an error that `call` throws.
 */
export interface Tool extends ToolSpec {
  /** For people: `builtin`, `function`, `http`, `skill`, `agent` or `upstream:<server>`. */
  readonly source: string;
  /** A digest of where a call really goes, the same at every start with the same settings. An approval is bound to it. */
  readonly target?: string;
  /** Names its server. Of one reply's calls with the same lane, those that may write run alone, in the order given. */
  readonly lane?: string;
  /** It sends on the digits of a bigint, so it may be given one for an integer that a number would change. */
  readonly takesBigInt?: boolean;
  readonly annotations: Annotations;
  /** Arguments have passed `inputSchema` and have its defaults, except those of an upstream, which checks its own. */
  call(args: JsonObject, context: ToolContext): Promise<ToolResult>;
}

/** What a tool asks of the person behind the caller. */
export type Ask =
  | { readonly kind: "form"; readonly message: string; readonly schema: JsonSchema }
  | { readonly kind: "url"; readonly message: string; readonly url: string };

/** One of our own pages, at which a person has something to do. */
export interface Page {
  readonly message: string;
  readonly url: string;
  isDone(): Promise<boolean>;
}

export interface Answer {
  readonly action: "accept" | "decline" | "cancel";
  readonly content?: JsonObject;
}

export interface PlanEntry {
  readonly content: string;
  readonly status: "pending" | "in_progress" | "completed";
}

/** The instance's virtual files, by absolute POSIX path. */
export interface Scratch {
  get(path: string): string | undefined;
  set(path: string, text: string): void;
  delete(path: string): void;
  paths(): string[];
}

export interface Closable {
  close(): Promise<void> | void;
}

/** What lives as long as an instance: upstream connections, background processes. */
export interface InstanceResources {
  /** It is a conversation that its caller has not come back to, and perhaps never will. */
  readonly isOneOff?: boolean;
  /** How many runs are using it. */
  readonly busy?: number;
  /** The thing kept under `key`, made on first use and closed when the instance is released. */
  own<T extends Closable>(key: object | string, create: () => T): T;
}

/** What an editor lends in place of this machine's files and shell. */
export interface Host {
  readonly workspace: string;
  readonly servers: readonly ServerUse[];
  readonly readFile?: (path: string, signal: AbortSignal) => Promise<string>;
  readonly writeFile?: (path: string, text: string, signal: AbortSignal) => Promise<void>;
  readonly execute?: (
    command: { readonly program: string; readonly args: readonly string[]; readonly cwd: string },
    options: { readonly outputByteLimit: number; readonly signal: AbortSignal },
  ) => Promise<{ readonly output: string; readonly truncated: boolean; readonly exitCode: number | null }>;
}

/** Whom a run works for. No argument, and nothing that a model says, can change it. */
export interface CallerIdentity {
  /** A token's name, `oauth:<subject>`, the name that your program gave, or `anonymous`. */
  readonly principal: string;
  /** Those of the verified token. Empty if it has none. */
  readonly claims: Readonly<JsonObject>;
  readonly runId: string;
  /** What your program gave `harness.run` as `context`. */
  readonly context: unknown;
}

export interface ToolContext extends CallerIdentity {
  readonly signal: AbortSignal;
  readonly agent: string;
  readonly instance: InstanceResources;
  readonly scratch: Scratch;
  /** The files under `/memories/`, for an agent that has a memory. */
  readonly memory?: Scratch | undefined;
  readonly caller: Caller | undefined;
  readonly host: Host | undefined;
  /** With `--client-workspace`, the client's project, or null if it has none. Read it through `workspaceOf`. */
  readonly clientWorkspace?: string | null | undefined;
  /** `traceparent` and its companions, to pass to upstreams. */
  readonly trace: Readonly<Record<string, string>>;
  /** The card's `mcp_metadata`, to pass to upstreams. */
  readonly mcpMetadata?: JsonObject | undefined;
  progress(message: string): void;
  plan(entries: readonly PlanEntry[]): void;
  ask(question: Ask): Promise<Answer>;
  /** Where the caller finds this server's pages, if it has any. */
  readonly baseUrl?: string | undefined;
  /** Waits for the person to finish there, and gives whether they did. */
  visit(page: Page): Promise<boolean>;
  /** A call of the agent's model, or of the one named, that counts against the run's budget. */
  generate(
    request: Pick<ModelRequest, "system" | "messages" | "tools">,
    options?: { readonly model?: string | undefined; readonly maxTokens?: number | undefined },
  ): Promise<ModelReply>;
}
