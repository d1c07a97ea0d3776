import { hasCode } from "../../base/errors.ts";
import type { AdoptedRun, Lease, RunWatcher, RunWrite } from "../store.ts";
import { leaseLost } from "../store.ts";
import type { Backend, Orphan, Parameter, Query, Transaction } from "./backend.ts";
import { keyOf } from "./backend.ts";
import { checkLease, openRun, type RunRows, readSignals } from "./run-rows.ts";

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
  readonly holder: string | null;
}

/** The unfinished runs of this process, kept in step with what the database says of them. */
export class HeldRuns {
  watcher: RunWatcher | undefined;
  readonly #backend: Backend;
  readonly #rows: RunRows;
  readonly #held = new Map<string, Held>();
  /** Runs whose first write is under way, or was reported as failed and may be there all the same. */
  readonly #unconfirmed = new Map<string, "writing" | "failed">();

  constructor(backend: Backend, rows: RunRows) {
    this.#rows = rows;
    this.#backend = backend;
  }

  get size(): number {
    return this.#held.size;
  }

  async create(run: RunWrite): Promise<Lease> {
    const { database, presence } = this.#backend;
    const key = keyOf(run.summary.id);
    const { statements, stored } = this.#rows.statementsFor(run);
    this.#unconfirmed.set(key, "writing");
    try {
      const [epoch] = await database.chain(statements.toSpliced(1, 0, openRun(run.summary, presence.id)));
      if (!epoch) throw leaseLost("run");
      const lease = { runId: run.summary.id, epoch };
      stored();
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
        const [isHeld] = await tx.chain([checkLease(this.#backend.database, lease)]);
        if (!isHeld) throw leaseLost("run");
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

  /** Delivers signals, tells of runs that were taken, and adopts cancelled ones. Never runs at the same time as `adopt`. */
  async review(): Promise<void> {
    const { database, presence } = this.#backend;
    const before = new Map(this.#held);
    const failed = [...this.#unconfirmed].filter(([, state]) => state === "failed");
    const rows = await database.read<HeldRow>(
      "SELECT id, epoch, signals, holder FROM open_runs WHERE holder = $1 OR (holder IS NULL AND cancelled = 1)",
      [presence.id],
    );
    for (const row of rows.filter(({ holder }) => holder !== null)) {
      const held = this.#held.get(row.id);
      if (held?.lease.epoch === row.epoch) {
        before.delete(row.id);
        if (row.signals > held.signalsSeen) await this.#deliver(row.id, held);
      } else if (!held && !before.has(row.id)) await this.#disown(row);
    }
    for (const [key, held] of before) if (this.#held.get(key) === held && !held.ending) this.#lose(key);
    for (const [key] of failed) if (this.#unconfirmed.get(key) === "failed") this.#unconfirmed.delete(key);
    const cancelled = rows.filter(({ holder }) => holder === null).map(({ id }) => id);
    if (cancelled.length > 0 && this.watcher) {
      this.#tell(await database.transaction(({ query }) => this.#take(query, cancelled)));
    }
  }

  /** Gives whether there were any. */
  async adopt(): Promise<boolean> {
    const { watcher } = this;
    if (!watcher) return false;
    const runs = await this.#backend.handover.take(
      ({ agent }) => watcher.accepts(JSON.parse(agent)),
      ({ query }, keys) => this.#take(query, keys),
    );
    this.#tell(runs);
    return runs.length > 0;
  }

  /** Leaves out a run that has a holder already, or is gone. */
  async #take(query: Query, keys: readonly string[]): Promise<AdoptedRun[]> {
    const runs: AdoptedRun[] = [];
    for (const key of keys) {
      const [row] = await query<{ epoch: number; cancelled: number }>(
        "UPDATE open_runs SET holder = $2, epoch = epoch + 1 WHERE id = $1 AND holder IS NULL RETURNING epoch, cancelled",
        [key, this.#backend.presence.id],
      );
      const record = row ? await this.#rows.read(query, key, { inputs: true }) : [];
      const [started] = record;
      if (!row || started?.type !== "started") continue;
      runs.push({ record, lease: { runId: started.id, epoch: row.epoch }, cancelled: row.cancelled === 1 });
    }
    return runs;
  }

  #tell(runs: AdoptedRun[]): void {
    for (const run of runs.sort((a, b) => Number(a.record[0]?.at) - Number(b.record[0]?.at))) {
      this.#lose(keyOf(run.lease.runId));
      this.#hold(run.lease);
      this.watcher?.adopted(run);
    }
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
