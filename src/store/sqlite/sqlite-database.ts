import { readdirSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { AgentServeError, messageOf } from "../../base/errors.ts";
import type { Chain, Database, Parameter, Query, Statement, Transaction } from "../sql/backend.ts";
import { storeFailed } from "../store.ts";
import { codeOf, connect, type SqliteConnection } from "./driver.ts";

const BUSY_PATIENCE_MS = 10_000;
const LONGEST_PAUSE_MS = 20;
const LOOK_EVERY_MS = 100;
const CHECKPOINT = "PRAGMA wal_checkpoint(TRUNCATE)";
const DAMAGED = /^SQLITE_(CORRUPT|NOTADB)/;

/** One connection. SQLite's own wait for a busy file would block the event loop, so the waiting is done here. */
export class SqliteDatabase implements Database {
  readonly place: string;
  readonly forUpdate = "";
  readonly jsonEach = "json_each";
  readonly jsonItems = "json_each";
  readonly #connection: SqliteConnection;
  readonly #statements = new Map<string, ReturnType<SqliteConnection["prepare"]>>();
  readonly #tx: Transaction = {
    query: async (sql, parameters) => this.#run(sql, parameters),
    exclude: async () => {},
    chain: async (statements) => this.#runChain(statements),
  };
  #writers: Promise<unknown> = Promise.resolve();
  #current: Promise<unknown> | undefined;
  /** Why nothing more may be done: the file was closed, or found damaged. */
  #refusal: AgentServeError | undefined;
  #configured = false;
  readonly #inode: bigint | undefined;
  #nextLook = 0;

  constructor(file: string) {
    this.place = file;
    this.#connection = connect(file);
    this.#inode = inodeOf(file);
  }

  readonly read: Query = (sql, parameters) =>
    this.#whenFree(() => {
      this.#checkFile();
      return this.#run(sql, parameters);
    }, patience());

  // The driver does not reset a statement that found the file busy, so only BEGIN may be the one to find it so.
  readonly write: Query = (sql, parameters) => this.transaction(({ query }) => query(sql, parameters));

  readonly chain: Chain = (statements) => this.transaction(({ chain }) => chain(statements));

  transaction<T>(work: (tx: Transaction) => Promise<T>): Promise<T> {
    const deadline = patience();
    const result = this.#writers.then(() =>
      this.#whenFree(() => {
        this.#checkFile();
        this.#connection.exec("BEGIN IMMEDIATE");
        const done = this.#complete(work);
        this.#current = done.catch(() => {});
        return done;
      }, deadline),
    );
    this.#writers = result.catch(() => {});
    return result;
  }

  /** For settings, which cannot be made in a transaction. Until this is called, the file is only read. */
  async configure(sql: string): Promise<void> {
    await this.#whenFree(() => this.#connection.exec(sql), patience());
    this.#configured = true;
  }

  /** `secure_delete` has cleared the pages, but their earlier states are still in the log. */
  async scrub(): Promise<void> {
    await this.#whenFree(() => this.#connection.exec(CHECKPOINT), 0).catch(() => {});
  }

  /** Rows that moved between pages have left copies in the gaps, which only writing the file anew removes. */
  async purge(): Promise<string[]> {
    await this.#whenFree(() => this.#connection.exec("VACUUM"), patience());
    const log = `${this.place}-wal`;
    const hasLog = (): boolean => Boolean(statSync(log, { throwIfNoEntry: false })?.size);
    let isCleared = false;
    for (const deadline = patience(); !isCleared && performance.now() < deadline; await sleep(LONGEST_PAUSE_MS)) {
      await this.scrub();
      isCleared = !hasLog();
    }
    if (!isCleared)
      throw storeFailed(
        log,
        "Another program is reading the store, so this file still holds what was deleted.",
        "Close it, and erase again.",
      );
    const [folder, name] = [dirname(this.place), basename(this.place)];
    const copies = readdirSync(folder).filter(
      (file) => file.startsWith(name) && !/^(-wal|-shm|-processes)?$/.test(file.slice(name.length)),
    );
    return copies.map(
      (file) => `${join(folder, file)} looks like a copy of the store. Delete it when you no longer need it.`,
    );
  }

  /** Writes a whole copy, with what is still in the log, into an empty file. */
  async copyTo(file: string): Promise<void> {
    await this.read("VACUUM INTO $1", [file]);
  }

  async ping(): Promise<void> {
    await this.read("SELECT version FROM agent_serve_format");
  }

  async close(): Promise<void> {
    await this.#writers;
    // SQLite would move the log into the file as it closes, but the driver closes only once its statements have been
    // collected. If this fails, the log stays and the next start reads it.
    if (this.#configured) await this.scrub();
    if (!this.#connection.isOpen) return;
    this.#refusal = storeFailed(this.place, "The store is closed.");
    this.#statements.clear();
    this.#connection.close();
  }

  async #complete<T>(work: (tx: Transaction) => Promise<T>): Promise<T> {
    try {
      const result = await work(this.#tx);
      this.#connection.exec("COMMIT");
      return result;
    } catch (error) {
      // After a full disk, SQLite may have rolled back by itself.
      if (this.#connection.inTransaction) this.#connection.exec("ROLLBACK");
      throw error;
    }
  }

  async #whenFree<T>(action: () => T | Promise<T>, deadline: number): Promise<T> {
    for (let pause = 1; ; pause = Math.min(pause * 2, LONGEST_PAUSE_MS)) {
      while (this.#current) {
        const current = this.#current;
        await current;
        if (this.#current === current) this.#current = undefined;
      }
      if (this.#refusal) throw this.#refusal;
      try {
        return await action();
      } catch (error) {
        if (!isBusy(error) || performance.now() > deadline) throw this.#failure(error);
      }
      await sleep(pause);
    }
  }

  /** SQLite goes on writing to a file that has lost its name, where nobody will find the writes. */
  #checkFile(): void {
    const now = performance.now();
    if (now < this.#nextLook) return;
    if (inodeOf(this.place) !== this.#inode) {
      throw storeFailed(
        this.place,
        "The store's file was deleted, moved or replaced while in use.",
        "Restart the server.",
      );
    }
    this.#nextLook = now + LOOK_EVERY_MS;
  }

  #runChain(statements: readonly Statement[]): (number | null)[] {
    const values: (number | null)[] = [];
    for (const { sql, parameters, guards } of statements) {
      const [row] = values.includes(null) ? [] : this.#run<{ value: number }>(sql, parameters);
      if (guards) values.push(row?.value ?? null);
    }
    return values;
  }

  #run<Row>(sql: string, parameters: readonly Parameter[] = []): Row[] {
    let statement = this.#statements.get(sql);
    if (!statement) {
      statement = this.#connection.prepare(sql);
      this.#statements.set(sql, statement);
    }
    return statement(parameters) as Row[];
  }

  #failure(error: unknown): AgentServeError {
    const failure = sqliteFailure(this.place, error);
    if (DAMAGED.test(codeOf(error))) this.#refusal = failure;
    return failure;
  }
}

export function isBusy(error: unknown): boolean {
  return codeOf(error).startsWith("SQLITE_BUSY");
}

export function damaged(file: string, detail: string): AgentServeError {
  const hint = "It was left as it is. Restore it from a backup, move it away, or name another with --store.";
  return storeFailed(file, `The store is damaged, or is no SQLite file (${detail}).`, hint);
}

export function sqliteFailure(file: string, error: unknown): AgentServeError {
  if (error instanceof AgentServeError) return error;
  const code = codeOf(error);
  if (DAMAGED.test(code)) return damaged(file, messageOf(error));
  if (isBusy(error))
    return storeFailed(file, `Another process has kept the store busy for ${BUSY_PATIENCE_MS / 1000} s.`);
  const hint = /^(SQLITE_FULL|SQLITE_IOERR|ENOSPC|EDQUOT)/.test(code) ? "Check that its disk has room." : undefined;
  return storeFailed(file, `The store failed: ${messageOf(error)}.`, hint, error);
}

function inodeOf(file: string): bigint | undefined {
  return statSync(file, { bigint: true, throwIfNoEntry: false })?.ino;
}

function patience(): number {
  return performance.now() + BUSY_PATIENCE_MS;
}
