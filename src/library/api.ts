import type { IncomingMessage, ServerResponse } from "node:http";
import type { Schema } from "../agents/code-schema.ts";
import type { JsonObject, JsonSchema } from "../base/json.ts";
import type { Log } from "../base/log.ts";
import type { Attachment } from "../documents/document.ts";
import type { InstanceScope, Principal } from "../harness/harness.ts";
import type { Block } from "../messages/messages.ts";
import type { Env } from "../project/config/config.ts";
import type { Agent, AnyAgent } from "./define-agent.ts";
import type { Conversations, Runs } from "./history.ts";
import type { PrincipalOptions } from "./principal.ts";
import type { Run } from "./run.ts";

export interface CallerOptions extends PrincipalOptions {
  /** Any key. Calls of one principal that give the same key share a history. */
  readonly conversation?: string | undefined;
}

/** An MCP tool's result. */
export type ToolAnswer = {
  content: Block[];
  structuredContent?: JsonObject;
  isError?: boolean;
};

interface AgentToolOptions<Input> {
  /** The agent's own, by default; so is the rest. */
  readonly name?: string;
  readonly description?: string;
  readonly input?: Schema<Input>;
  /** Makes the agent's message, or its arguments, of the tool's arguments. */
  readonly render?: (input: Input) => string | object | Promise<string | object>;
}

export interface HarnessOptions {
  readonly agents?: readonly AnyAgent[];
  /** Files, folders, globs or repositories. */
  readonly agentCards?: string | readonly string[];
  /** Cards from a repository may do all that your own may. */
  readonly trustCards?: boolean | undefined;
  /** For agents that name none. */
  readonly model?: string | undefined;
  readonly workspace?: string | undefined;
  readonly configPath?: string | undefined;
  /** Stands in for the process's environment. */
  readonly env?: Env;
  /** `connection` by default: calls share a history only if they share a key or an MCP session. */
  readonly scope?: InstanceScope;
  /** `memory` (the default), `sqlite:<file>` or `postgres://…`. */
  readonly store?: string | undefined;
  /** How much of each run the store keeps. Config's `record` by default, or else `content`, and `off` in `request` scope. */
  readonly record?: "content" | "metadata" | "off" | undefined;
  /** Who may see everybody's runs, usage and the audit log through `middleware`. */
  readonly admins?: readonly string[] | undefined;
  /** By default, warnings and errors go to the console. */
  readonly log?: Log;
}

export interface RunOptions extends CallerOptions {
  /** Anything, for your tools and hooks. If it is JSON data, a run that waits keeps it across a restart. */
  readonly context?: unknown;
  readonly signal?: AbortSignal | undefined;
  /** Files for the model to read. Any agent takes them. */
  readonly attachments?: readonly Attachment[] | undefined;
}

type SignedIn = string | Principal | null | undefined;

export interface MiddlewareOptions {
  /** Each `name:secret`. If given, nothing else counts as a sign-in. */
  readonly tokens?: readonly string[];
  /** Says who is calling, in place of `req.auth`. Giving nobody refuses the request. With neither, anybody may call. */
  authenticate?(request: IncomingMessage): SignedIn | Promise<SignedIn>;
  /** Host names other than loopback by which the app is reached. */
  readonly allowedHosts?: readonly string[];
  readonly allowedOrigins?: readonly string[];
  /** Where people reach the middleware, with the path at which it is mounted. Links are made of it. */
  readonly publicUrl?: string;
  /**
   * More of our routes to take from the app, each by its word after `/api/`, such as `conversations`. With `all`, a
   * later release may take more.
   */
  readonly routes?: readonly string[] | "all";
}

export type Middleware = (request: IncomingMessage, response: ServerResponse, next: (error?: unknown) => void) => void;

export interface Harness {
  readonly agents: readonly {
    readonly name: string;
    readonly description: string;
    readonly inputSchema: JsonSchema;
    readonly outputSchema: JsonSchema | undefined;
  }[];
  /** `input` is a message, or arguments for the agent's input schema. */
  run<Input, Output>(agent: Agent<Input, Output>, input: NoInfer<Input>, options?: RunOptions): Run<Output>;
  run(agent: string, input: string | object, options?: RunOptions): Run;
  readonly runs: Runs;
  readonly conversations: Conversations;
  /**
   * Calls an agent from a tool of your own `McpServer`, v2 or 1.x, and gives the tool's result. `context` is the
   * last argument of the tool's callback, which brings the caller's auth, session, progress and cancel.
   */
  callFromTool(
    agent: AnyAgent | string,
    input: string | object,
    context: object,
    options?: CallerOptions,
  ): Promise<ToolAnswer>;
  /** Publishes an agent as a tool of your own `McpServer`, v2 or 1.x. */
  registerAgent<Input = JsonObject>(server: object, agent: AnyAgent | string, options?: AgentToolOptions<Input>): void;
  /** Express middleware that serves MCP at `/mcp` and REST at `/ask` and `/api`, below where it is mounted. */
  middleware(options?: MiddlewareOptions): Promise<Middleware>;
  /** Cancels what is running, and ends every upstream and child process. */
  close(): Promise<void>;
}
