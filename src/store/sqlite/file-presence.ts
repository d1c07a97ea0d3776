import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Presence } from "../sql/backend.ts";
import { connect, type SqliteConnection } from "./driver.ts";
import { isBusy, sqliteFailure } from "./sqlite-database.ts";

/** A file younger than this may belong to a process that is about to lock it. */
const SETTLED_MS = 60_000;

/**
 * Each process locks an empty file of its own, and the system unlocks it the moment the process dies. Unlike a
 * process id, that holds across containers and reboots; unlike a heartbeat, it holds while a laptop sleeps.
 * Node cannot lock files, so SQLite does.
 */
export class FilePresence implements Presence {
  readonly id = randomBytes(9).toString("hex");
  readonly #store: string;
  readonly #folder: string;
  #lock: SqliteConnection | undefined;

  constructor(store: string) {
    this.#store = store;
    this.#folder = `${store}-processes`;
  }

  async join(): Promise<void> {
    try {
      mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
      for (const holder of readdirSync(this.#folder)) {
        const made = statSync(join(this.#folder, holder), { throwIfNoEntry: false })?.mtimeMs ?? 0;
        if (made < Date.now() - SETTLED_MS) this.#clearIfGone(holder);
      }
      const file = join(this.#folder, this.id);
      writeFileSync(file, "", { mode: 0o600 });
      this.#lock = connect(file);
      // Another process may be looking at the file for a moment.
      this.#lock.exec("PRAGMA busy_timeout = 5000; PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE");
    } catch (error) {
      throw sqliteFailure(this.#store, error);
    }
  }

  async others(): Promise<string[]> {
    const holders = existsSync(this.#folder) ? readdirSync(this.#folder) : [];
    return holders.filter((holder) => holder !== this.id && isLocked(join(this.#folder, holder)));
  }

  async gone(holders: readonly string[]): Promise<string[]> {
    return holders.filter((holder) => this.#clearIfGone(holder));
  }

  async leave(): Promise<void> {
    if (this.#lock?.isOpen) this.#lock.close();
    if (this.#lock) this.#clearIfGone(this.id);
  }

  #clearIfGone(holder: string): boolean {
    const file = join(this.#folder, holder);
    if (!/^[0-9a-f]+$/.test(holder) || !existsSync(file)) return true;
    if (isLocked(file)) return false;
    try {
      rmSync(file, { force: true });
    } catch {
      // Windows refuses while another process looks at the file. A later start removes it.
    }
    return true;
  }
}

function isLocked(file: string): boolean {
  const probe = connect(file);
  try {
    probe.exec("PRAGMA schema_version");
    return false;
  } catch (error) {
    return isBusy(error);
  } finally {
    probe.close();
  }
}
