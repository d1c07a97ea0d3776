import { createHash } from "node:crypto";

export type SqlDialect = "sqlite" | "postgres";

export type Parameter = string | number | null;

/** Runs one statement, written with `$1` in the SQL that SQLite and PostgreSQL have in common. */
export type Query = <Row = never>(sql: string, parameters?: readonly Parameter[]) => Promise<Row[]>;

/** Goes in the WHERE clause of each statement of a chain that follows a guard. */
export const WHEN = "true /* the guards have passed */";

/** A link of a chain. */
export interface Statement {
  readonly sql: string;
  readonly parameters: readonly Parameter[];
  /** It gives one row, with a number called `value`, or else the rest of the chain does nothing. */
  readonly guards?: boolean;
  /** The table whose rows it returns. A later statement reads only these there, and no other write of the chain. */
  readonly returns?: string;
}

/** The guard that makes a chain change nothing when it is sent again. */
export function firstTime(id: string): Statement {
  return {
    sql: `INSERT INTO commits (id, made_at) SELECT $1, $2 WHERE ${WHEN} ON CONFLICT DO NOTHING RETURNING 1 AS value`,
    parameters: [keyOf(id), Date.now()],
    guards: true,
  };
}

/** Runs statements all or none, in one round trip. Gives the value of each guard, or null from the first that failed. */
export type Chain = (statements: readonly Statement[]) => Promise<(number | null)[]>;

export interface Transaction {
  readonly query: Query;
  readonly chain: Chain;
  /** Keeps out other transactions that name one of these keys, until this one ends. */
  exclude(keys: readonly string[]): Promise<void>;
}

/** Methods reject with `store_failed`. */
export interface Database {
  /** Names the store in messages. */
  readonly place: string;
  readonly read: Query;
  /** One statement that writes. Like `work` below, it may be run again. */
  readonly write: Query;
  readonly chain: Chain;
  /** Ends a SELECT whose rows nobody else may change until the transaction ends. */
  readonly forUpdate: string;
  /** The function that makes rows of `key` and `value` of a JSON object of texts. */
  readonly jsonEach: string;
  /** The function that makes a row, `value`, of each item of a JSON array. */
  readonly jsonItems: string;
  /** `work` waits for nothing but its own statements. It may be run again, even after it was committed. */
  transaction<T>(work: (tx: Transaction) => Promise<T>): Promise<T>;
  /** Clears what was deleted out of the files that are ours to manage. It never rejects. */
  scrub(): Promise<void>;
  /** The same, leaving no byte, however long that takes. Tells of each copy of the data that is out of our reach. */
  purge(): Promise<string[]>;
  ping(): Promise<void>;
  close(): Promise<void>;
}

/** How the processes on one store tell which of them are still there. */
export interface Presence {
  /** This process, as the holder of locks and runs. */
  readonly id: string;
  /** Comes before this process holds anything. */
  join(): Promise<void>;
  /** The other processes that have joined, and are not known to be gone. */
  others(): Promise<string[]>;
  /** Those among these holders that are gone. A mistake costs work but no data, since every write is fenced. */
  gone(holders: readonly string[]): Promise<string[]>;
  leave(): Promise<void>;
}

export interface Orphan {
  readonly id: string;
  /** The agent's name as JSON. */
  readonly agent: string;
}

/** How runs with no holder reach a process that can go on with them. */
export interface Handover {
  offer(tx: Transaction, orphans: readonly Orphan[]): Promise<void>;
  /** Calls `adopt` with the ids of some accepted runs, in the transaction that takes them off offer. */
  take<T>(accepts: (orphan: Orphan) => boolean, adopt: (tx: Transaction, ids: string[]) => Promise<T[]>): Promise<T[]>;
}

/** A text that more runs hold is soon met by reading through the newest. */
export const FEW = 1000;

/** Finds a text in `run_texts`. */
export interface TextSearch {
  /** The function that gives the place of one text in another. */
  readonly position: string;
  /** The ids of the runs that hold it, unless they are more than `FEW`, or no index can tell. */
  findFew(text: string): Promise<string[] | undefined>;
  /** Called now and then, for an index that does not keep itself up to date. */
  catchUp?(): Promise<void>;
  /** Empties an index that keeps traces of deleted texts. */
  reset?(): Promise<void>;
}

/** All that differs between SQLite and PostgreSQL. */
export interface Backend {
  readonly dialect: SqlDialect;
  readonly database: Database;
  readonly presence: Presence;
  readonly handover: Handover;
  readonly search: TextSearch;
}

const PLAIN = /^(?!#)[\x20-\x7e]{0,200}$/;

/**
 * Any text as a value that both databases can index: they take no NUL or lone surrogate, and PostgreSQL no long
 * key. It is only compared. The text itself is in the row's JSON.
 */
export function keyOf(text: string): string {
  return PLAIN.test(text) ? text : `#${createHash("sha256").update(text, "utf16le").digest("base64url")}`;
}
