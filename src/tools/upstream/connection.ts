import {
  Client,
  type ConnectOptions,
  type Tool as McpTool,
  ProtocolError,
  SseError,
  type Transport,
} from "@modelcontextprotocol/client";
import { TasksClientExtension } from "@modelcontextprotocol/client/ext/tasks";
import { timerDelay } from "../../base/abort.ts";
import { AgentServeError } from "../../base/errors.ts";
import { VERSION } from "../../base/version.ts";
import { describeFailure, wasNotDelivered } from "./failures.ts";
import { mendResult } from "./mend-result.ts";
import { answerServerRequests, capabilitiesOf } from "./server-requests.ts";
import { NotDelivered, placeOf, redact, type UpstreamSetup, upstreamError } from "./setup.ts";
import { CallsInFlight, UpstreamCall, type UpstreamCallContext, type UpstreamClient } from "./upstream-call.ts";

const MODERN_REVISION = "2026-07-28";
const MOST_PAGES = 1000;

export interface ToolList {
  readonly tools: readonly McpTool[];
  readonly instructions: string | undefined;
}

export interface ConnectionEvents {
  /** The server's tools may no longer be those that were listed. */
  outdated(): void;
  lost(): void;
  closed(connection: Connection): void;
}

/** `ending` says why the other side went away, where the transport knows. */
export type UpstreamTransport = Transport & { readonly ending?: string | undefined };

export type Era = "auto" | "modern" | "legacy";

/** One way in which a server might be reached. */
export interface UpstreamRoute {
  /** The command or address, without anything secret. */
  readonly label: string;
  readonly era: Era;
  transport(): Promise<UpstreamTransport>;
}

export interface UpstreamRoutes {
  readonly all: readonly [UpstreamRoute, ...UpstreamRoute[]];
  /** Whether another route might succeed after this failure. */
  worthAnother(error: unknown): boolean;
  close?(): Promise<void>;
}

/** One MCP session with one server. */
export class Connection implements UpstreamClient {
  readonly setup: UpstreamSetup;
  readonly client: Client;
  readonly tasks = new TasksClientExtension();
  /** False once it takes no new work. */
  usable = false;
  listChanged = false;
  readonly #transport: UpstreamTransport;
  readonly #events: ConnectionEvents;
  readonly #inFlight = new CallsInFlight();
  #toolList: Promise<ToolList> | undefined;
  #pings: NodeJS.Timeout | undefined;
  #closing: Promise<void> | undefined;

