import { messageOf } from "../../base/errors.ts";
import type { Log } from "../../base/log.ts";
import type { Change } from "../../run/draft.ts";
import type { OutputFile } from "../../run/output-files.ts";
import type { Entry, InstanceInfo, MemoryKey, Started } from "../../run/record.ts";
import type { RunSummary } from "../../run/view.ts";
import type { Collection } from "../../tools/knowledge/collection.ts";
import type { CredentialStore } from "../../tools/upstream/oauth/credential-store.ts";
import type {
  Commit,
  Cutoff,
  IdempotencyKey,
  Lease,
  Memory,
  ReadOptions,
  RunFilter,
  RunSignal,
  RunWatcher,
  RunWrite,
  Store,
  StoreSettings,
} from "../store.ts";
import { leaseLost, storeFailed } from "../store.ts";
import { type Backend, type Database, firstTime, keyOf } from "./backend.ts";
import { credentialRows } from "./credential-rows.ts";
import { HeldRuns } from "./held-runs.ts";
import { getInstance, instanceStatements, listInstances, readChanges } from "./instance-rows.ts";
import { LedgerRows } from "./ledger-rows.ts";
import { Locks } from "./locks.ts";
import { deleteMemory, memoryRow, readMemories } from "./memory-rows.ts";
import { PrincipalRows } from "./principal-rows.ts";
import { KEY_HAS_LAPSED, prune } from "./prune.ts";
import { Repeater } from "./repeater.ts";
import { checkLease, closeRun, RunRows, writeSignal } from "./run-rows.ts";

const SWEEP_EVERY_MS = 1000;
const SIGNALS_EVERY_MS = 200;

/** The store on a database that several processes share. */
export class SqlStore implements Store {
  readonly ledger: LedgerRows;
  readonly credentials: CredentialStore;
  readonly principals: PrincipalRows;
  readonly #backend: Backend;
  readonly #database: Database;
  readonly #log: Log;
  readonly #locks: Locks;
  readonly #rows: RunRows;
  readonly #runs: HeldRuns;
  readonly #upkeep = new Repeater(() => this.#keepUp());
  #nextSweep = 0;
  #failing = false;
  #joining: Promise<void> | undefined;
  #closing: Promise<void> | undefined;

  constructor(backend: Backend, { log, redact = (text) => text }: StoreSettings) {
    this.#backend = backend;
    this.#database = backend.database;
    this.#log = log;
    this.#locks = new Locks(backend.database, backend.presence.id);
    this.#rows = new RunRows(backend, redact);
    this.#runs = new HeldRuns(backend, this.#rows);
    this.credentials = credentialRows(backend.database);
    this.ledger = new LedgerRows(backend.database);
    this.principals = new PrincipalRows(backend);
  }

