import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../base/errors.ts";
import type { Log } from "../../base/log.ts";
import type { Amount, AuditLine, Charge, LedgerBatch } from "../../store/ledger.ts";
import type { Store } from "../../store/store.ts";
import { mintId } from "../instances.ts";

/** A write costs much the same for one run as for dozens. */
const BATCH_MS = 100;
const RETRY_MS = 1000;
/** While the store is away, no more lines than these wait for it. */
const MOST_PENDING_LINES = 20_000;

/** Adds up what goes to the ledger, and writes it behind the answers. What cannot be written is tried again. */
export class LedgerWriter {
  isFailing = false;
  readonly #store: () => Promise<Store>;
  readonly #log: Log;
  readonly #amounts = new Map<string, Amount>();
  readonly #charges = new Map<string, Charge>();
  readonly #lines = new Map<string, AuditLine>();
  /** It keeps its id until it is written, as a write that seemed to fail may have gone through. */
  #batch: LedgerBatch | undefined;
  #lost = 0;
  #timer: NodeJS.Timeout | undefined;
  #writing: Promise<unknown> = Promise.resolve();
  #nextWrite: Promise<void> | undefined;
  #closed = false;

  constructor(store: () => Promise<Store>, log: Log) {
    this.#store = store;
    this.#log = log;
  }

  count(row: Amount): void {
    if (!(row.amount > 0 && Number.isFinite(row.amount))) return;
    const key = `${row.day}\0${row.principal}\0${row.agent}\0${row.model}\0${row.measure}`;
    this.#amounts.set(key, { ...row, amount: row.amount + (this.#amounts.get(key)?.amount ?? 0) });
    this.#writeSoon();
  }

  charge(row: Charge): void {
    if (!(row.usd > 0 && Number.isFinite(row.usd))) return;
    const key = `${row.day} ${row.account}`;
    this.#charges.set(key, { ...row, usd: row.usd + (this.#charges.get(key)?.usd ?? 0) });
    this.#writeSoon();
  }

  line(line: AuditLine): void {
    if (this.#lines.size < MOST_PENDING_LINES || this.#lines.has(line.id)) this.#lines.set(line.id, line);
    else this.#lost++;
    this.#writeSoon();
  }

  /** Resolves when the store has all that was given so far. */
  flush(): Promise<void> {
    this.#nextWrite ??= this.#writing.then(() => this.#write());
    this.#writing = this.#nextWrite.catch(() => {});
    return this.#nextWrite;
  }

  async close(): Promise<void> {
    this.#closed = true;
    // A stop must not wait long for a store that is known to be away.
    const patience = this.isFailing ? [sleep(RETRY_MS, undefined, { ref: false })] : [];
    await Promise.race([this.flush().catch(() => {}), ...patience]);
    clearTimeout(this.#timer);
  }

  #writeSoon(): void {
    if (this.#timer || this.#closed) return;
    this.#timer = setTimeout(() => this.flush().catch(() => {}), this.isFailing ? RETRY_MS : BATCH_MS);
    if (this.isFailing) this.#timer.unref();
  }

  async #write(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#nextWrite = undefined;
    try {
      await this.#send();
      const [amounts, charges, lines] = [drain(this.#amounts), drain(this.#charges), drain(this.#lines)];
      if (amounts.length + charges.length + lines.length > 0)
        this.#batch = { id: mintId("ledger"), amounts, charges, lines };
      await this.#send();
    } catch (error) {
      if (!this.isFailing) this.#log.warn(`Usage and audit lines wait in memory for the store: ${messageOf(error)}`);
      this.isFailing = true;
      this.#writeSoon();
      throw error;
    }
    if (this.#lost > 0) this.#log.error(`${this.#lost} audit lines were lost while the store was away or slow.`);
    this.#lost = 0;
    this.isFailing = false;
  }

  async #send(): Promise<void> {
    if (this.#batch) await (await this.#store()).ledger.add(this.#batch);
    this.#batch = undefined;
  }
}

function drain<T>(map: Map<string, T>): T[] {
  const values = [...map.values()];
  map.clear();
  return values;
}
