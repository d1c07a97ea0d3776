import { setImmediate } from "node:timers/promises";
import { type Database, FEW, type TextSearch } from "../sql/backend.ts";

/** Texts are indexed in bulk, which costs a fraction of indexing each as it comes. Until then they are read through. */
const BATCH = 250;
/** A longer text would hold up the event loop. It is indexed as `LONG`, and read in every search. */
const LONGEST_INDEXED = 10_000;
const LONG = "\u0001\u0001\u0001";
const MOST_TRIGRAMS = 16;

// The index is derived from `run_texts` and made on first need, so it is no part of the format, and may be dropped.
const SET_UP = [
  `CREATE VIRTUAL TABLE IF NOT EXISTS run_trigrams
   USING fts5(body, content='', contentless_delete=1, detail=none, tokenize='trigram case_sensitive 1')`,
  `CREATE TRIGGER IF NOT EXISTS run_texts_deleted AFTER DELETE ON run_texts
   BEGIN DELETE FROM run_trigrams WHERE rowid = old.seq; END`,
];
const INDEXED = "(SELECT coalesce(max(id), 0) FROM run_trigrams_docsize)";

export function trigramSearch(database: Database): TextSearch {
  const lastIndexed = async (): Promise<number> => {
    const tables = await database.read("SELECT 1 FROM sqlite_master WHERE name = 'run_trigrams'");
    return tables.length === 0 ? 0 : ((await database.read<{ seq: number }>(`SELECT ${INDEXED} AS seq`))[0]?.seq ?? 0);
  };
  return {
    position: "instr",

    async findFew(text) {
      const [characters, indexed] = [[...text], await lastIndexed()];
      if (characters.length < 3 || indexed === 0) return undefined;
      const trigrams = characters.slice(2).map((_, at) => characters.slice(at, at + 3).join(""));
      const stride = Math.ceil(trigrams.length / MOST_TRIGRAMS);
      const terms = trigrams.filter((_, at) => at % stride === 0).map((term) => `"${term.replaceAll('"', '""')}"`);
      const candidates = await database.read<{ rowid: number }>(
        `SELECT rowid FROM run_trigrams WHERE run_trigrams MATCH $1 LIMIT ${FEW + 1}`,
        [`(${terms.join(" AND ")}) OR "${LONG}"`],
      );
      if (candidates.length > FEW) return undefined;
      const rows = await database.read<{ run_id: string }>(
        `SELECT run_id FROM run_texts WHERE seq IN (SELECT value FROM json_each($1)) AND instr(body, $3)
         UNION ALL SELECT run_id FROM run_texts WHERE seq > $2 AND instr(body, $3) LIMIT ${FEW + 1}`,
        [JSON.stringify(candidates.map(({ rowid }) => rowid)), indexed, text],
      );
      return rows.length > FEW ? undefined : rows.map((row) => row.run_id);
    },

    async reset() {
      const tables = await database.read("SELECT 1 FROM sqlite_master WHERE name = 'run_trigrams'");
      if (tables.length > 0) await database.write("INSERT INTO run_trigrams (run_trigrams) VALUES ('delete-all')");
    },

    async catchUp() {
      for (const until = performance.now() + 500; performance.now() < until; await setImmediate()) {
        const behind = "SELECT 1 FROM run_texts WHERE seq > $1 LIMIT 1 OFFSET $2";
        if ((await database.read(behind, [await lastIndexed(), BATCH - 1])).length === 0) return;
        await database.transaction(async ({ query }) => {
          for (const statement of SET_UP) await query(statement);
          await query(
            `INSERT INTO run_trigrams (rowid, body)
             SELECT seq, CASE WHEN octet_length(body) > ${LONGEST_INDEXED} THEN $1 ELSE body END FROM run_texts
             WHERE seq > ${INDEXED} ORDER BY seq LIMIT ${BATCH}`,
            [LONG],
          );
        });
      }
    },
  };
}
