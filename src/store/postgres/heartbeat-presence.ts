import { randomBytes } from "node:crypto";
import pg from "pg";
import type { Presence } from "../sql/backend.ts";
import { Repeater } from "../sql/repeater.ts";
import { clientConfig, postgresFailure, SESSION_SETTINGS } from "./connection.ts";
import { advisoryId, type PostgresDatabase } from "./postgres-database.ts";

const BEAT_EVERY_MS = 1000;
const BEAT_TIMEOUT_MS = 5000;
/** How long a replica may be silent: when its connection has ended, and when that still stands. */
const DISCONNECTED_MS = 3000;
const STALLED_MS = 15_000;
const FORGOTTEN_MS = 24 * 60 * 60 * 1000;

/** Every time is the database's, so replicas need not agree on the clock. */
const NOW = "(extract(epoch FROM clock_timestamp()) * 1000)::bigint";
const STARTED = "(extract(epoch FROM pg_postmaster_start_time()) * 1000)::bigint";

/**
 * A connection of its own, which no load on the pool can starve, holds an advisory lock and writes a heartbeat.
 * The lock goes with the process, which shows a death early. The heartbeat shows a stall or a lost machine.
 */
export class HeartbeatPresence implements Presence {
  readonly id = randomBytes(9).toString("hex");
  readonly #url: string;
  readonly #database: PostgresDatabase;
  readonly #heart = new Repeater(() => this.#beat().then(pause, pause));
  #client: pg.Client | undefined;
  /** When this process last got through after an outage. Silence from before then is nobody's fault. */
  #backAt = 0;
  #interrupted = false;

  constructor(url: string, database: PostgresDatabase) {
    this.#url = url;
    this.#database = database;
  }

  async join(): Promise<void> {
    await this.#database.write(`DELETE FROM heartbeats WHERE seen_at < ${NOW} - $1`, [FORGOTTEN_MS]);
    await this.#beat();
    this.#heart.now();
  }

  async others(): Promise<string[]> {
    const rows = await this.#database.read<{ holder: string }>("SELECT holder FROM heartbeats WHERE holder <> $1", [
      this.id,
    ]);
    const others: string[] = [];
    for (const { holder } of rows) {
      const sql = "SELECT 1 WHERE NOT pg_try_advisory_xact_lock_shared($1)";
      if ((await this.#database.read(sql, [advisoryId(holder)])).length > 0) others.push(holder);
    }
    return others;
  }

  async gone(holders: readonly string[]): Promise<string[]> {
    const gone: string[] = [];
    for (const holder of holders) {
      const [row] = await this.#database.read<{ silence: number; disconnected: boolean }>(
        `SELECT ${NOW} - greatest((SELECT seen_at FROM heartbeats WHERE holder = $1), ${STARTED}, $2) AS silence,
         pg_try_advisory_xact_lock_shared($3) AS disconnected`,
        [holder, this.#backAt, advisoryId(holder)],
      );
      if (row && row.silence > (row.disconnected ? DISCONNECTED_MS : STALLED_MS)) gone.push(holder);
    }
    return this.#interrupted ? [] : gone;
  }

  async leave(): Promise<void> {
    await this.#heart.close();
    this.#disconnect();
  }

  async #beat(): Promise<void> {
    try {
      const client = this.#client ?? (await this.#connect());
      const { rows } = await client.query<{ seen_at: number }>(
        `INSERT INTO heartbeats (holder, seen_at) VALUES ($1, ${NOW})
         ON CONFLICT (holder) DO UPDATE SET seen_at = excluded.seen_at RETURNING seen_at, pg_try_advisory_lock($2)`,
        [this.id, advisoryId(this.id)],
      );
      if (this.#interrupted) this.#backAt = rows[0]?.seen_at ?? 0;
      this.#interrupted = false;
      unref(client);
    } catch (error) {
      this.#disconnect();
      throw postgresFailure(this.#database.place, error);
    }
  }

  async #connect(): Promise<pg.Client> {
    const client = new pg.Client({ ...clientConfig(this.#url), query_timeout: BEAT_TIMEOUT_MS });
    this.#client = client;
    client.on("error", () => this.#client === client && this.#disconnect());
    await client.connect();
    await client.query(`${SESSION_SETTINGS}; SET synchronous_commit = off`);
    return client;
  }

  #disconnect(): void {
    this.#interrupted = true;
    void this.#client?.end().catch(() => {});
    this.#client = undefined;
  }
}

function pause(): number {
  return BEAT_EVERY_MS;
}

/** The driver has this method, but its types leave it out. */
function unref(client: pg.Client & { unref?(): void }): void {
  client.unref?.();
}
