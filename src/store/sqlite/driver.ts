import { messageOf, systemCodeOf } from "../../base/errors.ts";
import type { Parameter } from "../sql/backend.ts";
import { NO_SQLITE, storeFailed } from "../store.ts";

/** What the store needs of SQLite. A busy file fails at once. Parameters are written `$1`. */
export interface SqliteConnection {
  readonly isOpen: boolean;
  readonly inTransaction: boolean;
  exec(sql: string): void;
  prepare(sql: string): (parameters: readonly Parameter[]) => unknown[];
  close(): void;
}

type Driver = (file: string) => SqliteConnection;

async function libsql(): Promise<Driver> {
  const { default: Libsql } = await import("libsql");
  return (file) => {
    const database = new Libsql(file, { timeout: 0 });
    return {
      get isOpen() {
        return database.open;
      },
      get inTransaction() {
        return database.inTransaction;
      },
      exec: (sql) => void database.exec(sql),
      prepare(sql) {
        const statement = database.prepare(sql.replaceAll("$", "?"));
        if (statement.reader) return (parameters) => statement.all(parameters);
        return (parameters) => {
          statement.run(parameters);
          return [];
        };
      },
      close: () => void database.close(),
    };
  };
}

/** Node 20's types do not have `node:sqlite`. */
interface NodeSqlite {
  DatabaseSync: new (
    file: string,
  ) => {
    readonly isOpen: boolean;
    readonly isTransaction: boolean | undefined;
    exec(sql: string): void;
    prepare(sql: string): { all(named: Record<string, Parameter>): object[] };
    close(): void;
  };
}

/** Node's own SQLite. It has full-text search and `isTransaction` from 22.16. */
function builtIn(): Driver | undefined {
  const { DatabaseSync } = (process.getBuiltinModule("node:sqlite") as NodeSqlite | undefined) ?? {};
  const probe = DatabaseSync && new DatabaseSync(":memory:");
  const isRecent = probe?.isTransaction !== undefined;
  probe?.close();
  if (!DatabaseSync || !isRecent) return undefined;
  return (file) => {
    const database = new DatabaseSync(file);
    return {
      get isOpen() {
        return database.isOpen;
      },
      get inTransaction() {
        return database.isTransaction === true;
      },
      exec: (sql) => database.exec(sql),
      prepare(sql) {
        const statement = database.prepare(sql);
        const names = sql.match(/\$\d+/g) ?? [];
        return (parameters) =>
          statement.all(Object.fromEntries(names.map((name) => [name, parameters[Number(name.slice(1)) - 1] ?? null])));
      },
      close: () => database.close(),
    };
  };
}

/** Or the reason that there is none. libsql has no binary for some machines, and some hosts forbid native modules. */
const driver = await libsql().catch((error: unknown) => builtIn() ?? messageOf(error).split("\n")[0] ?? "");

export const HAS_SQLITE: boolean = typeof driver !== "string";

/** Throws if this process cannot run SQLite. */
export function requireDriver(file: string): Driver {
  if (typeof driver !== "string") return driver;
  const cause = Object.assign(new Error(`SQLite cannot be loaded here (libsql: ${driver})`), { code: NO_SQLITE });
  const hint = "Use Node 22.16 or later, which has its own, or give --store postgres://… or --store memory.";
  throw storeFailed(file, `${cause.message}.`, hint, cause);
}

export function connect(file: string): SqliteConnection {
  return requireDriver(file)(file);
}

const PRIMARY_CODES: Readonly<Record<number, string>> = {
  5: "SQLITE_BUSY",
  8: "SQLITE_READONLY",
  10: "SQLITE_IOERR",
  11: "SQLITE_CORRUPT",
  13: "SQLITE_FULL",
  14: "SQLITE_CANTOPEN",
  26: "SQLITE_NOTADB",
};

/** SQLite's name for an error, or the system's. `node:sqlite` gives a number, and gets the name put in its place. */
export function codeOf(error: unknown): string {
  const code = PRIMARY_CODES[Number(Object(error).errcode) & 0xff];
  if (code) Object.assign(Object(error), { code });
  return systemCodeOf(error);
}
