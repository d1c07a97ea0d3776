import { setTimeout as sleep } from "node:timers/promises";
import { hasCode } from "../base/errors.ts";
import type { LiveRun } from "../run/live-run.ts";
import { Fold } from "../run/view.ts";
import type { Lease, RunWrite, Store } from "../store/store.ts";

const RETRY_MS = 500;
/** Most entries are followed at once by the next step's flush. One that is not goes to the store after this long. */
const LINGER_MS = 50;

/** Tries again until the store is back, for as long as that is `worthIt`. */
export async function retryWhileAway<T>(work: () => Promise<T>, worthIt: () => boolean): Promise<T> {
  for (;;) {
    try {
      return await work();
    } catch (error) {
      if (!hasCode(error, "store_failed") || !worthIt()) throw error;
      await sleep(RETRY_MS);
    }
  }
}

export interface Held {
  readonly store: Store;
  readonly lease: Lease;
}

/** Keeps the store up to date with the record of a run that has to outlive the process. Until `begin`, it does nothing. */
export class RecordWriter {
  held: Held | undefined;
  /** How many entries the store has. */
  written = 0;
  readonly #run: LiveRun;
  readonly #keepMs: number;
  #beginning: Promise<void> | undefined;
  /** The last write, which never rejects. Writes go one at a time, in order. */
  #writing: Promise<unknown> = Promise.resolve();
  #nextWrite: Promise<void> | undefined;
  #linger: NodeJS.Timeout | undefined;
  #stopped = false;

  constructor(run: LiveRun, keepMs: number, adopted?: Held) {
    this.#run = run;
    this.#keepMs = keepMs;
    if (!adopted) return;
    this.held = adopted;
    this.written = run.record.length;
    this.#beginning = Promise.resolve();
  }

  begin(open: () => Promise<Store>): Promise<void> {
    this.#beginning ??= this.#inTurn(async () => {
      const store = await open();
      const write = this.#unwritten();
      this.held = { store, lease: await store.createRun(write) };
      this.written = write.record.length;
    }).catch((error: unknown) => {
      this.#beginning = undefined;
      throw error;
    });
    return this.#beginning;
  }

  flush(): Promise<void> | undefined {
    if (!this.#beginning) return undefined;
    this.#nextWrite ??= this.#inTurn(() => this.#write());
    return this.#nextWrite;
  }

  flushSoon(): void {
    // A failure ends the run.
    if (this.#beginning) this.#linger ??= setTimeout(() => this.flush()?.catch(() => {}), LINGER_MS);
  }

  /** Resolves once no write is under way. The rest of the record goes with the run's commit, or with `release`. */
  async stop(): Promise<void> {
    this.#stopped = true;
    clearTimeout(this.#linger);
    if (this.#beginning) await this.#writing;
  }

  /** Leaves the run to another process. */
  async release(): Promise<void> {
    if (!this.held) return;
    const { store, lease } = this.held;
    const write = this.#unwritten();
    if (write.record.length > write.from) await store.appendRun(lease, write);
    await store.releaseRun(lease);
  }

  #unwritten(): RunWrite {
    const { record: all, fold, abortedAt } = this.#run;
    const record = all.slice(0, abortedAt);
    const summary = (abortedAt === undefined ? fold : new Fold(record)).summary();
    return { record, from: this.written, summary, keepMs: this.#keepMs };
  }

  async #write(): Promise<void> {
    clearTimeout(this.#linger);
    this.#linger = undefined;
    this.#nextWrite = undefined;
    const { signal, record } = this.#run;
    if (!this.held || this.#stopped || signal.aborted || this.written === record.length) return;
    const { store, lease } = this.held;
    const write = this.#unwritten();
    try {
      await retryWhileAway(
        () => store.appendRun(lease, write),
        () => !signal.aborted,
      );
      this.written = write.record.length;
    } catch (error) {
      this.#run.abort(error);
      throw error;
    }
  }

  #inTurn(write: () => Promise<void>): Promise<void> {
    const written = this.#writing.then(write);
    this.#writing = written.catch(() => {});
    return written;
  }
}
