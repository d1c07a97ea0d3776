import { storeFailed } from "../store.ts";
import type { Query, SqlDialect } from "./backend.ts";
import { convertRuns, moveFiles } from "./from-format-1.ts";
import { KNOWLEDGE_TABLES } from "./knowledge-tables.ts";

const RUN_TEXT_COLUMNS = `run_id TEXT NOT NULL REFERENCES runs ON DELETE CASCADE, place INTEGER NOT NULL,
  body TEXT NOT NULL, UNIQUE (run_id, place)`;

/** Where pg_trgm cannot be had, a search gives the same runs, only more slowly. */
const TRIGRAM_INDEX = `DO $$ BEGIN
  CREATE EXTENSION IF NOT EXISTS pg_trgm;
  EXECUTE format('CREATE INDEX run_texts_by_trigram ON run_texts USING gin (body %s.gin_trgm_ops)',
    (SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'pg_trgm'));
  EXCEPTION WHEN OTHERS THEN NULL; END $$`;

/** A statement for both databases, statements for one, or work in code. */
type Migration = readonly (
  | string
  | Partial<Record<SqlDialect, readonly string[]>>
  | ((query: Query) => Promise<void>)
)[];

/** Entry n turns format n into format n + 1. One that was released is never edited. */
const MIGRATIONS: readonly Migration[] = [
  [
    "CREATE TABLE agent_serve_format (version INTEGER NOT NULL)",
    "INSERT INTO agent_serve_format VALUES (0)",
    `CREATE TABLE instances (
      id TEXT PRIMARY KEY, kind TEXT NOT NULL, principal TEXT NOT NULL, updated_at BIGINT NOT NULL,
      changes INTEGER NOT NULL, body TEXT NOT NULL)`,
    "CREATE INDEX instances_by_principal ON instances (kind, principal, updated_at)",
    `CREATE TABLE changes (
      instance_id TEXT NOT NULL REFERENCES instances ON DELETE CASCADE, place INTEGER NOT NULL, body TEXT NOT NULL,
      PRIMARY KEY (instance_id, place))`,
    "CREATE TABLE commits (id TEXT PRIMARY KEY, made_at BIGINT NOT NULL)",
    `CREATE TABLE runs (
      id TEXT PRIMARY KEY, principal TEXT NOT NULL, created_at BIGINT NOT NULL, updated_at BIGINT NOT NULL,
      body TEXT NOT NULL)`,
    "CREATE INDEX runs_by_principal ON runs (principal, created_at)",
    "CREATE INDEX runs_by_age ON runs (created_at)",
    `CREATE TABLE open_runs (
      id TEXT PRIMARY KEY REFERENCES runs ON DELETE CASCADE, agent TEXT NOT NULL, holder TEXT, epoch INTEGER NOT NULL,
      signals INTEGER NOT NULL, request TEXT)`,
    "CREATE INDEX open_runs_by_holder ON open_runs (holder)",
    `CREATE TABLE journal (
      run_id TEXT NOT NULL REFERENCES open_runs ON DELETE CASCADE, name TEXT NOT NULL, body TEXT NOT NULL,
      PRIMARY KEY (run_id, name))`,
    `CREATE TABLE signals (
      run_id TEXT NOT NULL REFERENCES open_runs ON DELETE CASCADE, place INTEGER NOT NULL, body TEXT NOT NULL,
      PRIMARY KEY (run_id, place))`,
    `CREATE TABLE locks (
      name TEXT NOT NULL, ticket TEXT NOT NULL, place INTEGER NOT NULL, holder TEXT NOT NULL,
      PRIMARY KEY (name, ticket))`,
    "CREATE TABLE heartbeats (holder TEXT PRIMARY KEY, seen_at BIGINT NOT NULL)",
  ],
  [
    // Runs. Renaming the column makes each write of a process that still has format 1 fail, and so do no harm.
    "ALTER TABLE runs RENAME COLUMN body TO summary",
    "ALTER TABLE runs ADD COLUMN agent TEXT",
    "ALTER TABLE runs ADD COLUMN state TEXT",
    "ALTER TABLE runs ADD COLUMN lookup_key TEXT",
    "ALTER TABLE runs ADD COLUMN expires_at BIGINT",
    "ALTER TABLE instances ADD COLUMN expires_at BIGINT",
    "ALTER TABLE open_runs ADD COLUMN cancelled INTEGER NOT NULL DEFAULT 0",
    `UPDATE open_runs SET cancelled = 1 WHERE id IN (SELECT run_id FROM signals WHERE body = '{"type":"cancel"}')`,
    `CREATE TABLE entries (
      run_id TEXT NOT NULL REFERENCES runs ON DELETE CASCADE, place INTEGER NOT NULL, upto INTEGER NOT NULL,
      body TEXT NOT NULL, PRIMARY KEY (run_id, place))`,
    `CREATE TABLE contents (
      principal TEXT NOT NULL, hash TEXT NOT NULL, run_id TEXT REFERENCES open_runs ON DELETE CASCADE,
      used_at BIGINT NOT NULL, expires_at BIGINT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (principal, hash))`,
    "CREATE INDEX contents_by_use ON contents (used_at)",
    "CREATE INDEX contents_by_run ON contents (run_id) WHERE run_id IS NOT NULL",
    `CREATE TABLE shown_questions (
      run_id TEXT NOT NULL REFERENCES open_runs ON DELETE CASCADE, id TEXT NOT NULL, PRIMARY KEY (run_id, id))`,
    {
      sqlite: [`CREATE TABLE run_texts (seq INTEGER PRIMARY KEY, ${RUN_TEXT_COLUMNS})`],
      postgres: [`CREATE TABLE run_texts (${RUN_TEXT_COLUMNS})`, TRIGRAM_INDEX],
    },
    convertRuns,
    "DROP TABLE journal",
    "ALTER TABLE open_runs DROP COLUMN request",
    "CREATE INDEX runs_by_agent ON runs (agent, principal, created_at)",
    "CREATE INDEX runs_by_state ON runs (state, principal, created_at) WHERE state <> 'completed'",
    "CREATE INDEX runs_by_key ON runs (lookup_key, principal, created_at) WHERE lookup_key IS NOT NULL",

    KNOWLEDGE_TABLES,

    // Scratch files leave the log, so that only the last version of each is kept. `place` is that of the change.
    `CREATE TABLE instance_files (
      instance_id TEXT NOT NULL REFERENCES instances ON DELETE CASCADE, path TEXT NOT NULL, place INTEGER NOT NULL,
      body TEXT NOT NULL, PRIMARY KEY (instance_id, path))`,
    moveFiles,

    // What else a principal can own. A `body` is JSON or base64, and a `version` lets a writer notice another.
    `CREATE TABLE run_files (
      run_id TEXT NOT NULL REFERENCES runs ON DELETE CASCADE, name TEXT NOT NULL, media_type TEXT NOT NULL,
      size BIGINT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (run_id, name))`,
    `CREATE TABLE memories (
      principal TEXT NOT NULL, agent TEXT NOT NULL, workspace TEXT NOT NULL, version INTEGER NOT NULL,
      updated_at BIGINT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (principal, agent, workspace))`,
    `CREATE TABLE credentials (
      principal TEXT NOT NULL, name TEXT NOT NULL, version INTEGER NOT NULL, expires_at BIGINT, body TEXT NOT NULL,
      PRIMARY KEY (principal, name))`,
    `CREATE TABLE idempotency_keys (
      principal TEXT NOT NULL, name TEXT NOT NULL, request_hash TEXT NOT NULL, run_id TEXT NOT NULL,
      expires_at BIGINT NOT NULL, body TEXT, PRIMARY KEY (principal, name))`,

    // What outlasts runs and their principals, and holds no text of theirs.
    `CREATE TABLE spend (
      day TEXT NOT NULL, principal TEXT NOT NULL, agent TEXT NOT NULL, model TEXT NOT NULL, measure TEXT NOT NULL,
      amount DOUBLE PRECISION NOT NULL, PRIMARY KEY (day, principal, agent, model, measure))`,
    "CREATE INDEX spend_by_principal ON spend (principal, day)",
    `CREATE TABLE charges (
      account TEXT NOT NULL, day TEXT NOT NULL, usd DOUBLE PRECISION NOT NULL, PRIMARY KEY (account, day))`,
    `CREATE TABLE audit (
      id TEXT PRIMARY KEY, made_at BIGINT NOT NULL, expires_at BIGINT NOT NULL, kind TEXT NOT NULL,
      principal TEXT NOT NULL, agent TEXT NOT NULL, body TEXT NOT NULL)`,
    "CREATE INDEX audit_by_age ON audit (made_at)",
    "CREATE INDEX audit_by_principal ON audit (principal, made_at)",
    "CREATE INDEX audit_refusals ON audit (made_at) WHERE kind = 'refusal'",
    // A process that has yet to forget a principal who is being erased. The name is JSON.
    "CREATE TABLE erasures (holder TEXT NOT NULL, principal TEXT NOT NULL, PRIMARY KEY (holder, principal))",
  ],
];

