import { setMaxListeners } from "node:events";
import { isDeepStrictEqual } from "node:util";
import { untilAborted } from "../../base/abort.ts";
import type { UpstreamContext, UpstreamState } from "../sources.ts";
import type { Connection, ToolList } from "./connection.ts";
import { ConnectionSlot } from "./connection-slot.ts";
import type { Connector } from "./connector.ts";
import type { CallerCredentials } from "./oauth/credentials.ts";
import type { OneOffConnections } from "./one-off-connections.ts";
import { NeedsSignIn, type UpstreamSetup, upstreamError } from "./setup.ts";
import type { UpstreamCall, UpstreamCallContext } from "./upstream-call.ts";

/** After this long, a server that a reload has replaced, or that nobody needs, gives up its spare or its pool. */
const IDLE_MS = 30 * 60_000;

/** One server: which instance has which connection to it, and the tool list that they all start from. */
export class Upstream {
  readonly setup: UpstreamSetup;
  state: UpstreamState["state"] = "unused";
  readonly #closing = new AbortController();
  readonly #connections = new Set<Connection>();
  readonly #opening = new Set<Promise<unknown>>();
  readonly #oneOffs: OneOffConnections;
  readonly #idle: NodeJS.Timeout;
  readonly #credentials: (() => Promise<CallerCredentials>) | undefined;
  /** The pooled connection of a shared server. For any other, the spare, which no caller has touched. */
  readonly #common = new ConnectionSlot(() => this.#open());
  #connector: Connector | undefined;
  #toolList: Promise<ToolList> | undefined;
  #latestList: ToolList | undefined;
  #instances = 0;
  #takers = 0;

  /** `credentials` are those of the one principal whose upstream this is. */
  constructor(
    setup: UpstreamSetup,
    oneOffs: OneOffConnections,
    forget: () => void,
    credentials?: () => Promise<CallerCredentials>,
  ) {
    this.#credentials = credentials;
    this.setup = setup;
    this.#oneOffs = oneOffs;
    setMaxListeners(0, this.#closing.signal);
    this.#idle = setTimeout(() => {
      if (this.#instances > 0 || this.#common.current?.busy) return void this.#idle.refresh();
      forget();
      void this.close();
    }, IDLE_MS).unref();
  }

  get name(): string {
    return this.setup.server.name;
  }

  get connections(): number {
    return this.#connections.size;
  }

  /** A list that changed on an instance's own connection, say after a sign-in, is shown to that instance alone. */
  async toolList(context: UpstreamContext): Promise<ToolList> {
    const slot = this.#slotOf(context);
    const own = slot.current && (slot.current.listChanged || !this.#toolList);
    const toolList = await this.#asCaller(context, () =>
      untilAborted(own ? slot.toolList() : this.#commonList(), context.signal),
    );
    if (!this.#latestList || !isDeepStrictEqual(toolList, this.#latestList)) this.#latestList = toolList;
    return this.#latestList;
  }

  /** Does `work` on the connection of the caller's instance. `what` names it in errors. */
  request<T>(what: string, context: UpstreamCallContext, work: (call: UpstreamCall) => Promise<T>): Promise<T> {
    // Each of a turn's parallel calls listens, and Node warns from the eleventh.
    setMaxListeners(0, context.signal);
    return this.#asCaller(context, () =>
      this.#slotOf(context).use((connection) => connection.track(what, context, work), context.signal),
    );
  }

  /** True once, after the instance's connection was closed for being idle. */
  hasStartedAnew(context: UpstreamContext): boolean {
    const slot = this.#slotOf(context);
    const { wasEvicted } = slot;
    slot.wasEvicted = false;
    return wasEvicted;
  }

  async close(): Promise<void> {
    clearTimeout(this.#idle);
    this.#closing.abort(upstreamError(this.setup, "The connection was closed, as agent-serve is stopping."));
    await Promise.allSettled(this.#opening);
    await Promise.all([...this.#connections].map((connection) => connection.close()));
    await this.#connector?.close();
  }

  #asCaller<T>(context: UpstreamContext, work: () => Promise<T>): Promise<T> {
    return this.#credentials ? this.#credentials().then((own) => own.asCaller(context, work)) : work();
  }

  #slotOf({ instance }: UpstreamContext): ConnectionSlot {
    this.#idle.refresh();
    if (this.setup.server.shared) return this.#common;
    const slot: ConnectionSlot = instance.own(this, () => {
      this.#instances++;
      let first = true;
      const take = (): Promise<Connection> => {
        const connection = this.#common.surrender() ?? this.#open();
        if (first) this.#keepSpare();
        first = false;
        return connection;
      };
      return new ConnectionSlot(take, () => {
        this.#instances--;
        this.#oneOffs.forget(slot);
      });
    });
    if (this.setup.server.transport !== "in-process") this.#oneOffs.used(slot, instance);
    return slot;
  }

  /** Only once a second instance has come: where there is one instance for good, a spare would never be used. */
  #keepSpare(): void {
    // One for each principal would double the connections.
    if (this.setup.callerHeaders) return;
    if (++this.#takers < 2 || this.state === "down" || this.setup.server.transport === "in-process") return;
    this.#common.connection().catch(() => {});
  }

  #commonList(): Promise<ToolList> {
    this.#toolList ??= this.#common.toolList().catch((error: unknown) => {
      this.#toolList = undefined;
      throw error;
    });
    return this.#toolList;
  }

  #open(): Promise<Connection> {
    const opening = this.#connect().finally(() => this.#opening.delete(opening));
    this.#opening.add(opening);
    return opening;
  }

  async #connect(): Promise<Connection> {
    const { signal } = this.#closing;
    const [{ Connector }, credentials] = await Promise.all([import("./connector.ts"), this.#credentials?.()]);
    signal.throwIfAborted();
    this.#connector ??= new Connector(this.setup, credentials);
    try {
      const connection: Connection = await this.#connector.connect(signal, {
        outdated: () => {
          this.#toolList = undefined;
        },
        lost: () => {
          this.state = "down";
        },
        closed: (ended) => this.#connections.delete(ended),
      });
      if (connection.usable) this.#connections.add(connection);
      this.state = "up";
      return connection;
    } catch (error) {
      if (error instanceof NeedsSignIn) throw error;
      if (this.state !== "down" && !signal.aborted && error instanceof Error) this.setup.log.warn(error.message);
      this.state = "down";
      throw error;
    }
  }
}
