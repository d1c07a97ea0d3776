import type { MemoryKey } from "../../run/record.ts";
import type { Memory } from "../store.ts";
import { type Database, keyOf, type Query, type Statement, WHEN } from "./backend.ts";

const COLUMNS = ["principal", "agent", "workspace"] as const;
const IS_ONE = "principal = $1 AND agent = $2 AND workspace = $3";

/** There may be more than fit in memory at once, so each body is read when its turn comes. */
export async function* readMemories(query: Query, filter: Partial<MemoryKey>): AsyncIterable<Memory> {
  const given = COLUMNS.filter((column) => filter[column] !== undefined);
  const values = given.map((column) => keyOf(String(filter[column])));
  const where = given.map((column, at) => `${column} = $${at + 1}`).join(" AND ") || "true";
  const listed = async (): Promise<string[][]> => {
    const sql = `SELECT ${COLUMNS} FROM memories WHERE ${where} ORDER BY agent, principal, workspace`;
    return (await query<MemoryKey>(sql, values)).map((row) => COLUMNS.map((column) => row[column]));
  };
  for (const keys of given.length === COLUMNS.length ? [values] : await listed()) {
    const [row] = await query<{ body: string }>(`SELECT body FROM memories WHERE ${IS_ONE}`, keys);
    if (row) yield JSON.parse(row.body);
  }
}

export function memoryRow(memory: Memory): Statement {
  const { version, updatedAt } = memory;
  const sql =
    version === 1
      ? `INSERT INTO memories (${COLUMNS}, version, updated_at, body) SELECT $1, $2, $3, $4, $5, $6 WHERE ${WHEN}`
      : `UPDATE memories SET version = $4, updated_at = $5, body = $6 WHERE ${IS_ONE} AND version + 1 = $4 AND ${WHEN}`;
  return { sql, parameters: [...keysOf(memory), version, updatedAt, JSON.stringify(memory)] };
}

export async function deleteMemory(database: Database, key: MemoryKey): Promise<void> {
  await database.write(`DELETE FROM memories WHERE ${IS_ONE}`, keysOf(key));
  await database.scrub();
}

function keysOf(key: MemoryKey): string[] {
  return COLUMNS.map((column) => keyOf(key[column]));
}