  constructor(setup: UpstreamSetup, transport: UpstreamTransport, events: ConnectionEvents) {
    this.setup = setup;
    this.#transport = transport;
    this.#events = events;
    this.client = new Client(setup.server.implementation ?? { name: "agent-serve", version: VERSION }, {
      capabilities: capabilitiesOf(setup.server),
      extensions: [this.tasks],
      listMaxPages: MOST_PAGES,
      listChanged: { tools: { autoRefresh: false, debounceMs: 0, onChanged: () => this.#onListChanged() } },
      logger: { debug: (text) => this.#log("debug", text), warn: (text) => this.#log("warn", text) },
    });
    // The client keeps a handler that is here before it, and calls it first.
    const { onmessage } = transport;
    transport.onmessage = (message, extra) => {
      onmessage?.(message, extra);
      if ("result" in message) message.result = mendResult(message.result, (text) => this.#log("warn", text));
    };
    answerServerRequests(this, this.#inFlight);
    this.client.setNotificationHandler("notifications/message", ({ params: { level, data } }) => {
      const quiet = ["debug", "info", "notice"].includes(level);
      this.#log(quiet ? "debug" : "warn", typeof data === "string" ? data : JSON.stringify(data));
    });
    this.client.onclose = () => this.#lose(transport.ending ?? "The server closed the connection.");
    this.client.onerror = (error) => {
      this.#log("debug", error.message);
      // An SSE session is its stream: the one that EventSource would open in its place is not initialized.
      if (error instanceof SseError && this.usable) this.#lose("The event stream broke.");
    };
  }

  get busy(): boolean {
    return this.#inFlight.size > 0;
  }

  async open(era: Era, probeMs: number, options: ConnectOptions): Promise<void> {
    const mode = era === "modern" ? { pin: MODERN_REVISION } : era;
    this.client.setVersionNegotiation({ mode, probe: era === "auto" ? { timeoutMs: probeMs } : {} });
    await this.client.connect(this.#transport, options);
    if (this.#closing || !this.client.transport) throw new Error("The server closed the connection.");
    this.usable = true;
    if (this.client.getProtocolEra() === "legacy") this.#startPings();
    // Over HTTP, the end of the subscription is all that tells of a restart, and a new connection loses nothing.
    else if (this.#transport.hasPerRequestStream)
      void this.client.autoOpenedSubscription?.closed.then(() => this.#retire());
  }

  toolList(): Promise<ToolList> {
    this.#toolList ??= this.track("Listing the tools", undefined, async ({ options: { signal, timeout } }) => ({
      tools: (await this.client.listTools(undefined, { signal, timeout, cacheMode: "bypass" })).tools,
      instructions: this.client.getInstructions(),
    })).catch((error: unknown) => {
      this.#toolList = undefined;
      throw error;
    });
    return this.#toolList;
  }

  async track<T>(
    what: string,
    context: UpstreamCallContext | undefined,
    work: (it: UpstreamCall) => Promise<T>,
  ): Promise<T> {
    context?.signal.throwIfAborted();
    if (!this.usable) throw this.#notDelivered(`${what} failed: the connection was lost.`);
    const call = new UpstreamCall(this, what, context);
    this.#inFlight.add(call);
    try {
      return await work(call);
    } catch (error) {
      call.options.signal.throwIfAborted();
      throw this.#explain(what, error);
    } finally {
      call.end();
      this.#inFlight.delete(call);
      if (!this.usable && !this.busy) void this.close();
    }
  }

  close(): Promise<void> {
    this.usable = false;
    clearInterval(this.#pings);
    this.#closing ??= Promise.resolve()
      .then(() => this.#transport.close())
      .catch((error: unknown) => this.#log("debug", describeFailure(error)))
      .finally(() => this.#events.closed(this));
    return this.#closing;
  }

  #explain(what: string, error: unknown): AgentServeError {
    if (error instanceof AgentServeError) return error;
    const reason = `${what} failed: ${this.#transport.ending ?? describeFailure(error)}`;
    if (wasNotDelivered(error, this.#transport)) {
      this.#retire();
      return this.#notDelivered(reason);
    }
    return upstreamError(this.setup, reason, this.usable ? undefined : "It is not known whether it took effect.");
  }

  #notDelivered(reason: string): AgentServeError {
    const error = upstreamError(this.setup, reason);
    return this.setup.server.reconnectOnDisconnect ? new NotDelivered(error.code, error.reason, error) : error;
  }

  #onListChanged(): void {
    this.listChanged = true;
    this.#toolList = undefined;
    this.#events.outdated();
  }

  /** Calls in flight get their own answers or failures, and the last one closes the connection. */
  #retire(): void {
    if (!this.usable) return;
    this.usable = false;
    this.#events.outdated();
    if (!this.busy) void this.close();
  }

  #lose(reason: string): void {
    if (!this.usable) return;
    this.#log("warn", `${reason} The next use connects again.`);
    this.#retire();
    this.#events.lost();
    void this.close();
  }

  /** A server that works on a call may be unable to answer, and the call has a time-out of its own. */
  #startPings(): void {
    const { pingIntervalSeconds, maxMissedPings, transport } = this.setup.server;
    if (pingIntervalSeconds <= 0 || transport === "in-process") return;
    const timeout = timerDelay(pingIntervalSeconds * 1000);
    let missed = 0;
    const ping = async (): Promise<void> => {
      if (this.busy) return;
      try {
        await this.client.ping({ timeout });
        missed = 0;
      } catch (error) {
        if (error instanceof ProtocolError || this.busy) missed = 0;
        else if (++missed >= maxMissedPings) this.#lose(`${missed} pings in a row were not answered.`);
      }
    };
    this.#pings = setInterval(ping, timeout).unref();
  }

  #log(level: "debug" | "warn", text: unknown): void {
    this.setup.log[level](`${placeOf(this.setup.server)}: ${redact(this.setup, String(text)).slice(0, 2000)}`);
  }
}

const LONGEST_MESSAGE = 64 * 2 ** 20;

/** Gives the lines that each piece of a transport's stream completes, and throws if one grows too long. */
export function lineSplitter(): (piece: string) => string[] {
  let rest = "";
  return (piece) => {
    const lines = piece.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    if (rest.length > LONGEST_MESSAGE)
      throw new Error(`The server sent a message of more than ${LONGEST_MESSAGE / 2 ** 20} MiB.`);
    return lines;
  };
}
