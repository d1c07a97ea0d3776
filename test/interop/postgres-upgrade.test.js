import { copyFileSync } from "node:fs";
import { join } from "node:path";
import Libsql from "libsql";
import { expect, onTestFinished, test } from "vitest";
import { FIXTURES, goOnWith } from "../store/fixtures.js";
import { sql, startPostgres } from "../support/postgres.js";
import { workspace } from "../support/workspace.js";

// Format 1 had the same statements and rows on both databases.
test("the conversations, files and runs of a format 1 store go on, on PostgreSQL", async () => {
  const postgres = await startPostgres();
  onTestFinished(() => postgres.close());
  const url = await postgres.createDatabase();
  const folder = join(FIXTURES, "format-1");
  const file = join(workspace(), "store.db");
  copyFileSync(join(folder, "store.db"), file);
  const old = new Libsql(file);
  await sql(url, "CREATE SCHEMA agent_serve");
  for (const part of old.prepare("SELECT * FROM sqlite_master WHERE sql IS NOT NULL ORDER BY rowid").all()) {
    await sql(url, `SET search_path = agent_serve; ${part.sql}`);
    if (part.type !== "table") continue;
    const [table, rows] = [`agent_serve.${part.name}`, old.prepare(`SELECT * FROM ${part.name}`).all()];
    const insert = `INSERT INTO ${table} SELECT * FROM json_populate_recordset(NULL::${table}, $1)`;
    await sql(url, insert, [JSON.stringify(rows)]);
  }
  old.close();

  await goOnWith(folder, url);
  expect(await sql(url, "SELECT version FROM agent_serve.agent_serve_format")).toEqual([{ version: 2 }]);
});
