import { type Database, FEW, type Handover, type TextSearch } from "../sql/backend.ts";
import { migrate, readFormat } from "../sql/schema.ts";
import { SqlStore } from "../sql/sql-store.ts";
import type { Store, StoreSettings } from "../store.ts";
import { storeFailed } from "../store.ts";
import { refuseTransactionPooler, SCHEMA } from "./connection.ts";
import { HeartbeatPresence } from "./heartbeat-presence.ts";
import { jobHandover } from "./job-handover.ts";
import { advisoryId, PostgresDatabase } from "./postgres-database.ts";

const LIST_TABLES = `SELECT tablename AS name FROM pg_tables WHERE schemaname = '${SCHEMA}'`;

export async function openPostgres(url: string, settings: StoreSettings): Promise<Store> {
  await refuseTransactionPooler(url);
  const database = new PostgresDatabase(url);
  try {
    const handover = await setUp(database);
    const presence = new HeartbeatPresence(url, database);
    return new SqlStore({ dialect: "postgres", database, handover, presence, search: likeSearch(database) }, settings);
  } catch (error) {
    await database.close();
    throw error;
  }
}

/** `LIKE` uses the trigram index, where the database has one. */
function likeSearch(database: Database): TextSearch {
  return {
    position: "strpos",
    async findFew(text) {
      const rows = await database.transaction(async ({ query }) => {
        // The planner takes many a rare text for a common one, and would read the whole table for it.
        await query("SET LOCAL enable_seqscan = off; SET LOCAL jit = off");
        const pattern = `%${text.replace(/[\\%_]/g, "\\$&")}%`;
        return query<{ run_id: string }>(`SELECT run_id FROM run_texts WHERE body LIKE $1 LIMIT ${FEW + 1}`, [pattern]);
      });
      return rows.length > FEW ? undefined : rows.map((row) => row.run_id);
    },
  };
}

/** Replicas that start together take turns. After a failure, closing the pool ends the lock and the transaction. */
function setUp(database: PostgresDatabase): Promise<Handover> {
  return database.withClient(async (client) => {
    const query = database.queryOn(client);
    await query("SELECT pg_advisory_lock($1)", [advisoryId("migration")]);
    const [found] = await query<{ encoding: string; schema: string | null }>(
      `SELECT current_setting('server_encoding') AS encoding, to_regnamespace('${SCHEMA}') AS schema`,
    );
    if (found?.encoding !== "UTF8" && found?.encoding !== "SQL_ASCII") {
      const reason = `The database's encoding is ${found?.encoding}, which cannot hold all text.`;
      throw storeFailed(database.place, reason, "Create it with ENCODING 'UTF8'.");
    }
    await query("BEGIN");
    if (!found.schema) await query(`CREATE SCHEMA ${SCHEMA}`);
    await migrate(query, "postgres", await readFormat(query, LIST_TABLES, database.place));
    await query("COMMIT");
    const handover = await jobHandover(database, client);
    await query("SELECT pg_advisory_unlock($1)", [advisoryId("migration")]);
    return handover;
  }, 0);
}
