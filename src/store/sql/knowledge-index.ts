import { basename, extname } from "node:path/posix";
import { setImmediate as yieldTurn } from "node:timers/promises";
import { hashOf } from "../../base/digest.ts";
import type { Passage } from "../../documents/document.ts";
import type { Collection, IndexedFile, IndexedPassage, PassageVector } from "../../tools/knowledge/collection.ts";
import type { Database, Query, SqlDialect } from "./backend.ts";
import { FULL_TEXT, type FullText, type IdRange, type Match } from "./full-text.ts";
import { termsOf, wordsOf } from "./search-words.ts";

/** A collection's passages have ids in a range of their own, which is how a full-text search is kept to one. */
const IDS_PER_COLLECTION = 2 ** 36;
/** SQLite works on the event loop, so a transaction is kept this small. */
const ROWS_AT_ONCE = 50;
/** Scoring a passage is what costs, so this bounds a search whatever the size of the collection. */
const MOST_SCORED = 1000;
const MOST_COUNTED = 4 * MOST_SCORED;
const KEPT_UNUSED_MS = 30 * 24 * 60 * 60 * 1000;

const PASSAGE_COLUMNS = "id, path, place, line, page, heading, body AS text";

type Lock = (keys: readonly string[], signal: AbortSignal) => Promise<() => Promise<void>>;

/** One statement or a few, which must happen in order and may happen twice. */
type Write = (query: Query) => Promise<unknown>;

/** The collection of this name, which is made if it is new. */
export async function openCollection(
  name: string,
  store: { readonly database: Database; readonly dialect: SqlDialect; readonly lock: Lock },
): Promise<Collection> {
  const [row] = await store.database.transaction(async ({ query, exclude }) => {
    await exclude(["knowledge_collections"]);
    return query<{ id: number }>(
      `INSERT INTO knowledge_collections (id, name, next_passage, used_at)
        VALUES ((SELECT coalesce(max(id), 0) + 1 FROM knowledge_collections), $1, 0, $2)
        ON CONFLICT (name) DO UPDATE SET used_at = $2 RETURNING id`,
      [name, Date.now()],
    );
  });
  return new SqlCollection(Number(row?.id), store.database, FULL_TEXT[store.dialect], store.lock);
}

class SqlCollection implements Collection {
  readonly #id: number;
  readonly #range: IdRange;
  readonly #database: Database;
  readonly #fullText: FullText;
  readonly #lock: Lock;
  /** Of the passages deleted in this update. Their vectors go at its end, unless the text has come back. */
  readonly #dropped = new Set<string>();

  constructor(id: number, database: Database, fullText: FullText, lock: Lock) {
    this.#id = id;
    this.#range = [id * IDS_PER_COLLECTION, (id + 1) * IDS_PER_COLLECTION - 1];
    this.#database = database;
    this.#fullText = fullText;
    this.#lock = lock;
  }

  async update(signal: AbortSignal, work: () => Promise<void>): Promise<void> {
    const release = await this.#lock([`knowledge ${this.#id}`], signal);
    try {
      await this.#database.write("UPDATE knowledge_collections SET used_at = $2 WHERE id = $1", [this.#id, Date.now()]);
      await work();
      await this.#emptyUnused();
      const sql = `DELETE FROM knowledge_vectors
        WHERE digest = $1 AND NOT EXISTS (SELECT 1 FROM knowledge_passages WHERE digest = $1)`;
      await this.#writeAll([...this.#dropped].map((digest) => (query) => query(sql, [digest])));
      this.#dropped.clear();
    } finally {
      await release();
    }
  }

  async files(): Promise<IndexedFile[]> {
    const sql = `SELECT path, stamp, digest, fault FROM knowledge_files
      WHERE collection = $1 AND path > $2 ORDER BY path LIMIT 1000`;
    const files: IndexedFile[] = [];
    for (;;) {
      const rows = await this.#database.read<IndexedFile>(sql, [this.#id, files.at(-1)?.path ?? ""]);
      if (rows.length === 0) return files;
      files.push(...rows);
      await yieldTurn();
    }
  }

