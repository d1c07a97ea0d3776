import { InMemoryTransport, type Transport, UnsupportedProtocolVersionError } from "@modelcontextprotocol/client";
import { LONGEST_TIMER_MS, timerDelay, untilAborted, within } from "../../base/abort.ts";
import { AgentServeError } from "../../base/errors.ts";
import type { InProcessServer } from "../../project/config/config.ts";
import {
  Connection,
  type ConnectionEvents,
  type Era,
  type UpstreamRoute,
  type UpstreamRoutes,
  type UpstreamTransport,
} from "./connection.ts";
import { describeFailure, httpStatusOf, rootCause } from "./failures.ts";
import type { Credentials } from "./oauth/credentials.ts";
import { type UpstreamSetup, upstreamError } from "./setup.ts";

const DEFAULT_CONNECT_SECONDS = 30;

type Deadline = { readonly signal: AbortSignal; readonly timeout: number };

/** Opens connections to one server, and remembers which route and which era worked. */
export class Connector {
  readonly #setup: UpstreamSetup;
  readonly #credentials: Credentials | undefined;
  #routes: Promise<UpstreamRoutes> | undefined;
  #known: UpstreamRoute | undefined;

  constructor(setup: UpstreamSetup, credentials?: Credentials) {
    this.#setup = setup;
    this.#credentials = credentials;
  }

  async connect(closing: AbortSignal, events: ConnectionEvents): Promise<Connection> {
    this.#routes ??= routesTo(this.#setup, this.#credentials);
    const routes = await this.#routes;
    const seconds = this.#setup.server.connectTimeoutSeconds ?? DEFAULT_CONNECT_SECONDS;
    const timeout = timerDelay(seconds * 1000);
    try {
      return await within(timeout, closing, (signal) => this.#tryRoutes(routes, events, { signal, timeout }));
    } catch (error) {
      closing.throwIfAborted();
      if (error instanceof AgentServeError) throw error;
      const reason = `${routes.all[0].label} did not answer within ${seconds} s.`;
      throw upstreamError(this.#setup, reason, "The limit is the server's connect_timeout_seconds.");
    }
  }

  /** Rejects with the signal's reason, or with an error that is fit to show. */
  async #tryRoutes(routes: UpstreamRoutes, events: ConnectionEvents, limits: Deadline): Promise<Connection> {
    const untried = this.#known ? [this.#known, ...routes.all] : [...routes.all];
    // Only a program may ignore the probe and still be a 2025 server, and then it needs time for the handshake.
    const probeMs = this.#setup.server.transport === "stdio" ? limits.timeout / 3 : LONGEST_TIMER_MS;
    let firstFailure: string | undefined;
    for (let route = untried.shift(); route; route = untried.shift()) {
      const transport = await untilAborted(route.transport(), limits.signal);
      const connection = new Connection(this.#setup, transport, events);
      try {
        await untilAborted(
          connection.open(route.era, probeMs, { signal: limits.signal, timeout: LONGEST_TIMER_MS }),
          limits.signal,
        );
        this.#known = connection.client.getProtocolEra() === "legacy" ? { ...route, era: "legacy" } : route;
        return connection;
      } catch (error) {
        const { ending } = transport;
        const { aborted } = limits.signal;
        await connection.close();
        // Some 2025 servers hang on the probe, so the next use goes without it.
        this.#known = aborted && route.era === "auto" ? { ...route, era: "legacy" } : undefined;
        if (aborted) throw limits.signal.reason;
        const cause = rootCause(error);
        if (cause instanceof AgentServeError) throw cause;
        const failure = `Could not connect to ${route.label}: ${ending ?? describeFailure(error)}`;
        const era = this.#otherEra(route, error, ending);
        if (era) untried.unshift({ ...route, era });
        else if (routes.worthAnother(error)) firstFailure ??= failure;
        else throw upstreamError(this.#setup, failure);
      }
    }
    throw upstreamError(this.#setup, firstFailure ?? "Could not connect.");
  }

  async close(): Promise<void> {
    await (await this.#routes?.catch(() => undefined))?.close?.();
  }

  /** Some 2025 servers fall over on the probe, and a 2026 server that starts slowly may miss it. */
  #otherEra(route: UpstreamRoute, error: unknown, ending: string | undefined): Era | undefined {
    if (this.#setup.server.protocolMode !== "auto" || route.era === "modern") return undefined;
    if (error instanceof UnsupportedProtocolVersionError) return "modern";
    const fellOver = ending !== undefined || (httpStatusOf(error) ?? 0) >= 500;
    return route.era === "auto" && fellOver ? "legacy" : undefined;
  }
}

async function routesTo(setup: UpstreamSetup, credentials: Credentials | undefined): Promise<UpstreamRoutes> {
  const { server } = setup;
  if (server.transport === "in-process") {
    const transport = (): Promise<UpstreamTransport> => inProcessTransport({ ...setup, server });
    return { all: [{ label: "the in-process server", era: "legacy", transport }], worthAnother: () => false };
  }
  if (server.transport === "stdio") {
    const { StdioTransport } = await import("./stdio-transport.ts");
    const transport = async (): Promise<UpstreamTransport> => new StdioTransport({ ...setup, server });
    return { all: [{ label: `"${server.command}"`, era: server.protocolMode, transport }], worthAnother: () => false };
  }
  return (await import("./http-transport.ts")).httpRoutes({ ...setup, server }, credentials);
}

/** `connect(transport)` is what the servers of both major versions of the SDK have in common. */
async function inProcessTransport(setup: UpstreamSetup<InProcessServer>): Promise<UpstreamTransport> {
  const [ours, theirs] = InMemoryTransport.createLinkedPair();
  try {
    const made = (await setup.server.create()) as { connect?: (transport: Transport) => Promise<void> } | undefined;
    if (typeof made?.connect !== "function") throw new Error("Its function must return a new McpServer.");
    await made.connect(theirs);
  } catch (error) {
    throw upstreamError(setup, `Could not start the in-process server: ${describeFailure(error)}`);
  }
  return ours;
}
