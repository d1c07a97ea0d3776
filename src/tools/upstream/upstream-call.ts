import type { Client, RequestOptions } from "@modelcontextprotocol/client";
import type { TasksClientExtension } from "@modelcontextprotocol/client/ext/tasks";
import { LONGEST_TIMER_MS, timerDelay } from "../../base/abort.ts";
import type { JsonObject } from "../../base/json.ts";
import type { ToolContext } from "../tool.ts";
import { redact, type UpstreamSetup, upstreamError } from "./setup.ts";

/** How long a server may go on with a call that we gave up, and still ask something on its behalf. */
const AFTERMATH_MS = 60_000;

type Abandoned = Pick<UpstreamCallContext, "instance" | "principal"> & { readonly until: number };

export function runOf(context: UpstreamCallContext | undefined): unknown {
  return context?.runId ?? context?.signal;
}

/** The calls in flight on one connection. A 2025 server's own request does not say which of them caused it. */
export class CallsInFlight {
  readonly #active = new Set<UpstreamCall>();
  #abandoned: Abandoned[] = [];

  get size(): number {
    return this.#active.size;
  }

  add(call: UpstreamCall): void {
    this.#active.add(call);
  }

  delete(call: UpstreamCall): void {
    this.#active.delete(call);
    if (!call.options.signal.aborted || !call.context) return;
    const { instance, principal } = call.context;
    this.#abandoned = [...this.#recentlyAbandoned(), { instance, principal, until: Date.now() + AFTERMATH_MS }];
  }

  /** The calls in flight if all are of one run, so that a request can be nobody else's. Otherwise none. */
  ofOneRun(): readonly UpstreamCall[] {
    const calls = [...this.#active].filter((call) => call.context);
    const first = calls[0]?.context;
    if (!first) return [];
    const certain =
      calls.every(({ context }) => runOf(context) === runOf(first)) &&
      this.#recentlyAbandoned().every((gone) => gone.instance === first.instance && gone.principal === first.principal);
    return certain ? calls : [];
  }

  #recentlyAbandoned(): Abandoned[] {
    return this.#abandoned.filter(({ until }) => until > Date.now());
  }
}

const DEFAULT_TIMEOUT_SECONDS = 300;

/** A tool call has the whole context. A read for an instruction has no model to sample and nobody to ask. */
export type UpstreamCallContext = Pick<ToolContext, "signal" | "instance" | "caller"> & Partial<ToolContext>;

export interface UpstreamClient {
  readonly setup: UpstreamSetup;
  readonly client: Client;
  readonly tasks: TasksClientExtension;
}

/** One piece of work on a connection, which may take several requests, and the clock that limits its silence. */
export class UpstreamCall {
  readonly peer: UpstreamClient;
  readonly context: UpstreamCallContext | undefined;
  /** For each of its requests. The SDK's own timer cannot be paused, so it is put out of the way. */
  readonly options: RequestOptions & { readonly signal: AbortSignal };
  /** One function for each open question that is asked through this call, which its end withdraws. */
  readonly questions = new Set<() => void>();
  readonly #abort = new AbortController();
  readonly #timer: NodeJS.Timeout;
  readonly #cancel = (): void => this.#abort.abort(this.context?.signal.reason);
  #pauses = 0;

  constructor(peer: UpstreamClient, what: string, context: UpstreamCallContext | undefined) {
    this.peer = peer;
    this.context = context;
    const seconds = peer.setup.server.readTimeoutSeconds ?? DEFAULT_TIMEOUT_SECONDS;
    const timeOut = (): void => {
      if (this.#pauses > 0) return;
      const reason = `${what} timed out after ${seconds} s with no answer and no progress.`;
      this.#abort.abort(upstreamError(peer.setup, reason, "The limit is the server's read_timeout_seconds."));
    };
    this.#timer = setTimeout(timeOut, timerDelay(seconds * 1000));
    context?.signal.addEventListener("abort", this.#cancel);
    this.options = {
      signal: this.#abort.signal,
      timeout: LONGEST_TIMER_MS,
      onprogress: ({ progress, total, message }) =>
        this.progress(message ?? (total === undefined ? `${progress}` : `${progress} of ${total}`)),
    };
  }

  /** The `_meta` of its requests. A 2026 server sends log messages only to a request that names a level. */
  get meta(): JsonObject {
    const level = this.peer.client.getProtocolEra() === "modern" && { "io.modelcontextprotocol/logLevel": "info" };
    return { ...level, ...this.context?.mcpMetadata, ...this.context?.trace };
  }

  /** A sign of life. */
  progress(message?: string): void {
    this.#timer.refresh();
    if (message) this.context?.progress?.(redact(this.peer.setup, message));
  }

  /** Stops the clock while it is the server that waits: for a person, for a model or for our next poll. */
  async paused<T>(work: () => Promise<T>): Promise<T> {
    this.#pauses++;
    try {
      return await work();
    } finally {
      this.#pauses--;
      this.#timer.refresh();
    }
  }

  end(): void {
    clearTimeout(this.#timer);
    for (const withdraw of this.questions) withdraw();
    this.context?.signal.removeEventListener("abort", this.#cancel);
  }
}
