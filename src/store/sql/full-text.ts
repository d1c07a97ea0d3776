import type { Query } from "./backend.ts";

/** The first and last id that a collection's passages can have. */
export type IdRange = readonly [first: number, last: number];

export interface WeightedTerm {
  readonly term: string;
  /** How many passages have it. */
  readonly count: number;
}

/** All that differs between the databases' full-text searches. Terms are lower-case letters and digits alone. */
export interface FullText {
  /** The statements that make the tables of the knowledge index. Once released, they are never edited. */
  readonly tables: readonly string[];
  /** Indexes the passage `$1`, with the words of its heading in `$2` and of its text in `$3`. */
  readonly insert: string;
  /** The ids of passages that have all these terms, or any, in no order. */
  matching(query: Query, range: IdRange, match: Match, limit: number): Promise<number[]>;
  /** How many passages have the term, counting no further than `limit`. */
  count(query: Query, range: IdRange, term: string, limit: number): Promise<number>;
  /** The best of `ids`, best first. */
  rank(query: Query, ids: readonly number[], terms: readonly WeightedTerm[], limit: number): Promise<number[]>;
}

export interface Match {
  readonly terms: readonly string[];
  readonly needs: "all" | "any";
  readonly inHeading?: boolean;
}

const TABLES = [
  `CREATE TABLE knowledge_collections (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, next_passage BIGINT NOT NULL, used_at BIGINT NOT NULL)`,
  `CREATE TABLE knowledge_files (
    collection INTEGER NOT NULL, path TEXT NOT NULL, stamp TEXT NOT NULL, digest TEXT NOT NULL, fault TEXT,
    PRIMARY KEY (collection, path))`,
  "CREATE TABLE knowledge_vectors (digest TEXT NOT NULL, model TEXT NOT NULL, vector TEXT NOT NULL, PRIMARY KEY (digest, model))",
];

const passageTables = (idType: string): string[] => [
  `CREATE TABLE knowledge_passages (
    id ${idType} PRIMARY KEY, collection INTEGER NOT NULL, path TEXT NOT NULL, place INTEGER NOT NULL, line INTEGER,
    page INTEGER, digest TEXT NOT NULL, heading TEXT NOT NULL, body TEXT NOT NULL, UNIQUE (collection, path, place))`,
  "CREATE INDEX knowledge_passages_by_digest ON knowledge_passages (digest)",
];

const idsOf = (rows: readonly { id: number }[]): number[] => rows.map(({ id }) => id);

/** The driver binds every number as a float, which FTS5 would not use to narrow its scan. */
const FTS5_MATCHES =
  "FROM knowledge_words WHERE knowledge_words MATCH $1 AND rowid BETWEEN CAST($2 AS INTEGER) AND CAST($3 AS INTEGER)";

function fts5Query({ terms, needs, inHeading }: Match): string {
  const joined = terms.map((term) => `"${term}"`).join(needs === "all" ? " AND " : " OR ");
  return inHeading ? `heading : (${joined})` : joined;
}

export const SQLITE_FULL_TEXT: FullText = {
  tables: [
    ...TABLES,
    ...passageTables("INTEGER"),
    `CREATE VIRTUAL TABLE knowledge_words USING fts5 (
      heading, body, content = '', contentless_delete = 1, tokenize = "porter unicode61 categories 'L* N* M*'")`,
    `CREATE TRIGGER knowledge_passage_deleted AFTER DELETE ON knowledge_passages
      BEGIN DELETE FROM knowledge_words WHERE rowid = old.id; END`,
  ],
  insert: "INSERT INTO knowledge_words (rowid, heading, body) VALUES (CAST($1 AS INTEGER), $2, $3)",
  async matching(query, range, match, limit) {
    return idsOf(await query(`SELECT rowid AS id ${FTS5_MATCHES} LIMIT $4`, [fts5Query(match), ...range, limit]));
  },
  async count(query, range, term, limit) {
    const sql = `SELECT count(*) AS count FROM (SELECT 1 ${FTS5_MATCHES} LIMIT $4)`;
    return (await query<{ count: number }>(sql, [`"${term}"`, ...range, limit]))[0]?.count ?? 0;
  },
  async rank(query, ids, terms, limit) {
    // With the plus, the ids filter one scan. Without it, each would start a scan of its own.
    const sql = `SELECT rowid AS id ${FTS5_MATCHES} AND +rowid IN (SELECT value FROM json_each($4))
      ORDER BY bm25(knowledge_words, 2, 1), rowid LIMIT $5`;
    const match = fts5Query({ terms: terms.map(({ term }) => term), needs: "any" });
    return idsOf(await query(sql, [match, Math.min(...ids), Math.max(...ids), JSON.stringify(ids), limit]));
  },
};

const TSVECTOR_MATCHES = "FROM knowledge_words WHERE words @@ to_tsquery('knowledge', $1) AND id BETWEEN $2 AND $3";

export const POSTGRES_FULL_TEXT: FullText = {
  tables: [
    ...TABLES,
    ...passageTables("BIGINT"),
    // As `english`, but with no stop words, which `termsOf` decides on.
    "CREATE TEXT SEARCH DICTIONARY knowledge_stems (TEMPLATE = pg_catalog.snowball, LANGUAGE = english)",
    "CREATE TEXT SEARCH CONFIGURATION knowledge (COPY = pg_catalog.english)",
    "ALTER TEXT SEARCH CONFIGURATION knowledge ALTER MAPPING REPLACE pg_catalog.english_stem WITH knowledge_stems",
    `CREATE TABLE knowledge_words (
      id BIGINT PRIMARY KEY REFERENCES knowledge_passages ON DELETE CASCADE, words TSVECTOR NOT NULL)`,
    "CREATE INDEX knowledge_words_by_word ON knowledge_words USING GIN (words) WITH (fastupdate = off)",
  ],
  insert: `INSERT INTO knowledge_words (id, words)
    VALUES ($1, setweight(to_tsvector('knowledge', $2), 'C') || to_tsvector('knowledge', $3))`,
  async matching(query, range, { terms, needs, inHeading }, limit) {
    const match = terms.map((term) => `'${term}'${inHeading ? ":C" : ""}`).join(needs === "all" ? " & " : " | ");
    return idsOf(await query(`SELECT id ${TSVECTOR_MATCHES} LIMIT $4`, [match, ...range, limit]));
  },
  async count(query, range, term, limit) {
    const sql = `SELECT count(*) AS count FROM (SELECT 1 ${TSVECTOR_MATCHES} LIMIT $4) AS found`;
    return (await query<{ count: number }>(sql, [`'${term}'`, ...range, limit]))[0]?.count ?? 0;
  },
  async rank(query, ids, terms, limit) {
    // `ts_rank` does not know that a rare word tells more than a common one, so each term is ranked alone and weighed.
    const most = Math.max(...terms.map(({ count }) => count));
    const weights = terms.map(({ count }) => Math.log(1 + (2 * most) / count));
    const sql = `WITH terms AS MATERIALIZED (
        SELECT to_tsquery('knowledge', term) AS term, weight FROM unnest($2::text[], $3::real[]) AS given (term, weight))
      SELECT id FROM knowledge_words WHERE id = ANY ($1::bigint[])
      ORDER BY (SELECT sum(weight * ts_rank(words, term, 1)) FROM terms) DESC, id LIMIT $4`;
    const lists = [ids, terms.map(({ term }) => `"'${term}'"`), weights].map((list) => `{${list.join(",")}}`);
    return idsOf(await query(sql, [...lists, limit]));
  },
};
