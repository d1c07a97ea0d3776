import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { systemCodeOf } from "../../base/errors.ts";
import {
  type Chain,
  type Database,
  type Parameter,
  type Query,
  type Statement,
  type Transaction,
  WHEN,
} from "../sql/backend.ts";
import { storeFailed } from "../store.ts";
import { clientConfig, isAway, isFull, placeOf, postgresFailure, SESSION_SETTINGS } from "./connection.ts";

const CONNECTIONS = 10;
/** Long enough to ride out a dropped connection or a quick restart, and to learn whether a commit went through. */
const PATIENCE_MS = 3000;
/** A database that is out of connections is at work, and one of its own or of ours will soon be free. */
const FULL_PATIENCE_FACTOR = 10;
const RETRY_PAUSE_MS = 200;
const PING_TIMEOUT_MS = 3000;
const DEADLOCK = "40P01";

export class PostgresDatabase implements Database {
  readonly place: string;
  readonly forUpdate = "FOR UPDATE";
  readonly jsonEach = "json_each_text";
  readonly jsonItems = "json_array_elements";
  readonly #pool: pg.Pool;
  readonly #statementNames = new Map<string, string>();

  constructor(url: string) {
    this.place = placeOf(url);
    this.#pool = new pg.Pool({
      ...clientConfig(url),
      max: CONNECTIONS,
      idleTimeoutMillis: 60_000,
      allowExitOnIdle: true,
      onConnect: async (client) => {
        // A broken connection also fails the statement in flight, or the next, and is reported there.
        client.on("error", () => {});
        await client.query(SESSION_SETTINGS);
      },
    });
    this.#pool.on("error", () => {});
  }

  readonly read: Query = (sql, parameters) => this.withClient((client) => this.queryOn(client)(sql, parameters));

  readonly write: Query = this.read;

  readonly chain: Chain = (statements) => runChain(this.write, statements);

  transaction<T>(work: (tx: PostgresTransaction) => Promise<T>): Promise<T> {
    return this.withClient(async (client) => {
      const query = this.queryOn(client);
      const exclude = async (keys: readonly string[]): Promise<void> => {
        for (const id of keys.map(advisoryId).sort()) await query("SELECT pg_advisory_xact_lock($1)", [id]);
      };
      await client.query("BEGIN");
      try {
        const result = await work({ client, query, exclude, chain: (statements) => runChain(query, statements) });
        await client.query("COMMIT");
        return result;
      } catch (error) {
        if (!isAway(error)) await client.query("ROLLBACK");
        throw error;
      }
    });
  }

  async withClient<T>(use: (client: pg.PoolClient) => Promise<T>, patience: number = PATIENCE_MS): Promise<T> {
    const since = performance.now();
    for (;;) {
      if (this.#pool.ending) throw storeFailed(this.place, "The store is closed.");
      let client: pg.PoolClient | undefined;
      try {
        client = await this.#pool.connect();
        const result = await use(client);
        client.release();
        return result;
      } catch (error) {
        client?.release(isAway(error));
        const isPassing = isAway(error) || isFull(error) || systemCodeOf(error) === DEADLOCK;
        const mostMs = patience * (isFull(error) ? FULL_PATIENCE_FACTOR : 1);
        if (!isPassing || performance.now() - since >= mostMs) throw postgresFailure(this.place, error);
      }
      await sleep(RETRY_PAUSE_MS);
    }
  }

  /** Statements with parameters are named, so that each connection parses and plans them once. */
  queryOn(client: pg.ClientBase): Query {
    return async (text, parameters) => {
      if (!parameters) return (await client.query(text)).rows;
      const name = this.#statementNames.get(text) ?? `s${this.#statementNames.size}`;
      this.#statementNames.set(text, name);
      return (await client.query({ name, text, values: [...parameters] })).rows;
    };
  }

  /** The database clears dead rows by itself, when it vacuums. */
  async scrub(): Promise<void> {}

  async purge(): Promise<string[]> {
    return [
      "PostgreSQL keeps deleted rows in its files until it reuses the space, and in its write-ahead log, standbys and backups.",
    ];
  }

  async ping(): Promise<void> {
    const query = { text: "SELECT version FROM agent_serve_format", query_timeout: PING_TIMEOUT_MS };
    await this.withClient((client) => client.query(query), 0);
  }

  async close(): Promise<void> {
    if (!this.#pool.ending) await this.#pool.end();
  }
}

/** Makes one statement of them, in which each is a common table expression that depends on the guard before it. */
async function runChain(query: Query, statements: readonly Statement[]): Promise<(number | null)[]> {
  const parameters: Parameter[] = [];
  const guards: string[] = [];
  const parts = statements.map((statement, at) => {
    const name = statement.returns ?? `link${at}`;
    const sql = statement.sql
      .replace(/\$(\d+)/g, (_, place) => `$${parameters.length + Number(place)}`)
      .replace(WHEN, guards.length > 0 ? `EXISTS (SELECT 1 FROM ${guards.at(-1)})` : "true");
    parameters.push(...statement.parameters);
    if (statement.guards) guards.push(name);
    return `${name} AS (${sql})`;
  });
  const values = guards.map((name) => `(SELECT value FROM ${name}) AS ${name}`);
  const [row] = await query<Record<string, number | null>>(`WITH ${parts.join(", ")} SELECT ${values}`, parameters);
  return guards.map((name) => row?.[name] ?? null);
}

export interface PostgresTransaction extends Transaction {
  readonly client: pg.ClientBase;
}

/** An advisory lock is named by a 64-bit number, which every program on the database draws from. */
export function advisoryId(name: string): string {
  return createHash("sha256").update(`agent-serve ${name}`).digest().readBigInt64BE().toString();
}