export const FORMAT = MIGRATIONS.length;

/** The store's format, 0 if it is empty. Refuses one that this version must not touch. */
export async function readFormat(query: Query, listTables: string, place: string): Promise<number> {
  const tables = await query<{ name: string }>(listTables);
  if (tables.length === 0) return 0;
  const hint = "It was left as it is. Name another with --store.";
  if (!tables.some(({ name }) => name === "agent_serve_format")) {
    throw storeFailed(place, "This is not an agent-serve store: it holds other tables.", hint);
  }
  const [row] = await query<{ version: number }>("SELECT version FROM agent_serve_format");
  if (!row || !(row.version >= 1)) throw storeFailed(place, "The store is damaged: it has no format version.", hint);
  if (row.version > FORMAT) {
    const reason = `The store has format ${row.version}, from a newer agent-serve. This one reads up to ${FORMAT}.`;
    throw storeFailed(place, reason, "It was left as it is. Upgrade agent-serve, or name another with --store.");
  }
  return row.version;
}

/** Brings the store to the newest format. The caller's transaction keeps other processes out. */
export async function migrate(query: Query, dialect: SqlDialect, format: number): Promise<void> {
  if (format === FORMAT) return;
  for (const part of MIGRATIONS.slice(format).flat()) {
    if (typeof part === "function") await part(query);
    else for (const statement of typeof part === "string" ? [part] : (part[dialect] ?? [])) await query(statement);
  }
  await query("UPDATE agent_serve_format SET version = $1", [FORMAT]);
}
