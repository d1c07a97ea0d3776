import { untilAborted } from "../../base/abort.ts";
import { AgentServeError } from "../../base/errors.ts";
import type { Connection, ToolList } from "./connection.ts";
import { NotDelivered } from "./setup.ts";

interface Held {
  readonly opening: Promise<Connection>;
  connection?: Connection;
}

/** A place for one connection, which is opened on first use and again after it is lost. */
export class ConnectionSlot {
  /** Its connection was closed for being idle, and the model has not been told yet. */
  wasEvicted = false;
  readonly #open: () => Promise<Connection>;
  readonly #onClose: (() => void) | undefined;
  #held: Held | undefined;
  #closed = false;

  constructor(open: () => Promise<Connection>, onClose?: () => void) {
    this.#open = open;
    this.#onClose = onClose;
  }

  get current(): Connection | undefined {
    return this.#held?.connection?.usable ? this.#held.connection : undefined;
  }

  get isHeld(): boolean {
    return this.#alive() !== undefined;
  }

  connection(): Promise<Connection> {
    if (this.#closed) return Promise.reject(new AgentServeError("cancelled", "The instance has ended."));
    return (this.#alive() ?? this.#hold(this.#open())).opening;
  }

  /** Hands the connection over to another slot, if there is one. */
  surrender(): Promise<Connection> | undefined {
    const opening = this.#alive()?.opening;
    this.#held = undefined;
    return opening;
  }

  evict(): void {
    this.wasEvicted = true;
    this.surrender()
      ?.then((connection) => connection.close())
      .catch(() => {});
  }

  toolList(): Promise<ToolList> {
    return this.use((connection) => connection.toolList());
  }

  async use<T>(work: (connection: Connection) => Promise<T>, signal?: AbortSignal): Promise<T> {
    const attempt = async (): Promise<T> =>
      work(this.current ?? (await (signal ? untilAborted(this.connection(), signal) : this.connection())));
    try {
      return await attempt();
    } catch (error) {
      if (error instanceof NotDelivered) return attempt();
      throw error;
    }
  }

  async close(): Promise<void> {
    if (this.#closed) return;
    this.#closed = true;
    this.#onClose?.();
    const held = this.#held;
    this.#held = undefined;
    // A handshake that hangs must not hold up the release of the instance.
    if (held?.connection) await held.connection.close();
    else held?.opening.then((connection) => connection.close()).catch(() => {});
  }

  #alive(): Held | undefined {
    return this.#held?.connection?.usable === false ? undefined : this.#held;
  }

  #hold(opening: Promise<Connection>): Held {
    const held: Held = { opening };
    this.#held = held;
    opening.then(
      (connection) => {
        held.connection = connection;
      },
      () => {
        if (this.#held === held) this.#held = undefined;
      },
    );
    return held;
  }
}
