import { setMaxListeners } from "node:events";
import { isDeepStrictEqual } from "node:util";
import { untilAborted } from "../../base/abort.ts";
import type { UpstreamContext, UpstreamState } from "../sources.ts";
import type { Catalog, Connection } from "./connection.ts";
import type { Connector } from "./connector.ts";
import type { CallContext, Exchange } from "./exchange.ts";
import { Link } from "./link.ts";
import { type Site, upstreamError } from "./site.ts";

/** After this long, a server that a reload has replaced, or that nobody needs, gives up its spare or its pool. */
const IDLE_MS = 30 * 60_000;

/** One server: which instance has which connection to it, and the tool list that they all start from. */
export class Upstream {
  readonly site: Site;
  state: UpstreamState["state"] = "unused";
  readonly #closing = new AbortController();
  readonly #connections = new Set<Connection>();
  readonly #opening = new Set<Promise<unknown>>();
  readonly #idle: NodeJS.Timeout;
  /** The pooled connection of a shared server. For any other, the spare, which no caller has touched. */
  readonly #common = new Link(() => this.#open());
  #connector: Promise<Connector> | undefined;
  #catalog: Promise<Catalog> | undefined;
  #latestCatalog: Catalog | undefined;
  #instances = 0;
  #takers = 0;

  constructor(site: Site, forget: () => void) {
    this.site = site;
    setMaxListeners(0, this.#closing.signal);
    this.#idle = setTimeout(() => {
      if (this.#instances > 0 || this.#common.current?.busy) return void this.#idle.refresh();
      forget();
      void this.close();
    }, IDLE_MS).unref();
  }

  get name(): string {
    return this.site.server.name;
  }

  get connections(): number {
    return this.#connections.size;
  }

  /** A list that changed on an instance's own connection, say after a sign-in, is shown to that instance alone. */
  async catalog(context: UpstreamContext): Promise<Catalog> {
    const link = this.#linkOf(context);
    const own = link.current && (link.current.listChanged || !this.#catalog);
    const catalog = await untilAborted(own ? link.catalog() : this.#commonCatalog(), context.signal);
    if (!this.#latestCatalog || !isDeepStrictEqual(catalog, this.#latestCatalog)) this.#latestCatalog = catalog;
    return this.#latestCatalog;
  }

  /** Does `work` on the connection of the caller's instance. `what` names it in errors. */
  request<T>(what: string, context: CallContext, work: (exchange: Exchange) => Promise<T>): Promise<T> {
    // Each of a turn's parallel calls listens, and Node warns from the eleventh.
    setMaxListeners(0, context.signal);
    return this.#linkOf(context).use((connection) => connection.exchange(what, context, work), context.signal);
  }

  async close(): Promise<void> {
    clearTimeout(this.#idle);
    this.#closing.abort(upstreamError(this.site, "The connection was closed, as agent-serve is stopping."));
    await Promise.allSettled(this.#opening);
    await Promise.all([...this.#connections].map((connection) => connection.close()));
    await (await this.#connector)?.close();
  }

  #linkOf({ instance }: UpstreamContext): Link {
    this.#idle.refresh();
    if (this.site.server.shared) return this.#common;
    return instance.own(this, () => {
      this.#instances++;
      let first = true;
      const take = (): Promise<Connection> => {
        const connection = this.#common.surrender() ?? this.#open();
        if (first) this.#keepSpare();
        first = false;
        return connection;
      };
      return new Link(take, () => this.#instances--);
    });
  }

  /** Only once a second instance has come: where there is one instance for good, a spare would never be used. */
  #keepSpare(): void {
    if (++this.#takers < 2 || this.state === "down" || this.site.server.transport === "in-process") return;
    this.#common.connection().catch(() => {});
  }

  #commonCatalog(): Promise<Catalog> {
    this.#catalog ??= this.#common.catalog().catch((error: unknown) => {
      this.#catalog = undefined;
      throw error;
    });
    return this.#catalog;
  }

  #open(): Promise<Connection> {
    const opening = this.#connect().finally(() => this.#opening.delete(opening));
    this.#opening.add(opening);
    return opening;
  }

  async #connect(): Promise<Connection> {
    const { signal } = this.#closing;
    signal.throwIfAborted();
    this.#connector ??= import("./connector.ts").then(({ Connector }) => new Connector(this.site));
    try {
      const connection: Connection = await (await this.#connector).connect(signal, {
        outdated: () => {
          this.#catalog = undefined;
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
      if (this.state !== "down" && !signal.aborted && error instanceof Error) this.site.log.warn(error.message);
      this.state = "down";
      throw error;
    }
  }
}
