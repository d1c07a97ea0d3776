import type { Query, SqlDialect } from "./backend.ts";

/** The first and last id that a collection's passages can have. */
export type IdRange = readonly [first: number, last: number];

interface WeightedTerm {
  readonly term: string;
  /** How many passages have it. */
  readonly count: number;
}

/** All that differs between the databases' full-text searches. Terms are lower-case letters and digits alone. */
export interface FullText {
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

const idsOf = (rows: readonly { id: number }[]): number[] => rows.map(({ id }) => id);

/** The driver binds every number as a float, which FTS5 would not use to narrow its scan. */
const FTS5_MATCHES =
  "FROM knowledge_words WHERE knowledge_words MATCH $1 AND rowid BETWEEN CAST($2 AS INTEGER) AND CAST($3 AS INTEGER)";

function fts5Query({ terms, needs, inHeading }: Match): string {
  const joined = terms.map((term) => `"${term}"`).join(needs === "all" ? " AND " : " OR ");
  return inHeading ? `heading : (${joined})` : joined;
}

const SQLITE_FULL_TEXT: FullText = {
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

const POSTGRES_FULL_TEXT: FullText = {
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

export const FULL_TEXT: Readonly<Record<SqlDialect, FullText>> = {
  sqlite: SQLITE_FULL_TEXT,
  postgres: POSTGRES_FULL_TEXT,
};