  async write(files: Parameters<Collection["write"]>[0]): Promise<void> {
    const count = files.reduce((sum, { passages = [] }) => sum + passages.length, 0);
    const [taken] = await this.#database.write<{ next_passage: number }>(
      "UPDATE knowledge_collections SET next_passage = next_passage + $2 WHERE id = $1 RETURNING next_passage",
      [this.#id, count],
    );
    let id = this.#range[0] + Number(taken?.next_passage) - count;
    const writes: Write[] = [];
    for (const { passages, ...file } of files) {
      if (passages) writes.push(...(await this.#clearing(this.#id, file.path)));
      // With no digest, a file that a crash leaves half written is read again.
      if (passages?.length) writes.push(this.#fileRow({ ...file, stamp: "", digest: "" }));
      for (const [at, passage] of passages?.entries() ?? []) {
        writes.push(this.#passageRow({ ...passage, id: id++, path: file.path, place: at + 1 }));
      }
      writes.push(this.#fileRow(file));
    }
    await this.#writeAll(writes);
  }

  remove(paths: readonly string[]): Promise<void> {
    return this.#remove(this.#id, paths);
  }

  /**
   * The passages scored are those with the query's rarest words, as many of the words as the limit allows. Where even
   * the rarest is too common, they are some that have a word in their heading, all of the words, or the rarest.
   */
  async search(text: string, limit: number): Promise<number[]> {
    const { read } = this.#database;
    const counted = await Promise.all(
      termsOf(text).map(async (term) => ({
        term,
        count: await this.#fullText.count(read, this.#range, term, MOST_COUNTED),
      })),
    );
    const found = counted.filter(({ count }) => count > 0).sort((a, b) => a.count - b.count);
    if (found.length === 0) return [];
    const terms = found.map(({ term }) => term);
    let room = MOST_SCORED;
    const rare = found.filter(({ count }) => {
      room -= count;
      return room >= 0;
    });
    const common = terms.slice(rare.length);
    const matches: Match[] = [
      { terms: terms.slice(0, rare.length), needs: "any" },
      { terms: common, needs: "all", inHeading: true },
      { terms: common, needs: "all" },
      { terms: common, needs: "any", inHeading: true },
      { terms: common.slice(0, 1), needs: "any" },
    ];
    const ids = new Set<number>();
    for (const match of matches) {
      if (match.terms.length === 0 || ids.size >= MOST_SCORED) continue;
      for (const id of await this.#fullText.matching(read, this.#range, match, MOST_SCORED - ids.size)) ids.add(id);
    }
    return ids.size === 0 ? [] : this.#fullText.rank(read, [...ids], found, limit);
  }

  async passages(ids: readonly number[]): Promise<IndexedPassage[]> {
    const sql = `SELECT ${PASSAGE_COLUMNS} FROM knowledge_passages WHERE id = $1`;
    const rows: PassageRow[] = [];
    for (const id of ids) rows.push(...(await this.#database.read<PassageRow>(sql, [id])));
    return rows.map(passageOf);
  }

  async read(path: string, from: { place: number; page: number }, limit: number): Promise<IndexedPassage[]> {
    const rows = await this.#database.read<PassageRow>(
      `SELECT ${PASSAGE_COLUMNS} FROM knowledge_passages
        WHERE collection = $1 AND path = $2 AND place >= $3 AND (page IS NULL OR page >= $4) ORDER BY place LIMIT $5`,
      [this.#id, path, from.place, from.page, limit],
    );
    return rows.map(passageOf);
  }

  async ids(): Promise<number[]> {
    const sql = "SELECT id FROM knowledge_passages WHERE id > $1 AND id <= $2 ORDER BY id LIMIT 5000";
    const ids: number[] = [];
    for (;;) {
      const rows = await this.#database.read<{ id: number }>(sql, [ids.at(-1) ?? this.#range[0] - 1, this.#range[1]]);
      if (rows.length === 0) return ids;
      ids.push(...rows.map(({ id }) => id));
      await yieldTurn();
    }
  }

  async vectors(model: string, afterId: number, limit: number): Promise<PassageVector[]> {
    const rows = await this.#database.read<PassageVector & { heading: string }>(
      `SELECT p.id, p.digest, p.heading, p.body AS text, v.vector FROM knowledge_passages p
        LEFT JOIN knowledge_vectors v ON v.digest = p.digest AND v.model = $1
        WHERE p.id BETWEEN $2 AND $3 ORDER BY p.id LIMIT $4`,
      [model, Math.max(afterId + 1, this.#range[0]), this.#range[1], limit],
    );
    return rows.map((row) => ({ ...row, text: embeddedText(row) }));
  }

  saveVectors(model: string, vectors: ReadonlyMap<string, string>): Promise<void> {
    const sql = "INSERT INTO knowledge_vectors (digest, model, vector) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
    return this.#writeAll([...vectors].map((entry) => (query) => query(sql, [entry[0], model, entry[1]])));
  }

  #fileRow({ path, stamp, digest, fault }: IndexedFile): Write {
    const sql = `INSERT INTO knowledge_files (collection, path, stamp, digest, fault) VALUES ($1, $2, $3, $4, $5)
      ON CONFLICT (collection, path) DO UPDATE SET stamp = $3, digest = $4, fault = $5`;
    return (query) => query(sql, [this.#id, path, stamp, digest, fault && storable(fault)]);
  }

  #passageRow(passage: IndexedPassage): Write {
    const sql = `INSERT INTO knowledge_passages (id, collection, path, place, line, page, digest, heading, body)
      VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT DO NOTHING RETURNING id`;
    return async (query) => {
      const { id, path, place, line = null, page = null } = passage;
      const [heading, text] = [storable(passage.heading), storable(passage.text)];
      const digest = hashOf(embeddedText({ heading, text }), "base64url").slice(0, 22);
      const added = await query(sql, [id, this.#id, path, place, line, page, digest, heading, text]);
      const words = [`${basename(path, extname(path))} ${heading}`, text].map((part) => wordsOf(part).join(" "));
      if (added.length > 0) await query(this.#fullText.insert, [id, ...words.map((part) => part.toLowerCase())]);
    };
  }

  /** The writes that delete a file's passages, the first of which marks the file as unread. */
  async #clearing(collection: number, path: string): Promise<Write[]> {
    const rows = await this.#database.read<{ id: number; digest: string }>(
      "SELECT id, digest FROM knowledge_passages WHERE collection = $1 AND path = $2",
      [collection, path],
    );
    for (const { digest } of rows) this.#dropped.add(digest);
    const unread = "UPDATE knowledge_files SET stamp = '', digest = '' WHERE collection = $1 AND path = $2";
    return [
      (query) => query(unread, [collection, path]),
      ...rows.map(
        ({ id }) =>
          (query: Query) =>
            query("DELETE FROM knowledge_passages WHERE id = $1", [id]),
      ),
    ];
  }

  async #remove(collection: number, paths: readonly string[]): Promise<void> {
    const sql = "DELETE FROM knowledge_files WHERE collection = $1 AND path = $2";
    for (const path of paths) {
      await this.#writeAll([...(await this.#clearing(collection, path)), (query) => query(sql, [collection, path])]);
    }
  }

  /** Those of cards that were changed or removed. Their rows stay, so that no id is used twice. */
  async #emptyUnused(): Promise<void> {
    const rows = await this.#database.read<{ id: number; path: string }>(
      `SELECT id, path FROM knowledge_collections JOIN knowledge_files ON collection = id
        WHERE id IN (SELECT id FROM knowledge_collections WHERE used_at < $1)`,
      [Date.now() - KEPT_UNUSED_MS],
    );
    for (const { id, path } of rows) await this.#remove(id, [path]);
  }

  async #writeAll(writes: readonly Write[]): Promise<void> {
    for (let at = 0; at < writes.length; at += ROWS_AT_ONCE) {
      await this.#database.transaction(async ({ query }) => {
        for (const write of writes.slice(at, at + ROWS_AT_ONCE)) await write(query);
      });
      await yieldTurn();
    }
  }
}

type PassageRow = Omit<IndexedPassage, "line" | "page"> & { line: number | null; page: number | null };

function passageOf({ line, page, ...rest }: PassageRow): IndexedPassage {
  return { ...rest, line: line ?? undefined, page: page ?? undefined };
}

function embeddedText({ heading, text }: Passage): string {
  return text.includes(heading) ? text : `${heading}\n${text}`;
}

/** Neither database keeps a NUL, nor half of a character. */
function storable(text: string): string {
  return text.replace(/[\0\p{Surrogate}]/gu, " ");
}