  getInstance(id: string): Promise<InstanceInfo | undefined> {
    return getInstance(this.#database.read, id);
  }

  listInstances(filter: Parameters<Store["listInstances"]>[0]): Promise<InstanceInfo[]> {
    return listInstances(this.#database.read, filter);
  }

  async deleteInstance(id: string): Promise<void> {
    await this.#database.write("DELETE FROM instances WHERE id = $1", [keyOf(id)]);
  }

  readChanges(instanceId: string, skip: number): Promise<Change[]> {
    return readChanges(this.#database.read, instanceId, skip);
  }

  commit(commit: Commit): Promise<void> {
    const write = (): Promise<void> => this.#write(commit);
    return commit.run ? this.#runs.end(commit.run.summary.id, commit.lease?.epoch, write) : write();
  }

  async lock(keys: readonly string[], signal: AbortSignal, onWait?: () => void): Promise<() => Promise<void>> {
    await this.#join();
    return this.#locks.acquire(keys, signal, onWait);
  }

  async createRun(run: RunWrite): Promise<Lease> {
    await this.#join();
    return this.#runs.create(run);
  }

  async appendRun(lease: Lease, run: RunWrite): Promise<void> {
    const { statements, stored } = this.#rows.statementsFor(run);
    const [isHeld] = await this.#database.chain([checkLease(this.#database, lease), ...statements]);
    if (!isHeld) throw leaseLost("run");
    stored();
  }

  async addRuns(runs: readonly RunWrite[]): Promise<void> {
    const writes = runs.map((run) => this.#rows.statementsFor(run));
    await this.#database.transaction(async ({ chain }) => {
      for (const { statements } of writes) await chain(statements);
    });
    for (const { stored } of writes) stored();
  }

  releaseRun(lease: Lease): Promise<void> {
    return this.#runs.release(lease);
  }

  readRun(id: string, options: ReadOptions = {}): Promise<Entry[]> {
    return this.#rows.read(this.#database.read, keyOf(id), options);
  }

  listRuns(filter: RunFilter): Promise<RunSummary[]> {
    return this.#rows.list(filter);
  }

  readRunFile(id: string, name: string): Promise<OutputFile | undefined> {
    return this.#rows.readFile(id, name);
  }

  readMemories(filter: Partial<MemoryKey>): AsyncIterable<Memory> {
    return readMemories(this.#database.read, filter);
  }

  deleteMemory(key: MemoryKey): Promise<void> {
    return deleteMemory(this.#database, key);
  }

  async markShown(runId: string, questionId: string): Promise<void> {
    await this.#database.write(
      "INSERT INTO shown_questions (run_id, id) SELECT id, $2 FROM open_runs WHERE id = $1 ON CONFLICT DO NOTHING",
      [keyOf(runId), keyOf(questionId)],
    );
  }

  async wasShown(runId: string, questionId: string): Promise<boolean> {
    const sql = "SELECT 1 FROM shown_questions WHERE run_id = $1 AND id = $2";
    return (await this.#database.read(sql, [keyOf(runId), keyOf(questionId)])).length > 0;
  }

  async signalRun(id: string, signal: RunSignal): Promise<void> {
    await this.#database.transaction(({ query }) => writeSignal(query, id, signal));
    if (this.#runs.size > 0 || this.#runs.watcher) this.#upkeep.now();
  }

  async claimKey({
    principal,
    name,
    requestHash,
    runId,
    expiresAt,
  }: IdempotencyKey): Promise<Pick<IdempotencyKey, "requestHash" | "runId">> {
    const key = [keyOf(principal), keyOf(name)];
    const [held] = await this.#database.transaction(async ({ query }) => {
      await query(`DELETE FROM idempotency_keys WHERE ${KEY_HAS_LAPSED} AND principal = $2 AND name = $3`, [
        Date.now(),
        ...key,
      ]);
      return query<Pick<IdempotencyKey, "requestHash" | "runId">>(
        `INSERT INTO idempotency_keys (principal, name, request_hash, run_id, expires_at) VALUES ($1, $2, $3, $4, $5)
         ON CONFLICT (principal, name) DO UPDATE SET name = excluded.name
         RETURNING request_hash AS "requestHash", run_id AS "runId"`,
        [...key, requestHash, runId, expiresAt],
      );
    });
    return held ?? { requestHash, runId };
  }

  async releaseKey({ principal, name, runId }: IdempotencyKey): Promise<void> {
    const sql = "DELETE FROM idempotency_keys WHERE principal = $1 AND name = $2 AND run_id = $3";
    await this.#database.write(sql, [keyOf(principal), keyOf(name), runId]);
  }

  watchRuns(watcher: RunWatcher): void {
    this.#runs.watcher = watcher;
    this.#nextSweep = 0;
    this.#upkeep.now();
  }

  prune(cutoff: Cutoff): Promise<void> {
    return prune(this.#database, cutoff);
  }

  async collection(name: string): Promise<Collection> {
    const { openCollection } = await import("./knowledge-index.ts");
    return openCollection(name, { ...this.#backend, lock: this.lock.bind(this) });
  }

  ping(): Promise<void> {
    return this.#database.ping();
  }

  close(): Promise<void> {
    this.#closing ??= this.#close();
    return this.#closing;
  }

  async #write(commit: Commit): Promise<void> {
    const { change, memories = [], run, lease, locks = [] } = commit;
    const id = keyOf(commit.id);
    const fences = [...(lease ? [checkLease(this.#database, lease)] : []), ...this.#locks.guards(locks)];
    const rows = run && this.#rows.statementsFor(run);
    const passed = await this.#database.chain([
      ...fences,
      ...(change || run || memories.length > 0 ? [firstTime(commit.id)] : []),
      ...instanceStatements(commit, this.#database),
      ...memories.map(memoryRow),
      ...(rows?.statements ?? []),
      ...(run ? [closeRun(run.summary.id)] : []),
    ]);
    const failed = passed.indexOf(null);
    if (failed < 0) rows?.stored();
    // A commit that went through before has closed its run, so its lease is gone too.
    else if ((await this.#database.read("SELECT 1 FROM commits WHERE id = $1", [id])).length === 0) {
      throw leaseLost(lease && failed === 0 ? "run" : "conversation");
    }
    if (lease && (run?.record[0] as Started | undefined)?.dropsText) await this.#database.scrub();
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
        else await this.#backend.search.catchUp?.();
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
    await this.principals.heedErasures(async (principal) => {
      await this.#runs.watcher?.forget?.(principal);
      this.#rows.doubtContents();
    });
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
