import { setMaxListeners } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import { AgentServeError, choiceHint } from "../base/errors.ts";
import type { JsonObject, JsonSchema } from "../base/json.ts";
import type { Log } from "../base/log.ts";
import { once } from "../base/once.ts";
import type { Attachment } from "../documents/document.ts";
import { ANONYMOUS, type InstanceScope, type Principal } from "../harness/harness.ts";
import type { HttpFront } from "../http/http-options.ts";
import { textBlocks } from "../messages/messages.ts";
import type { Env } from "../project/config/config.ts";
import { consoleLog } from "./console-log.ts";
import { type Agent, type AnyAgent, cardFieldsOf, nameOf } from "./define-agent.ts";
import { type Conversations, conversationsOf, type Runs, runsOf } from "./history.ts";
import type { AgentToolOptions, CallerOptions, ToolAnswer } from "./own-server.ts";
import { PRINCIPAL_OPTIONS, principalIn } from "./principal.ts";
import { type Run, startRun } from "./run.ts";
import { refuseUnknownOptions } from "./unknown-options.ts";

export interface HarnessOptions {
  readonly agents?: readonly AnyAgent[];
  /** Files, folders or globs. */
  readonly agentCards?: string | readonly string[];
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

const SOURCE_OPTIONS = ["agents", "agentCards", "model", "workspace", "configPath", "env"] as const;
const SCOPES: readonly InstanceScope[] = ["shared", "connection", "request"];

/**
 * Runs agents in your own program.
 *
 * ```ts
 * const harness = await createHarness({ agentCards: "agents" });
 * const { text } = await harness.run("poet", "Hello", { conversation: "user-7" }).result;
 * await harness.close();
 * ```
 */
export async function createHarness(options: HarnessOptions = {}): Promise<Harness> {
  const {
    agents = [],
    agentCards = [],
    scope = "connection",
    store,
    record,
    admins,
    log = consoleLog,
    model,
    workspace,
    configPath,
    env,
  } = options;
  refuseUnknownOptions("createHarness", options, [...SOURCE_OPTIONS, "scope", "store", "record", "admins", "log"]);
  refuseUnknownChoice("scope", scope, SCOPES);
  refuseUnknownChoice("record", record, ["content", "metadata", "off"]);
  const [{ openHarness }, { ownServer }, { mintId }] = await Promise.all([
    import("./open-harness.ts"),
    import("./own-server.ts"),
    import("../harness/instances.ts"),
  ]);
  const source = {
    model,
    workspace,
    configPath,
    env,
    agentCards: [agentCards].flat(),
    definitions: cardFieldsOf(agents),
  };
  const harness = await openHarness(source, {
    log,
    scope,
    record,
    admins: admins && [admins].flat(),
    store: store ?? "memory",
    adoptRuns: true,
  });
  const fronts: HttpFront[] = [];
  const closing = new AbortController();
  setMaxListeners(0, closing.signal);

  function run<Output>(agent: AnyAgent | string, given: unknown, settings: RunOptions = {}): Run<Output> {
    refuseUnknownOptions("run", settings, ["conversation", ...PRINCIPAL_OPTIONS, "context", "signal", "attachments"]);
    const { conversation, context, signal, attachments } = settings;
    if (attachments !== undefined && !(Array.isArray(attachments) && attachments.every(isAttachment))) {
      const hint = "Each is a workspace path, a URI, or { name, bytes }.";
      throw new AgentServeError("usage", '"attachments" must be a list of files.', { place: "run", hint });
    }
    const outputSchema = typeof agent === "string" ? undefined : agent.definition.output;
    return startRun(
      { harness, log, outputSchema },
      {
        id: mintId("run"),
        agent: nameOf(agent),
        input: typeof given === "string" ? { content: textBlocks(given) } : { arguments: Object(given) },
        instance: { key: conversation },
        principal: principalIn(settings),
        context,
        front: "library",
        attachments,
        isLocal: true,
        signal,
      },
    );
  }

  return {
    agents: harness
      .agents(ANONYMOUS)
      .map(({ name, description, inputSchema, outputSchema }) => ({ name, description, inputSchema, outputSchema })),
    run,
    runs: runsOf(harness, log, closing.signal),
    conversations: conversationsOf(harness),
    ...ownServer(harness),
    async middleware(guards = {}) {
      refuseUnknownOptions("middleware", guards, [
        "tokens",
        "authenticate",
        "allowedHosts",
        "allowedOrigins",
        "routes",
      ]);
      const { mountFronts } = await import("./mount-fronts.ts");
      return mountFronts({ harness, log, name: "agent-serve" }, guards, fronts);
    },
    close: once(async () => {
      await harness.drain(0);
      closing.abort();
      await Promise.all(fronts.map((front) => front.close()));
      await harness.close();
    }),
  };
}

function isAttachment(given: Attachment): boolean {
  return typeof given === "string" || (typeof given?.name === "string" && given.bytes instanceof Uint8Array);
}

function refuseUnknownChoice(option: string, given: string | undefined, choices: readonly string[]): void {
  if (given === undefined || choices.includes(given)) return;
  const hint = choiceHint(String(given), choices);
  throw new AgentServeError("usage", `There is no ${option} "${given}".`, { place: "createHarness", hint });
}
