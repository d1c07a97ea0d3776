import { messageOf } from "../../base/errors.ts";
import type { Log } from "../../base/log.ts";
import type { RunView } from "../../run/view.ts";
import type { Change, Commit, InstanceRecord, Lease, RunRecord, RunSignal, RunWatcher, Store } from "../store.ts";
import { storeFailed } from "../store-errors.ts";
import type { Backend, Database, Transaction } from "./backend.ts";
import { HeldRuns } from "./held-runs.ts";
import { getInstance, listInstances, readChanges, replaceInstance, writeInstance } from "./instance-rows.ts";
import { keyOf } from "./key-of.ts";
import { Locks } from "./locks.ts";
import { prune } from "./prune.ts";
import { Repeater } from "./repeater.ts";
import { checkLease, finishRun, getRun, listRuns, writeJournal, writeSignal, writeView } from "./run-rows.ts";

const SWEEP_EVERY_MS = 1000;
const SIGNALS_EVERY_MS = 200;

/** The store on a database that several processes share. */
export class SqlStore implements Store {
  readonly #backend: Backend;
  readonly #database: Database;
  readonly #log: Log;
  readonly #locks: Locks;
  readonly #runs: HeldRuns;
  readonly #upkeep = new Repeater(() => this.#keepUp());
  #nextSweep = 0;
  #failing = false;
  #joining: Promise<void> | undefined;
  #closing: Promise<void> | undefined;

  constructor(backend: Backend, log: Log) {
    this.#backend = backend;
    this.#database = backend.database;
    this.#log = log;
    this.#locks = new Locks(backend.database, backend.presence.id);
    this.#runs = new HeldRuns(backend);
  }

  getInstance(id: string): Promise<InstanceRecord | undefined> {
    return getInstance(this.#database.read, id);
  }

  listInstances(filter: Parameters<Store["listInstances"]>[0]): Promise<InstanceRecord[]> {
    return listInstances(this.#database.read, filter);
  }

  async deleteInstance(id: string): Promise<void> {
    await this.#database.write("DELETE FROM instances WHERE id = $1", [keyOf(id)]);
  }

  readChanges(instanceId: string, skip: number): Promise<Change[]> {
    return readChanges(this.#database.read, instanceId, skip);
  }

  commit(commit: Commit): Promise<void> {
    const write = (): Promise<void> => this.#database.transaction((tx) => this.#write(tx, commit));
    return commit.run ? this.#runs.end(commit.run.id, commit.lease?.epoch, write) : write();
  }

  async lock(keys: readonly string[], signal: AbortSignal, onWait?: () => void): Promise<() => Promise<void>> {
    await this.#join();
    return this.#locks.acquire(keys, signal, onWait);
  }

  async createRun(run: RunRecord, journal: Readonly<Record<string, string>>): Promise<Lease> {
    await this.#join();
    return this.#runs.create(run, journal);
  }

  updateRun(lease: Lease, { view, journal }: Parameters<Store["updateRun"]>[1]): Promise<void> {
    return this.#database.transaction(async (tx) => {
      await checkLease(tx, lease);
      if (view) await writeView(tx.query, view);
      await writeJournal(tx.query, lease.runId, journal);
    });
  }

  releaseRun(lease: Lease): Promise<void> {
    return this.#runs.release(lease);
  }

  getRun(id: string): Promise<RunView | undefined> {
    return getRun(this.#database.read, id);
  }

  listRuns(filter: Parameters<Store["listRuns"]>[0]): Promise<RunView[]> {
    return listRuns(this.#database.read, filter);
  }

  async signalRun(id: string, signal: RunSignal): Promise<void> {
    await this.#database.transaction(({ query }) => writeSignal(query, id, signal));
    if (this.#runs.size > 0) this.#upkeep.now();
  }

  watchRuns(watcher: RunWatcher): void {
    this.#runs.watcher = watcher;
    this.#nextSweep = 0;
    this.#upkeep.now();
  }

  prune(cutoff: Parameters<Store["prune"]>[0]): Promise<void> {
    return prune(this.#database, cutoff);
  }

  ping(): Promise<void> {
    return this.#database.ping();
  }

  close(): Promise<void> {
    this.#closing ??= this.#close();
    return this.#closing;
  }

  async #write(tx: Transaction, { id, instance, hasNewData, change, run, lease, locks }: Commit): Promise<void> {
    if (change || run) {
      const isNew = "INSERT INTO commits (id, made_at) VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING 1";
      if ((await tx.query(isNew, [keyOf(id), Date.now()])).length === 0) return;
    }
    if (lease) await checkLease(tx, lease);
    if (locks) await this.#locks.check(tx, locks);
    if (instance) await writeInstance(tx.query, instance, change);
    if (instance && hasNewData) await replaceInstance(tx.query, instance);
    if (run) await finishRun(tx.query, run);
  }

  /** Left until this process is about to hold something, so that a command that only reads leaves no trace. */
  #join(): Promise<void> {
    if (this.#closing) return Promise.reject(storeFailed(this.#database.place, "The store is closed."));
    this.#joining ??= this.#backend.presence.join().then(
      () => this.#upkeep.now(),
      (error: unknown) => {
        this.#joining = undefined;
        throw error;
      },
    );
    return this.#joining;
  }

  async #keepUp(): Promise<number> {
    try {
      await this.#join();
      await this.#runs.review();
      if (performance.now() >= this.#nextSweep) {
        this.#nextSweep = performance.now() + SWEEP_EVERY_MS;
        await this.#sweep();
        if (await this.#runs.adopt()) this.#nextSweep = 0;
      }
      if (this.#failing) this.#log.info(`${this.#database.place}: The store works again.`);
      this.#failing = false;
    } catch (error) {
      if (!this.#failing && !this.#closing) this.#log.warn(messageOf(error));
      this.#failing = true;
      this.#nextSweep = 0;
      return SWEEP_EVERY_MS;
    }
    if (this.#nextSweep === 0) return 0;
    return this.#runs.size > 0 ? SIGNALS_EVERY_MS : SWEEP_EVERY_MS;
  }

  async #sweep(): Promise<void> {
    const { presence } = this.#backend;
    await this.#locks.tidy();
    const others = await this.#database.read<{ holder: string }>(
      "SELECT holder FROM locks WHERE holder <> $1 UNION SELECT holder FROM open_runs WHERE holder <> $1",
      [presence.id],
    );
    if (others.length === 0) return;
    for (const holder of await presence.gone(others.map((row) => row.holder))) await this.#evict(holder);
  }

  #evict(holder: string): Promise<void> {
    return this.#database.transaction(async (tx) => {
      await this.#runs.orphan(tx, "holder = $1", [holder]);
      await tx.query("DELETE FROM locks WHERE holder = $1", [holder]);
    });
  }

  async #close(): Promise<void> {
    this.#runs.watcher = undefined;
    await Promise.all([this.#upkeep.close(), this.#locks.close()]);
    // If the database is away, other processes free what this one held once they find it gone.
    if (!this.#failing) await this.#joining?.then(() => this.#evict(this.#backend.presence.id)).catch(() => {});
    await this.#backend.presence.leave();
    await this.#database.close();
  }
}
