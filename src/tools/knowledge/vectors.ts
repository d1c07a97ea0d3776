import { setImmediate as yieldTurn } from "node:timers/promises";
import { AgentServeError } from "../../base/errors.ts";
import type { Embedder } from "../../models/model.ts";
import type { Collection } from "./collection.ts";

const READ_AT_ONCE = 256;
const EMBEDDED_AT_ONCE = 16;
/** Multiplications between two turns of the event loop: a few milliseconds' worth. */
const WORK_AT_ONCE = 2_000_000;

interface Vector {
  /** A byte for each dimension is a quarter of the memory, and ranks alike. */
  readonly values: Int8Array;
  readonly norm: number;
}

/** The vectors of a collection's passages, kept in the store and compared in memory. */
export class Vectors {
  readonly #collection: Collection;
  readonly #embedder: Embedder;
  readonly #byId = new Map<number, Vector>();
  #lastId = 0;

  constructor(collection: Collection, embedder: Embedder) {
    this.#collection = collection;
    this.#embedder = embedder;
  }

  /** Takes in the passages that are new since the last time. Only text that the store has no vector for is embedded. */
  async catchUp(signal: AbortSignal, onEmbedded: (count: number) => void): Promise<void> {
    const model = this.#embedder.id;
    let count = 0;
    for (;;) {
      signal.throwIfAborted();
      const rows = await this.#collection.vectors(model, this.#lastId, READ_AT_ONCE);
      if (rows.length === 0) break;
      const missing = [...new Map(rows.filter(({ vector }) => !vector).map(({ digest, text }) => [digest, text]))];
      const made = new Map<string, string>();
      for (let at = 0; at < missing.length; at += EMBEDDED_AT_ONCE) {
        onEmbedded(count);
        const some = missing.slice(at, at + EMBEDDED_AT_ONCE);
        const texts = some.map(([, text]) => text);
        const vectors = await this.#embedder.embed(texts, { isQuery: false, signal });
        const batch = new Map(some.map(([digest], index) => [digest, encoded(vectors[index] ?? [])]));
        await this.#collection.saveVectors(model, batch);
        for (const [digest, vector] of batch) made.set(digest, vector);
        count += some.length;
      }
      for (const { id, digest, vector } of rows) {
        this.#byId.set(id, vectorOf(new Int8Array(Buffer.from(vector ?? made.get(digest) ?? "", "base64"))));
        this.#lastId = id;
      }
      await yieldTurn();
    }
  }

  /** Lets go of the vectors of passages that are gone. */
  async sweep(): Promise<void> {
    const present = new Set(await this.#collection.ids());
    for (const id of this.#byId.keys()) if (!present.has(id)) this.#byId.delete(id);
  }

  /** The ids of the passages nearest in meaning, best first. */
  async nearest(query: string, limit: number, signal: AbortSignal): Promise<number[]> {
    const [embedded = []] = await this.#embedder.embed([query], { isQuery: true, signal });
    const wanted = quantized(embedded);
    const best: { id: number; score: number }[] = [];
    let work = 0;
    for (const [id, { values, norm }] of this.#byId) {
      if (values.length !== wanted.length) {
        const reason = `The model gives ${wanted.length} numbers, and gave ${values.length} when the index was built.`;
        throw new AgentServeError("model_failed", reason, { place: this.#embedder.id });
      }
      const score = dot(values, wanted) / norm;
      if (best.length < limit || score > (best.at(-1)?.score ?? 0)) {
        best.splice(best.findLastIndex((other) => other.score >= score) + 1, 0, { id, score });
        best.length = Math.min(best.length, limit);
      }
      work += values.length;
      if (work < WORK_AT_ONCE) continue;
      work = 0;
      await yieldTurn();
    }
    return best.map(({ id }) => id);
  }
}

function quantized(vector: readonly number[]): Int8Array {
  const largest = vector.reduce((most, value) => Math.max(most, Math.abs(value)), 0) || 1;
  return Int8Array.from(vector, (value) => Math.round((value / largest) * 127));
}

function encoded(vector: readonly number[]): string {
  return Buffer.from(quantized(vector).buffer).toString("base64");
}

function vectorOf(values: Int8Array): Vector {
  return { values, norm: Math.sqrt(dot(values, values)) || 1 };
}

function dot(a: Int8Array, b: Int8Array): number {
  let sum = 0;
  for (let at = 0; at < a.length; at++) sum += (a[at] as number) * (b[at] as number);
  return sum;
}
