import { type FSWatcher, watch } from "node:fs";
import { stat } from "node:fs/promises";
import { untilAborted } from "../../base/abort.ts";
import { messageOf, systemCodeOf } from "../../base/errors.ts";
import type { Log } from "../../base/log.ts";
import { once } from "../../base/once.ts";
import { someOf } from "../../base/text.ts";
import type { DocumentReader } from "../../documents/document-reader.ts";
import type { Embedder } from "../../models/model.ts";
import type { Boundary } from "../files/boundary.ts";
import type { ToolContext } from "../tool.ts";
import type { Collection, IndexedPassage } from "./collection.ts";
import { findFiles, type KnowledgeFile, stampOf } from "./find-files.ts";
import { indexFiles } from "./index-files.ts";
import { Vectors } from "./vectors.ts";

/** A network or container mount may report no changes, so a search this long after the last look starts another. */
const LOOK_AGAIN_MS = 30_000;
const PROGRESS_EVERY_MS = 1000;
/** How far down each ranking is read before the two are fused, and the usual constant of reciprocal rank fusion. */
const FUSED_DEPTH = 50;
const FUSION_DAMPING = 60;
const MOST_NAMED = 20;

export interface KnowledgeParts {
  readonly patterns: readonly string[];
  readonly reader: DocumentReader;
  readonly log: Log;
  boundary(): Promise<Boundary>;
  collection(): Promise<Collection>;
  readonly embedder: (() => Promise<Embedder>) | undefined;
}

type Waiter = Pick<ToolContext, "signal" | "progress">;

export interface Found {
  readonly passages: readonly IndexedPassage[];
  /** Why the ranking is by keywords alone, for a card that has a model. */
  readonly modelFault?: string | undefined;
}

/** One set of files, and the index that follows them. */
export class KnowledgeBase {
  readonly #parts: KnowledgeParts;
  readonly #collection: () => Promise<Collection>;
  readonly #closing = new AbortController();
  readonly #watchers = new Map<string, FSWatcher>();
  readonly #waiters = new Set<Waiter>();
  readonly #tooSlow = new Map<string, string>();
  #warned: ReadonlySet<string> = new Set();
  #files: ReadonlyMap<string, KnowledgeFile> = new Map();
  #faults: ReadonlyMap<string, string> = new Map();
  #vectors: Vectors | undefined;
  #modelFault: string | undefined;
  #isStale = true;
  #lookedAt = 0;
  #progress: { message: string; at: number } | undefined;
  /** The last update that was begun, and the last one that was begun for a known change. */
  #last: Promise<void> = Promise.resolve();
  #needed: Promise<void> = Promise.resolve();

  constructor(parts: KnowledgeParts) {
    this.#parts = parts;
    this.#collection = once(parts.collection);
  }

  /** What is not in the index, and why, by path. */
  get faults(): ReadonlyMap<string, string> {
    return this.#faults;
  }

  get paths(): string[] {
    return [...this.#files.keys()];
  }

  get isEmpty(): boolean {
    return this.#files.size <= this.#faults.size && this.paths.every((path) => this.#faults.has(path));
  }

  /** Resolves once every change known so far is in the index. */
  refresh(): Promise<void> {
    if (this.#isStale) {
      this.#isStale = false;
      this.#needed = this.#enqueue();
    } else if (performance.now() - this.#lookedAt > LOOK_AGAIN_MS) this.#enqueue();
    return this.#needed;
  }

  /** Has the files looked at again before the next search. */
  invalidate(): void {
    this.#isStale = true;
  }

  async search(query: string, limit: number, waiter: Waiter): Promise<Found> {
    let modelFault: string | undefined;
    const passages = await this.#current(waiter, async (collection) => {
      modelFault = this.#modelFault;
      const vectors = modelFault ? undefined : this.#vectors;
      const rankings = await Promise.all([
        collection.search(query, vectors ? FUSED_DEPTH : limit),
        vectors?.nearest(query, FUSED_DEPTH, waiter.signal).catch((error: unknown) => {
          waiter.signal.throwIfAborted();
          modelFault = messageOf(error);
          this.#parts.log.warn(`Knowledge was searched by keywords alone. ${modelFault}`);
          return [];
        }) ?? [],
      ]);
      return collection.passages(fused(rankings).slice(0, limit));
    });
    return { passages, modelFault };
  }

  read(path: string, from: { place: number; page: number }, limit: number, waiter: Waiter): Promise<IndexedPassage[]> {
    return this.#current(waiter, async (collection) =>
      this.#files.has(path) ? collection.read(path, from, limit) : [],
    );
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#last;
    for (const watcher of this.#watchers.values()) watcher.close();
  }

