import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { AgentServeError, messageOf, systemCodeOf } from "../base/errors.ts";
import type { Store, StoreSettings, StoreSource } from "./store.ts";
import { NO_SQLITE, storeFailed } from "./store.ts";

export interface StoreOptions extends StoreSettings {
  /** `memory`, `sqlite:<file>` or `postgres://…`. SQLite in home if unset, or memory with no home. */
  readonly url?: string | undefined;
  readonly home?: string | undefined;
}

interface Location {
  readonly kind: StoreSource["kind"];
  exists(): boolean;
  open(): Promise<Store>;
  /** Rejects if its driver cannot be loaded. */
  load?(): Promise<unknown>;
}

const NOT_WRITABLE = /^(EACCES|EPERM|EROFS|ENOTDIR|EEXIST|ENOENT|SQLITE_READONLY|SQLITE_CANTOPEN)/;

export function storeSource({ url, home, ...settings }: StoreOptions): StoreSource {
  const location = url !== undefined ? named(url, settings) : home !== undefined ? inHome(home, settings) : inMemory();
  let opening: Promise<Store> | undefined;
  let closed = false;
  return {
    get kind() {
      return location.kind;
    },
    exists: () => opening !== undefined || location.exists(),
    async check() {
      await location.load?.();
    },
    open() {
      if (closed && !opening) return Promise.reject(storeFailed("--store", "The store is closed."));
      opening ??= location.open().catch((error: unknown) => {
        opening = undefined;
        throw error;
      });
      return opening;
    },
    async close() {
      closed = true;
      const store = await opening?.catch(() => undefined);
      await store?.close();
    },
  };
}

function named(url: string, settings: StoreSettings): Location {
  if (url.toLowerCase() === "memory") return inMemory();
  const file = /^sqlite:(?:\/\/)?(.*)$/i.exec(url)?.[1];
  if (file && file !== ":memory:") return inFile(resolve(file), settings);
  const isPostgres = /^postgres(ql)?:\/\//i.test(url);
  // The URL standard refuses a user with no host, which is how a Unix socket is named.
  if (isPostgres && URL.canParse(url.replace("@/", "@localhost/"))) {
    const open = async (): Promise<Store> => (await import("./postgres/open-postgres.ts")).openPostgres(url, settings);
    return { kind: "postgres", exists: () => true, open };
  }
  // The value is not repeated, since it may hold a password.
  throw new AgentServeError("usage", isPostgres ? "This is not a valid URL." : "This names no store.", {
    place: "--store",
    hint: isPostgres
      ? "Write postgres://user:password@host:port/database, and percent-encode / ? # in the password."
      : "Choose from: memory, sqlite:<file>, postgres://user:password@host/database.",
  });
}

function inMemory(): Location {
  return {
    kind: "memory",
    exists: () => false,
    open: async () => new (await import("./memory-store.ts")).MemoryStore(),
  };
}

function inFile(file: string, settings: StoreSettings, home?: string): Location {
  return {
    kind: "sqlite",
    exists: () => existsSync(file),
    load: async () => (await import("./sqlite/driver.ts")).requireDriver(file),
    open: async () => (await import("./sqlite/open-sqlite.ts")).openSqlite({ file, home, ...settings }),
  };
}

/** Desktop clients start servers in folders such as `/`, and the user never asked for a file there. */
function inHome(home: string, settings: StoreSettings): Location {
  let location = inFile(join(home, "store.db"), settings, home);
  return {
    get kind() {
      return location.kind;
    },
    exists: () => location.exists(),
    async open() {
      try {
        return await location.open();
      } catch (error) {
        const cause = error instanceof Error ? error.cause : undefined;
        const lacksDriver = systemCodeOf(cause) === NO_SQLITE;
        if (!lacksDriver && !NOT_WRITABLE.test(systemCodeOf(cause))) throw error;
        const [reason, remedy] = lacksDriver
          ? [messageOf(cause), "use Node 22.16 or later, or give --store postgres://…"]
          : [`${home} cannot be written (${messageOf(cause)})`, "give --home or --store"];
        settings.log.warn(
          `${reason}, so conversations and runs are kept in memory and end with this process. To keep them, ${remedy}.`,
        );
        location = inMemory();
        return location.open();
      }
    },
  };
}
