import { LRUCache } from "lru-cache";
import { messageOf } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import type { OutputFile } from "../run/output-files.ts";
import { type Entry, type RecordLevel, type Started, withoutText } from "../run/record.ts";
import { Fold, type RunSummary, type RunView } from "../run/view.ts";
import { matchesFilter, type RunFilter, type RunWrite, type Store } from "../store/store.ts";

const MOST_RECENT = 100;
const ANSWER_MS = 15 * 60_000;
const MOST_ANSWER_CHARS = 32 * 2 ** 20;
/** A write costs much the same for one run as for dozens. */
const BATCH_MS = 50;
const LARGEST_BATCH = 100;
/** While the store is slow or away, no more records than these wait for it. */
const MOST_PENDING = 5000;

export interface ArchiveOptions {
  readonly level: RecordLevel;
  readonly keepMs: number;
  readonly log: Log;
  /** Whether that store is another than the one with the conversations. */
  readonly isApart: boolean;
  store(): Promise<Store>;
}

/** Takes the runs that have ended here: it records them behind their answers, and remembers the latest. */
export class Archive {
  readonly #options: ArchiveOptions;
  /** Each with the first and last entries of its record. */
  readonly #recent: LRUCache<string, { readonly view: RunView; readonly ends: readonly Entry[] }>;
  readonly #answers: LRUCache<string, RunView>;
  readonly #pending: RunWrite[] = [];
  #timer: NodeJS.Timeout | undefined;
  #writing: Promise<void> = Promise.resolve();
  #failing = false;

  constructor(options: ArchiveOptions) {
    this.#options = options;
    this.#recent = new LRUCache({ max: MOST_RECENT, ttl: Math.ceil(options.keepMs) });
    this.#answers = new LRUCache({
      ttl: Math.ceil(Math.min(ANSWER_MS, options.keepMs)),
      maxSize: MOST_ANSWER_CHARS,
      sizeCalculation: (view) => Math.min(JSON.stringify(view).length, MOST_ANSWER_CHARS / 4),
    });
  }

  /** Whether the record of a run goes into the commit of its turn. */
  get joinsCommits(): boolean {
    return this.#options.level !== "off" && !this.#options.isApart;
  }

  /** Whether what a run says and gives is kept. */
  get keepsContent(): boolean {
    return this.#options.level === "content";
  }

  /** A finished record as the store is to have it. */
  writeOf(record: readonly Entry[], summary: RunSummary, from: number, files?: readonly OutputFile[]): RunWrite {
    const { keepMs } = this.#options;
    const started = record[0] as Started;
    if (started.dropsText) return { record: record.map(withoutText), summary: { ...summary, input: "" }, from, keepMs };
    const isBare = started.claims === undefined && started.context === undefined;
    const kept = isBare ? record : record.with(0, { ...started, claims: undefined, context: undefined });
    return { record: kept, summary, from, keepMs, files };
  }

  add(
    { record, fold }: { record: readonly Entry[]; fold: Fold },
    isCommitted: boolean,
    files?: readonly OutputFile[],
  ): void {
    const view = fold.view();
    const write = this.writeOf(record, fold.summary(), 0, files);
    const ends = [write.record[0], write.record.at(-1)] as Entry[];
    this.#recent.set(view.id, { view: fold.started.dropsText ? new Fold(write.record).view() : view, ends });
    const { level, isApart } = this.#options;
    if (level === "off" || (isCommitted && !isApart)) return;
    if (this.#pending.push(write) > MOST_PENDING) this.#lose(this.#pending.splice(0, 1), "The store is too slow.");
    this.#timer ??= setTimeout(() => this.flush(), BATCH_MS);
  }

  /** For a run whose caller may come back for its answer, unless or until the store has that. */
  keepAnswer(fold: Fold): void {
    const summary = fold.summary();
    const input = fold.started.dropsText ? "" : summary.input;
    this.#answers.set(summary.id, { ...summary, input, steps: [], result: fold.result });
  }

  /** `stored` is asked only about a run that is not among the latest. */
  async find(id: string, stored: () => Promise<RunView | undefined>): Promise<RunView | undefined> {
    const answer = this.#answers.peek(id);
    const recalled = (): Promise<RunView | undefined> => this.flush().then(stored);
    const view = this.#recent.peek(id)?.view ?? (await (answer ? recalled().catch(() => undefined) : recalled()));
    return answer ? { ...answer, ...(view?.result && view), result: answer.result } : view;
  }

  recent(filter: RunFilter): RunSummary[] {
    return [...this.#recent.values()]
      .filter(({ view, ends }) => matchesFilter(filter, view, ends))
      .map(({ view: { steps: _, plan: __, result: ___, ...summary } }) => summary);
  }

  /** Drops what is remembered of a principal's runs. */
  forget(principal: string): void {
    for (const [id, { view }] of [...this.#recent.entries()]) if (view.principal === principal) this.#recent.delete(id);
    for (const [id, view] of [...this.#answers.entries()]) if (view.principal === principal) this.#answers.delete(id);
  }

  /** Resolves when every record so far is stored or given up. It never rejects. */
  flush(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (this.#pending.length > 0) this.#writing = this.#writing.then(() => this.#write());
    return this.#writing;
  }

  async #write(): Promise<void> {
    while (this.#pending.length > 0) {
      const batch = this.#pending.splice(0, LARGEST_BATCH);
      try {
        await (await this.#options.store()).addRuns(batch);
        this.#failing = false;
        for (const { record, summary } of batch)
          if (!(record[0] as Started).dropsText) this.#answers.delete(summary.id);
      } catch (error) {
        this.#lose([...batch, ...this.#pending.splice(0)], messageOf(error));
      }
    }
  }

  #lose(runs: readonly RunWrite[], reason: string): void {
    if (!this.#failing) {
      this.#options.log.warn(`Runs are answered, but not recorded: ${reason}`, { run: runs[0]?.summary.id });
    }
    this.#failing = true;
  }
}