  /** What `find` gives from an index that is up to date. If a file that it gives has changed unseen, it runs again. */
  async #current(waiter: Waiter, find: (from: Collection) => Promise<IndexedPassage[]>): Promise<IndexedPassage[]> {
    for (let attempt = 0; ; attempt++) {
      this.#waiters.add(waiter);
      if (this.#progress) waiter.progress(this.#progress.message);
      await untilAborted(this.refresh(), waiter.signal).finally(() => this.#waiters.delete(waiter));
      const passages = await find(await this.#collection());
      const paths = [...new Set(passages.map(({ path }) => path))];
      if (attempt > 0 || (await Promise.all(paths.map((path) => this.#isUnchanged(path)))).every(Boolean)) {
        // Another replica may have indexed a file that is not here.
        return passages.filter(({ path }) => this.#files.has(path));
      }
      this.invalidate();
    }
  }

  async #isUnchanged(path: string): Promise<boolean> {
    const file = this.#files.get(path);
    return file !== undefined && file.stamp === (await stat(file.real).then(stampOf, () => ""));
  }

  #enqueue(): Promise<void> {
    this.#lookedAt = performance.now();
    const update = this.#last.then(() => this.#update());
    this.#last = update
      .catch((error: unknown) => {
        this.invalidate();
        if (!this.#closing.signal.aborted) this.#parts.log.warn(`Knowledge was not indexed. ${messageOf(error)}`);
      })
      .finally(() => {
        this.#progress = undefined;
        this.#lookedAt = performance.now();
      });
    return update;
  }

  async #update(): Promise<void> {
    const { patterns, reader, log } = this.#parts;
    const { signal } = this.#closing;
    signal.throwIfAborted();
    const isFirst = this.#watchers.size === 0;
    if (isFirst) this.#report("Looking for documents");
    const collection = await this.#collection();
    await collection.update(signal, async () => {
      const { files, faults, otherKinds } = await this.#survey();
      const onProgress = (done: number, total: number): void => this.#report(`Indexing documents: ${done} of ${total}`);
      const indexed = await indexFiles(files, { collection, reader, signal, tooSlow: this.#tooSlow, onProgress });
      this.#files = files;
      this.#faults = new Map([...indexed.faults, ...faults]);
      await this.#embed(collection);

      const { read, removed } = indexed;
      const name = `Knowledge in ${patterns.join(", ")}`;
      const found = files.size === 1 ? "1 file" : `${files.size} files`;
      if (isFirst || read + removed > 0) log.info(`${name}: ${found}, ${read} indexed, ${removed} removed.`);
      const warnings = [...this.#faults.values()].map((fault) => `Not indexed: ${fault}`);
      if (otherKinds.length > 0)
        warnings.push(`Not indexed, as no document: ${someOf(otherKinds.sort(), MOST_NAMED)}.`);
      if (this.#modelFault) warnings.push(`Knowledge is searched by keywords alone. ${this.#modelFault}`);
      for (const warning of warnings) if (!this.#warned.has(warning)) log.warn(warning);
      this.#warned = new Set(warnings);
    });
  }

  /** Finds the files, and watches each folder anew, since one that was replaced has lost its watcher. */
  async #survey(): ReturnType<typeof findFiles> {
    const old = [...this.#watchers.values()];
    this.#watchers.clear();
    const onFolder = (real: string): void => {
      if (this.#watchers.has(real)) return;
      try {
        const watcher = watch(real, { persistent: false }, (event, name) => {
          // The store, or a log, may be written all the time in a folder of documents.
          if (event === "rename" || !/\.(log|jsonl|db|sqlite3?)(-wal|-shm)?$/.test(name ?? "")) this.invalidate();
        });
        this.#watchers.set(
          real,
          watcher.on("error", () => this.invalidate()),
        );
      } catch (error) {
        // With no watcher to be had, every search looks for itself.
        if (!/^(EACCES|ENOENT)$/.test(systemCodeOf(error))) this.invalidate();
      }
    };
    try {
      const { signal } = this.#closing;
      return await findFiles(this.#parts.patterns, await this.#parts.boundary(), { signal, onFolder });
    } finally {
      for (const watcher of old) watcher.close();
    }
  }

  async #embed(collection: Collection): Promise<void> {
    if (!this.#parts.embedder) return;
    const { signal } = this.#closing;
    try {
      this.#vectors ??= new Vectors(collection, await this.#parts.embedder());
      await this.#vectors.catchUp(signal, (count) => this.#report(`Embedding passages: ${count} so far`));
      await this.#vectors.sweep();
      this.#modelFault = undefined;
    } catch (error) {
      signal.throwIfAborted();
      this.#modelFault = messageOf(error);
    }
  }

  #report(message: string): void {
    const now = performance.now();
    const isNewStage = message.split(":")[0] !== this.#progress?.message.split(":")[0];
    if (!isNewStage && now - (this.#progress?.at ?? 0) < PROGRESS_EVERY_MS) return;
    this.#progress = { message, at: now };
    for (const waiter of this.#waiters) waiter.progress(message);
  }
}

function fused(rankings: readonly (readonly number[])[]): number[] {
  const scores = new Map<number, number>();
  for (const ranking of rankings) {
    for (const [rank, id] of ranking.entries()) scores.set(id, (scores.get(id) ?? 0) + 1 / (FUSION_DAMPING + rank));
  }
  return [...scores].sort((a, b) => b[1] - a[1]).map(([id]) => id);
}
