import { storeFailed } from "../store.ts";
import { type Database, keyOf, type Statement, WHEN } from "./backend.ts";
import { Repeater } from "./repeater.ts";

const SHORTEST_PAUSE_MS = 5;
const LONGEST_PAUSE_MS = 200;

interface Ticket {
  readonly id: string;
  readonly names: readonly string[];
}

/** A ticket comes to be first in all its queues, or is thrown out because its process was taken for dead. */
type Outcome = "first" | "gone";

/**
 * A queue of rows for each conversation. A ticket joins all its queues in one transaction, so any two are in the
 * same order everywhere and cannot deadlock. One query serves all the waiters of a process.
 */
export class Locks {
  readonly #database: Database;
  readonly #holder: string;
  readonly #live = new Set<string>();
  readonly #granted = new Map<string, Ticket>();
  readonly #waiting = new Map<string, { resolve(outcome: Outcome): void; reject(error: unknown): void }>();
  readonly #poller = new Repeater(() => this.#poll(), { keepsAlive: true });
  #issued = 0;
  #pause = SHORTEST_PAUSE_MS;

  constructor(database: Database, holder: string) {
    this.#database = database;
    this.#holder = holder;
  }

  async acquire(keys: readonly string[], signal: AbortSignal, onWait?: () => void): Promise<() => Promise<void>> {
    const names = [...new Set(keys.map(keyOf))];
    for (;;) {
      signal.throwIfAborted();
      const ticket = { id: `${this.#holder}.${++this.#issued}`, names };
      this.#live.add(ticket.id);
      const isFirst = await this.#enqueue(ticket).catch((error: unknown) => {
        this.#live.delete(ticket.id);
        throw error;
      });
      try {
        if (!isFirst) onWait?.();
        if (isFirst || (await this.#wait(ticket, signal)) === "first") {
          for (const name of names) this.#granted.set(name, ticket);
          return () => this.#release(ticket);
        }
      } catch (error) {
        void this.#release(ticket);
        throw error;
      }
      await this.#release(ticket);
    }
  }

  /** The fence: once these have passed, nobody can take the locks before the transaction ends. */
  guards(keys: readonly string[]): Statement[] {
    const sql = `SELECT 1 AS value FROM locks WHERE name = $1 AND ticket = $2 AND ${WHEN} ${this.#database.forUpdate}`;
    return keys
      .map(keyOf)
      .map((name) => ({ sql, parameters: [name, this.#granted.get(name)?.id ?? null], guards: true }));
  }

  /** Removes this process's rows that were left behind while the database was away. */
  async tidy(): Promise<void> {
    const rows = await this.#database.read<{ ticket: string }>("SELECT DISTINCT ticket FROM locks WHERE holder = $1", [
      this.#holder,
    ]);
    for (const { ticket } of rows) {
      if (!this.#live.has(ticket)) await this.#database.write("DELETE FROM locks WHERE ticket = $1", [ticket]);
    }
  }

  async close(): Promise<void> {
    await this.#poller.close();
    const closed = storeFailed(this.#database.place, "The store is closed.");
    for (const waiter of this.#waiting.values()) waiter.reject(closed);
  }

  #enqueue({ id, names }: Ticket): Promise<boolean> {
    return this.#database.transaction(async ({ query, exclude }) => {
      await exclude(names);
      let isFirst = true;
      for (const name of names) {
        const [row] = await query<{ place: number }>(
          `INSERT INTO locks (name, ticket, place, holder)
           VALUES ($1, $2, (SELECT coalesce(max(place), 0) + 1 FROM locks WHERE name = $1), $3)
           ON CONFLICT (name, ticket) DO UPDATE SET holder = excluded.holder RETURNING place`,
          [name, id, this.#holder],
        );
        isFirst &&= row?.place === 1;
      }
      return isFirst;
    });
  }

  async #wait({ id }: Ticket, signal: AbortSignal): Promise<Outcome> {
    signal.throwIfAborted();
    const abort = (): void => this.#waiting.get(id)?.reject(signal.reason);
    signal.addEventListener("abort", abort);
    try {
      return await new Promise<Outcome>((resolve, reject) => {
        this.#waiting.set(id, { resolve, reject });
        this.#pause = SHORTEST_PAUSE_MS;
        this.#poller.now();
      });
    } finally {
      signal.removeEventListener("abort", abort);
      this.#waiting.delete(id);
    }
  }

  async #poll(): Promise<number | undefined> {
    const waiting = [...this.#waiting];
    if (waiting.length === 0) return undefined;
    try {
      const rows = await this.#database.read<{ ticket: string; ahead: number }>(
        `SELECT mine.ticket, count(other.place) AS ahead FROM locks mine
         LEFT JOIN locks other ON other.name = mine.name AND other.place < mine.place
         WHERE mine.holder = $1 GROUP BY mine.ticket`,
        [this.#holder],
      );
      const ahead = new Map(rows.map((row) => [row.ticket, row.ahead]));
      for (const [id, waiter] of waiting) if (!ahead.get(id)) waiter.resolve(ahead.has(id) ? "first" : "gone");
    } catch (error) {
      for (const [, waiter] of waiting) waiter.reject(error);
    }
    this.#pause = Math.min(this.#pause * 1.2, LONGEST_PAUSE_MS);
    return this.#pause;
  }

  /** Rows that cannot be deleted now are left to `tidy`. */
  async #release(ticket: Ticket): Promise<void> {
    for (const name of ticket.names) {
      if (this.#granted.get(name) === ticket) this.#granted.delete(name);
    }
    try {
      for (const name of ticket.names) {
        await this.#database.write("DELETE FROM locks WHERE name = $1 AND ticket = $2", [name, ticket.id]);
      }
    } catch {
      return;
    } finally {
      this.#live.delete(ticket.id);
    }
  }
}
