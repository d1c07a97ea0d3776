import type { Redact } from "../../base/redact.ts";
import { textOf } from "../../messages/messages.ts";
import type { OutputFile } from "../../run/output-files.ts";
import type { Entry, Started } from "../../run/record.ts";
import type { RunSummary } from "../../run/view.ts";
import { type Lease, type ReadOptions, type RunFilter, type RunSignal, type RunWrite, searchable } from "../store.ts";
import { type Backend, type Database, keyOf, type Parameter, type Query, type Statement, WHEN } from "./backend.ts";
import { Packer, unpack } from "./contents.ts";

const HOUR = 3600_000;
/** Longer than an erasure takes to delete what it has announced. */
const DOUBT_MS = 120_000;
const CONTENTS_AT_ONCE = 500;
const DRAFTED: ReadonlySet<Entry["type"]> = new Set(["wrote", "remembered", "recalled", "handed"]);

/** Statements, and what to call once they have taken effect. */
export interface RunStatements {
  readonly statements: Statement[];
  stored(): void;
}

/** Writes and reads the records of runs. */
export class RunRows {
  readonly #backend: Backend;
  readonly #database: Database;
  readonly #redact: Redact;
  readonly #packer: Packer;
  readonly #doubt = { until: 0, round: 0 };

  constructor(backend: Backend, redact: Redact) {
    this.#backend = backend;
    this.#database = backend.database;
    this.#redact = redact;
    this.#packer = new Packer(redact);
  }

  /** Contents are about to be deleted, so for a while each is sent again, whatever was stored before. */
  doubtContents(): void {
    this.#doubt.until = performance.now() + DOUBT_MS;
    this.#doubt.round++;
  }

