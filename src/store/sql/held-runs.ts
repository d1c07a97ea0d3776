import { hasCode } from "../../base/errors.ts";
import type { AdoptedRun, Lease, RunRecord, RunWatcher } from "../store.ts";
import type { Backend, Orphan, Parameter, Transaction } from "./backend.ts";
import { keyOf } from "./key-of.ts";
import { adoptRun, checkLease, openRun, readSignals, writeJournal } from "./run-rows.ts";

interface Held {
  readonly lease: Lease;
  signalsSeen: number;
  /** Its last write is under way, so a missing row does not mean that it was taken. */
  ending: boolean;
}

interface HeldRow {
  readonly id: string;
  readonly epoch: number;
  readonly signals: number;
}

/** The unfinished runs of this process, kept in step with what the database says of them. */
export class HeldRuns {
  watcher: RunWatcher | undefined;
  readonly #backend: Backend;
  readonly #held = new Map<string, Held>();
  /** Runs whose first write is under way, or was reported as failed and may be there all the same. */
  readonly #unconfirmed = new Map<string, "writing" | "failed">();

  constructor(backend: Backend) {
    this.#backend = backend;
  }

  get size(): number {
    return this.#held.size;
  }

  async create(run: RunRecord, journal: AdoptedRun["journal"]): Promise<Lease> {
    const key = keyOf(run.view.id);
    this.#unconfirmed.set(key, "writing");
    try {
      const lease = await this.#backend.database.transaction(async ({ query }) => {
        const opened = await openRun(query, run, this.#backend.presence.id);
        await writeJournal(query, opened.runId, journal);
        return opened;
      });
      this.#hold(lease);
      this.#unconfirmed.delete(key);
      return lease;
    } catch (error) {
      this.#unconfirmed.set(key, "failed");
      throw error;
    }
  }

  /** Makes a run's last write. After `store_failed` the run is still held, for another attempt. */
  async end(runId: string, epoch: number | undefined, write: () => Promise<void>): Promise<void> {
    const key = keyOf(runId);
    const held = this.#held.get(key);
    if (!held || (epoch !== undefined && held.lease.epoch !== epoch)) return write();
    const forget = (): unknown => this.#held.get(key) === held && this.#held.delete(key);
    held.ending = true;
    try {
      await write();
      forget();
    } catch (error) {
      if (hasCode(error, "lease_lost")) forget();
      throw error;
    }
  }

  release(lease: Lease): Promise<void> {
    return this.end(lease.runId, lease.epoch, () =>
      this.#backend.database.transaction(async (tx) => {
        await checkLease(tx, lease);
        await this.orphan(tx, "id = $1", [keyOf(lease.runId)]);
      }),
    );
  }

  /** Shuts the holder out of these runs, and offers them to every process. */
  async orphan(tx: Transaction, where: string, parameters: readonly Parameter[]): Promise<void> {
    const orphans = await tx.query<Orphan>(
      `UPDATE open_runs SET holder = NULL, epoch = epoch + 1 WHERE ${where} RETURNING id, agent`,
      parameters,
    );
    if (orphans.length > 0) await this.#backend.handover.offer(tx, orphans);
  }

  /** Delivers signals, and tells of runs that were taken. Never runs at the same time as `adopt`. */
  async review(): Promise<void> {
    const { database, presence } = this.#backend;
    const before = new Map(this.#held);
    const failed = [...this.#unconfirmed].filter(([, state]) => state === "failed");
    const rows = await database.read<HeldRow>("SELECT id, epoch, signals FROM open_runs WHERE holder = $1", [
      presence.id,
    ]);
    for (const row of rows) {
      const held = this.#held.get(row.id);
      if (held?.lease.epoch === row.epoch) {
        before.delete(row.id);
        if (row.signals > held.signalsSeen) await this.#deliver(row.id, held);
      } else if (!held && !before.has(row.id)) await this.#disown(row);
    }
    for (const [key, held] of before) if (this.#held.get(key) === held && !held.ending) this.#lose(key);
    for (const [key] of failed) if (this.#unconfirmed.get(key) === "failed") this.#unconfirmed.delete(key);
  }

  /** Gives whether there were any. */
  async adopt(): Promise<boolean> {
    const { watcher } = this;
    if (!watcher) return false;
    const { handover, presence } = this.#backend;
    const runs = await handover.take(
      ({ agent }) => watcher.accepts(JSON.parse(agent)),
      async ({ query }, keys) => {
        const adopted: AdoptedRun[] = [];
        for (const key of keys) adopted.push(...(await adoptRun(query, key, presence.id)));
        return adopted;
      },
    );
    for (const run of runs.sort((a, b) => a.view.createdAt - b.view.createdAt)) {
      this.#lose(keyOf(run.view.id));
      this.#hold(run.lease);
      this.watcher?.adopted(run);
    }
    return runs.length > 0;
  }

  #hold(lease: Lease): void {
    this.#held.set(keyOf(lease.runId), { lease, signalsSeen: 0, ending: false });
  }

  #lose(key: string): void {
    const held = this.#held.get(key);
    this.#held.delete(key);
    if (held && !held.ending) this.watcher?.lost(held.lease.runId);
  }

  async #deliver(key: string, held: Held): Promise<void> {
    if (!this.watcher) return;
    for (const signal of await readSignals(this.#backend.database.read, key, held.signalsSeen)) {
      held.signalsSeen += 1;
      this.watcher?.signalled(held.lease.runId, signal);
    }
  }

  /** A row in this process's name that it does not know: the write went through, but its reply never came. */
  async #disown({ id, epoch }: HeldRow): Promise<void> {
    const state = this.#unconfirmed.get(id);
    if (state === "writing") return;
    await this.#backend.database.transaction(async (tx) => {
      if (state === undefined) return this.orphan(tx, "id = $1 AND epoch = $2", [id, epoch]);
      const removed = await tx.query("DELETE FROM open_runs WHERE id = $1 AND epoch = $2 RETURNING 1", [id, epoch]);
      if (removed.length > 0) await tx.query("DELETE FROM runs WHERE id = $1", [id]);
    });
  }
}
