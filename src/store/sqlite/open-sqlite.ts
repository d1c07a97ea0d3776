import { randomUUID } from "node:crypto";
import {
  accessSync,
  chmodSync,
  constants,
  mkdirSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { basename, dirname, join } from "node:path";
import { systemCodeOf } from "../../base/errors.ts";
import type { Database, Handover, Orphan } from "../sql/backend.ts";
import { FORMAT, migrate, readFormat } from "../sql/schema.ts";
import { SqlStore } from "../sql/sql-store.ts";
import type { Store, StoreSettings } from "../store.ts";
import { storeFailed } from "../store.ts";
import { requireDriver } from "./driver.ts";
import { FilePresence } from "./file-presence.ts";
import { damaged, SqliteDatabase, sqliteFailure } from "./sqlite-database.ts";
import { trigramSearch } from "./trigram-search.ts";

const LIST_TABLES = "SELECT name FROM sqlite_master WHERE type = 'table'";
const SMALLEST_DATABASE = 512;
/** Checking takes time in proportion to size. In a larger file, damage is found by the read that meets it. */
const LARGEST_CHECKED = 16 * 1024 * 1024;
const ADOPTED_AT_ONCE = 32;

// A turn touches some twenty pages and each is written whole, so they are small. NORMAL hands each commit to the
// system before it returns, but waits for the disk only at checkpoints.
const SETTINGS = `PRAGMA page_size = 1024; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
  PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;
  PRAGMA wal_autocheckpoint = 4000; PRAGMA journal_size_limit = ${8 * 1024 * 1024}`;

/** `home` is given for the default store, whose folder is ours to keep out of git. */
export async function openSqlite(options: { file: string; home: string | undefined } & StoreSettings): Promise<Store> {
  const { file, home } = options;
  requireDriver(file);
  let database: SqliteDatabase | undefined;
  try {
    const size = createFile(file, home);
    database = new SqliteDatabase(file);
    const format = await inspect(database, size);
    if (format === 0) chmodSync(file, 0o600);
    await database.configure(SETTINGS);
    if (format < FORMAT) await upgrade(database, format, options.log);
    const presence = new FilePresence(realpathSync(file));
    const search = trigramSearch(database);
    return new SqlStore({ dialect: "sqlite", database, presence, handover: scan(database), search }, options);
  } catch (error) {
    await database?.close();
    throw sqliteFailure(file, error);
  }
}

/** Keeps a copy of a store that has an older format, since an older agent-serve cannot open it afterwards. */
async function upgrade(database: SqliteDatabase, format: number, log: StoreSettings["log"]): Promise<void> {
  const { place } = database;
  const copy = `${place}.format-${format}`;
  // Another process may be migrating it too, so the copy counts only if the store is still old afterwards.
  const draft = `${copy}.${randomUUID()}`;
  try {
    if (format > 0) {
      createOnce(draft, "");
      await database.copyTo(draft);
    }
    const found = await database.transaction(async ({ query }) => {
      const current = await readFormat(query, LIST_TABLES, place);
      if (format > 0 && current === format) renameSync(draft, copy);
      await migrate(query, "sqlite", current);
      return current;
    });
    if (found > 0 && found < FORMAT)
      log.info(`${place} was upgraded to format ${FORMAT}. The old store is in ${copy}.`);
  } finally {
    rmSync(draft, { force: true });
  }
}

/** Gives the file's size. SQLite gives the files that it adds the mode of this one. */
function createFile(file: string, home: string | undefined): number {
  const isNewFolder = mkdirSync(dirname(file), { recursive: true, mode: 0o700 }) !== undefined;
  // A home that was there before may hold cards that the user wants in git.
  if (home !== undefined) createOnce(join(home, ".gitignore"), isNewFolder ? "*\n" : `/${basename(file)}*\n`);
  createOnce(file, "");
  const stats = statSync(file);
  if (!stats.isFile()) throw storeFailed(file, "The store must be a file, and this is not one.");
  for (const path of [file, dirname(file)]) accessSync(path, constants.R_OK | constants.W_OK);
  return stats.size;
}

/** Never opens a file that exists: closing it would drop the locks that SQLite holds on it in this process. */
function createOnce(file: string, text: string): void {
  try {
    writeFileSync(file, text, { flag: "wx", mode: 0o600 });
  } catch (error) {
    if (systemCodeOf(error) !== "EEXIST") throw error;
  }
}

/** Gives the format, having written nothing. */
async function inspect(database: Database, size: number): Promise<number> {
  if (size > 0 && size < SMALLEST_DATABASE) throw damaged(database.place, "it is too short");
  const format = await readFormat(database.read, LIST_TABLES, database.place);
  if (format > 0 && size <= LARGEST_CHECKED) {
    const [row] = await database.read<{ quick_check: string }>("PRAGMA quick_check(1)");
    if (row?.quick_check !== "ok") throw damaged(database.place, String(row?.quick_check).replaceAll("\n", " "));
  }
  return format;
}

/** With one writer at a time, a run with no holder is on offer as it stands. */
function scan(database: Database): Handover {
  return {
    async offer() {},
    async take(accepts, adopt) {
      const orphans = await database.read<Orphan>(
        "SELECT id, agent FROM open_runs WHERE holder IS NULL ORDER BY rowid",
      );
      const ids = orphans.filter(accepts).map(({ id }) => id);
      return ids.length === 0 ? [] : database.transaction((tx) => adopt(tx, ids.slice(0, ADOPTED_AT_ONCE)));
    },
  };
}