  /** The first statement writes the run's own row, to which the others refer. */
  statementsFor(write: RunWrite): RunStatements {
    const { record, from, summary, keepMs } = write;
    const started = record[0] as Started;
    const [id, principal] = [keyOf(summary.id), keyOf(summary.principal)];
    const last = record.at(-1);
    const result = last?.type === "finished" ? last.result : undefined;
    const statements = [
      summaryRow(started, this.#redact(JSON.stringify(summary)), summary, summary.updatedAt + keepMs),
    ];
    if (started.dropsText && result) {
      const earlier = { sql: `DELETE FROM entries WHERE run_id = $1 AND place > 0 AND ${WHEN}`, parameters: [id] };
      statements.push(entriesRow(id, 0, record.length, this.#packer.pack(record).json), earlier);
      return { statements, stored() {} };
    }

    // Rounded up, so that a content's time is written now and then, and not at each use.
    const grain = Math.ceil(Math.min(keepMs / 10, HOUR)) || 1;
    const usedAt = Math.ceil(summary.updatedAt / grain) * grain;
    // Text that is to be dropped belongs to the open run, and goes with it.
    const runId = started.dropsText ? id : null;
    const owner = JSON.stringify([principal, runId]);
    if (performance.now() < this.#doubt.until) this.#doubt.round++;
    const stamp = `${usedAt} ${owner} ${this.#doubt.round}`;
    const packed = this.#packer.pack(record.slice(from), owner, stamp);
    // What a long run stored early on has to last as long as the run does.
    const renewed = result && from > 0 ? [this.#packer.pack(record.slice(0, from), owner, stamp)] : [];
    const contents = [packed, ...renewed].flatMap((each) => [...each.contents]).sort(([a], [b]) => (a < b ? -1 : 1));
    statements.push(entriesRow(id, from, record.length, packed.json));
    if (contents.length > 0) {
      statements.push({
        sql: `INSERT INTO contents (principal, hash, run_id, used_at, expires_at, body)
          SELECT $1, key, $2, $3, $4, value FROM ${this.#database.jsonEach}($5) WHERE ${WHEN}
          ON CONFLICT (principal, hash) DO UPDATE
          SET used_at = ${later("contents", "used_at")}, expires_at = ${later("contents", "expires_at")}
          WHERE excluded.used_at > contents.used_at OR excluded.expires_at > contents.expires_at`,
        parameters: [
          principal,
          runId,
          usedAt,
          Math.ceil(usedAt + keepMs),
          JSON.stringify(Object.fromEntries(contents)),
        ],
      });
    }
    for (const file of write.files ?? []) {
      statements.push({
        sql: `INSERT INTO run_files (run_id, name, media_type, size, body)
          SELECT $1, $2, $3, $4, $5 WHERE ${WHEN} ON CONFLICT DO NOTHING`,
        parameters: [id, keyOf(file.name), keyOf(file.mimeType), file.size, this.#redact(JSON.stringify(file))],
      });
    }
    const said = [...(from === 0 ? started.message.content : []), ...(result?.content ?? [])];
    if (said.length > 0 && !started.dropsText) statements.push(textRow(id, from, this.#redact(textOf(said))));
    return {
      statements,
      stored() {
        for (const each of [packed, ...renewed]) each.stored();
      },
    };
  }

  async read(query: Query, key: string, { from = 0, inputs }: ReadOptions): Promise<Entry[]> {
    const rows = await query<{ place: number; body: string; principal: string }>(
      `SELECT place, body, principal FROM entries JOIN runs ON id = run_id WHERE run_id = $1 AND upto > $2 ORDER BY place`,
      [key, from],
    );
    const entries = rows.flatMap(({ place, body }): Entry[] => JSON.parse(body).slice(Math.max(0, from - place)));
    // Most of a record is the requests to its model, which no view shows.
    const needed = (entry: Entry): object => {
      if (DRAFTED.has(entry.type)) return { type: entry.type, at: entry.at };
      const isSpare = entry.type === "began" && entry.kind !== "tool" && entry.id !== inputs;
      return isSpare ? { ...entry, input: undefined } : entry;
    };
    return unpack(inputs === true ? entries : entries.map(needed), async (hashes) => {
      const found: [string, string][] = [];
      for (let at = 0; at < hashes.length; at += CONTENTS_AT_ONCE) {
        const contents = await query<{ hash: string; body: string }>(
          `SELECT hash, body FROM contents WHERE principal = $1 AND hash IN (${this.#keys("$2")})`,
          [rows[0]?.principal ?? "", asKeys(hashes.slice(at, at + CONTENTS_AT_ONCE))],
        );
        for (const { hash, body } of contents) found.push([hash, body]);
      }
      return found;
    });
  }

  async readFile(id: string, name: string): Promise<OutputFile | undefined> {
    const sql = "SELECT body FROM run_files WHERE run_id = $1 AND name = $2";
    const [row] = await this.#database.read<{ body: string }>(sql, [keyOf(id), keyOf(name)]);
    return row && JSON.parse(row.body);
  }

  async list({ principal, agent, state, key, since, text, before, limit }: RunFilter): Promise<RunSummary[]> {
    const parameters: Parameter[] = [];
    const bind = (value: Parameter): string => `$${parameters.push(value)}`;
    // Runs that did not complete, and runs with a key, are few and have small indexes. Joining "" hides a wider one.
    const isRare = key !== undefined || (state !== undefined && state !== "completed");
    const conditions = [
      principal !== undefined && `principal = ${bind(keyOf(principal))}`,
      agent !== undefined && `agent${isRare ? " || ''" : ""} = ${bind(keyOf(agent))}`,
      state !== undefined && `state = ${bind(state)}${state === "completed" ? "" : " AND state <> 'completed'"}`,
      key !== undefined && `lookup_key = ${bind(keyOf(key))}`,
      since !== undefined && `created_at >= ${bind(since)}`,
    ];
    if (before) {
      const at = bind(before.createdAt);
      conditions.push(`created_at <= ${at} AND (created_at < ${at} OR id < ${bind(keyOf(before.id))})`);
    }
    let runs = "runs";
    if (text !== undefined) {
      const { search } = this.#backend;
      const few = await search.findFew(searchable(text));
      // The limit keeps the planner from walking all of the principal's runs instead.
      if (few) runs = `(SELECT * FROM runs WHERE id IN (${this.#keys(bind(asKeys(few)))}) LIMIT 100000) runs`;
      else {
        const holds = `${search.position}(body, ${bind(searchable(text))}) > 0`;
        conditions.push(`(SELECT count(*) FROM run_texts WHERE run_id = runs.id AND ${holds}) > 0`);
      }
    }
    const rows = await this.#database.read<{ summary: string }>(
      `SELECT summary FROM ${runs} WHERE ${conditions.filter(Boolean).join(" AND ") || "true"}
       ORDER BY created_at DESC, id DESC LIMIT ${bind(limit)}`,
      parameters,
    );
    return rows.map(({ summary }) => JSON.parse(summary));
  }

  #keys(parameter: string): string {
    return `SELECT key FROM ${this.#database.jsonEach}(${parameter})`;
  }
}

function asKeys(keys: readonly string[]): string {
  return JSON.stringify(Object.fromEntries(keys.map((key) => [key, ""])));
}

/** In an upsert, the later of the stored time and the new one. */
export function later(table: string, column: string): string {
  return `CASE WHEN ${table}.${column} > excluded.${column} THEN ${table}.${column} ELSE excluded.${column} END`;
}

export function summaryRow({ key }: Started, json: string, summary: RunSummary, expiresAt: number | null): Statement {
  const { id, principal, agent, state, createdAt, updatedAt } = summary;
  const names = [keyOf(id), keyOf(principal), keyOf(agent), state, key === undefined ? null : keyOf(key)];
  return {
    sql: `INSERT INTO runs (id, principal, agent, state, lookup_key, created_at, updated_at, expires_at, summary)
      SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9 WHERE ${WHEN}
      ON CONFLICT (id) DO UPDATE SET agent = excluded.agent, state = excluded.state, lookup_key = excluded.lookup_key,
        updated_at = excluded.updated_at, expires_at = excluded.expires_at, summary = excluded.summary`,
    parameters: [...names, createdAt, updatedAt, expiresAt && Math.ceil(expiresAt), json],
  };
}

/** One row holds the entries of one write, which may be sent again. */
export function entriesRow(key: string, from: number, upto: number, json: string): Statement {
  return {
    sql: `INSERT INTO entries (run_id, place, upto, body) SELECT $1, $2, $3, $4 WHERE ${WHEN}
      ON CONFLICT (run_id, place) DO UPDATE SET upto = excluded.upto, body = excluded.body`,
    parameters: [key, from, upto, json],
  };
}

export function textRow(key: string, place: number, text: string): Statement {
  return {
    sql: `INSERT INTO run_texts (run_id, place, body) SELECT $1, $2, $3 WHERE ${WHEN} ON CONFLICT DO NOTHING`,
    parameters: [key, place, searchable(text)],
  };
}

/** A second attempt raises the epoch, so that clearing away the first cannot remove it. */
export function openRun({ id, agent }: RunSummary, holder: string): Statement {
  return {
    sql: `INSERT INTO open_runs (id, agent, holder, epoch, signals) VALUES ($1, $2, $3, 1, 0)
      ON CONFLICT (id) DO UPDATE SET epoch = open_runs.epoch + 1 WHERE open_runs.holder = excluded.holder
      RETURNING epoch AS value`,
    parameters: [keyOf(id), JSON.stringify(agent), holder],
    guards: true,
  };
}

/** The fence: once this has passed, nobody can take the run before the transaction ends. */
export function checkLease({ forUpdate }: Database, { runId, epoch }: Lease): Statement {
  const sql = `SELECT 1 AS value FROM open_runs WHERE id = $1 AND epoch = $2 ${forUpdate}`;
  return { sql, parameters: [keyOf(runId), epoch], guards: true };
}

export function closeRun(id: string): Statement {
  return { sql: `DELETE FROM open_runs WHERE id = $1 AND ${WHEN}`, parameters: [keyOf(id)] };
}

export async function writeSignal(query: Query, runId: string, signal: RunSignal): Promise<void> {
  const id = keyOf(runId);
  const cancels = signal.type === "cancel" ? ", cancelled = 1" : "";
  await query(`UPDATE open_runs SET signals = signals + 1${cancels} WHERE id = $1`, [id]);
  await query("INSERT INTO signals (run_id, place, body) SELECT id, signals, $2 FROM open_runs WHERE id = $1", [
    id,
    JSON.stringify(signal),
  ]);
}

export async function readSignals(query: Query, key: string, skip: number): Promise<RunSignal[]> {
  const sql = "SELECT body FROM signals WHERE run_id = $1 AND place > $2 ORDER BY place";
  return (await query<{ body: string }>(sql, [key, skip])).map(({ body }) => JSON.parse(body));
}
