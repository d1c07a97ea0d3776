import { setTimeout as sleep } from "node:timers/promises";
import type { Journal } from "../agents/agent.ts";
import { hasCode } from "../base/errors.ts";
import type { JsonObject } from "../base/json.ts";
import type { RunView } from "../run/view.ts";
import type { AdoptedRun, Lease, Store } from "../store/store.ts";

const RETRY_MS = 500;

/** Tries again until the store is back, for as long as that is `worthIt`. */
export async function patiently<T>(work: () => Promise<T>, worthIt: () => boolean): Promise<T> {
  for (;;) {
    try {
      return await work();
    } catch (error) {
      if (!hasCode(error, "store_failed") || !worthIt()) throw error;
      await sleep(RETRY_MS);
    }
  }
}

export interface JournalOwner {
  readonly signal: AbortSignal;
  view(): RunView;
  abort(reason: unknown): void;
}

/** In memory until `keep`, so that a call that is answered in time writes nothing. After that, written through. */
export class RunJournal implements Journal {
  readonly #owner: JournalOwner;
  readonly #entries: Map<string, string>;
  #unwritten: Record<string, string> = {};
  #held: { store: Store; lease: Lease } | undefined;
  #keeping: Promise<void> | undefined;
  /** The last write, which never rejects. Writes go one at a time, in order. */
  #writing: Promise<unknown> = Promise.resolve();
  #nextWrite: Promise<void> | undefined;

  constructor(owner: JournalOwner, adopted?: { store: Store; run: AdoptedRun }) {
    this.#owner = owner;
    this.#entries = new Map(adopted && Object.entries(adopted.run.journal));
    if (!adopted) return;
    this.#held = { store: adopted.store, lease: adopted.run.lease };
    this.#keeping = Promise.resolve();
  }

  get isKept(): boolean {
    return this.#held !== undefined;
  }

  get(key: string): string | undefined {
    return this.#entries.get(key);
  }

  set(key: string, value: string): void {
    this.#entries.set(key, value);
    if (this.#keeping) this.#unwritten[key] = value;
  }

  withPrefix(prefix: string): [key: string, value: string][] {
    return [...this.#entries]
      .filter(([key]) => key.startsWith(prefix))
      .map(([key, value]) => [key.slice(prefix.length), value]);
  }

  keep(open: () => Promise<Store>, request: JsonObject): Promise<void> {
    this.#keeping ??= this.#inTurn(async () => {
      const store = await open();
      this.#unwritten = {};
      const lease = await store.createRun({ view: this.#owner.view(), request }, Object.fromEntries(this.#entries));
      this.#held = { store, lease };
    }).catch((error: unknown) => {
      this.#keeping = undefined;
      throw error;
    });
    return this.#keeping;
  }

  async flush(): Promise<void> {
    if (!this.#keeping) return;
    this.#nextWrite ??= this.#inTurn(() => this.#write());
    return this.#nextWrite;
  }

  /** The lease, if the run is in the store, once no write is under way. */
  async settled(): Promise<Lease | undefined> {
    if (this.#keeping) await this.#writing;
    return this.#held?.lease;
  }

  async #write(): Promise<void> {
    this.#nextWrite = undefined;
    if (!this.#held) return;
    const { store, lease } = this.#held;
    const { signal } = this.#owner;
    // What follows an abort, such as steps that fail, is not what a successor should find.
    signal.throwIfAborted();
    const update = { view: this.#owner.view(), journal: this.#unwritten };
    this.#unwritten = {};
    try {
      await patiently(
        () => store.updateRun(lease, update),
        () => !signal.aborted,
      );
    } catch (error) {
      this.#owner.abort(error);
      throw error;
    }
  }

  #inTurn(write: () => Promise<void>): Promise<void> {
    const written = this.#writing.then(write);
    this.#writing = written.catch(() => {});
    return written;
  }
}
