import type { RunView } from "../../run/view.ts";
import type { AdoptedRun, Lease, RunRecord, RunSignal, Store } from "../store.ts";
import { leaseLost } from "../store-errors.ts";
import type { Query, Transaction } from "./backend.ts";
import { keyOf } from "./key-of.ts";

type Journal = AdoptedRun["journal"];
type BodyRow = { readonly body: string };

const JOURNAL_ROWS_PER_STATEMENT = 16;

export async function getRun(query: Query, id: string): Promise<RunView | undefined> {
  return parsed<RunView>(await query("SELECT body FROM runs WHERE id = $1", [keyOf(id)]))[0];
}

export async function listRuns(
  query: Query,
  { principal, limit }: Parameters<Store["listRuns"]>[0],
): Promise<RunView[]> {
  const [where, values] = principal === undefined ? ["", []] : ["WHERE principal = $2", [keyOf(principal)]];
  return parsed(await query(`SELECT body FROM runs ${where} ORDER BY created_at DESC LIMIT $1`, [limit, ...values]));
}

export async function writeView(query: Query, view: RunView): Promise<void> {
  await query(
    `INSERT INTO runs (id, principal, created_at, updated_at, body) VALUES ($1, $2, $3, $4, $5)
     ON CONFLICT (id) DO UPDATE SET updated_at = excluded.updated_at, body = excluded.body`,
    [keyOf(view.id), keyOf(view.principal), view.createdAt, view.updatedAt, JSON.stringify(view)],
  );
}

export async function writeJournal(query: Query, runId: string, journal: Journal): Promise<void> {
  const entries = Object.entries(journal);
  for (let start = 0; start < entries.length; start += JOURNAL_ROWS_PER_STATEMENT) {
    const batch = entries.slice(start, start + JOURNAL_ROWS_PER_STATEMENT);
    await query(
      `INSERT INTO journal (run_id, name, body) VALUES ${batch.map((_, i) => `($1, $${2 * i + 2}, $${2 * i + 3})`)}
       ON CONFLICT (run_id, name) DO UPDATE SET body = excluded.body`,
      [keyOf(runId), ...batch.flatMap((entry) => [keyOf(entry[0]), JSON.stringify(entry)])],
    );
  }
}

/** A second attempt raises the epoch, so that clearing away the first cannot remove it. */
export async function openRun(query: Query, { view, request }: RunRecord, holder: string): Promise<Lease> {
  await writeView(query, view);
  const [row] = await query<{ epoch: number }>(
    `INSERT INTO open_runs (id, agent, holder, epoch, signals, request) VALUES ($1, $2, $3, 1, 0, $4)
     ON CONFLICT (id) DO UPDATE SET epoch = open_runs.epoch + 1, request = excluded.request
     WHERE open_runs.holder = excluded.holder RETURNING epoch`,
    [keyOf(view.id), JSON.stringify(view.agent), holder, request ? JSON.stringify(request) : null],
  );
  if (!row) throw leaseLost("run");
  return { runId: view.id, epoch: row.epoch };
}

/** The fence: once this has passed, nobody can take the run before the transaction ends. */
export async function checkLease({ query, forUpdate }: Transaction, { runId, epoch }: Lease): Promise<void> {
  const rows = await query(`SELECT 1 FROM open_runs WHERE id = $1 AND epoch = $2 ${forUpdate}`, [keyOf(runId), epoch]);
  if (rows.length === 0) throw leaseLost("run");
}

export async function finishRun(query: Query, view: RunView): Promise<void> {
  await query("DELETE FROM open_runs WHERE id = $1", [keyOf(view.id)]);
  await writeView(query, view);
}

/** Nothing, if the run has a holder already or is gone. */
export async function adoptRun(query: Query, key: string, holder: string): Promise<AdoptedRun[]> {
  const [row] = await query<{ epoch: number; request: string | null }>(
    "UPDATE open_runs SET holder = $2, epoch = epoch + 1 WHERE id = $1 AND holder IS NULL RETURNING epoch, request",
    [key, holder],
  );
  if (!row) return [];
  const entries = parsed<[string, string]>(await query("SELECT body FROM journal WHERE run_id = $1", [key]));
  return parsed<RunView>(await query("SELECT body FROM runs WHERE id = $1", [key])).map((view) => ({
    view,
    request: row.request === null ? undefined : JSON.parse(row.request),
    lease: { runId: view.id, epoch: row.epoch },
    journal: Object.fromEntries(entries),
  }));
}

export async function writeSignal(query: Query, runId: string, signal: RunSignal): Promise<void> {
  const id = keyOf(runId);
  await query("UPDATE open_runs SET signals = signals + 1 WHERE id = $1", [id]);
  await query("INSERT INTO signals (run_id, place, body) SELECT id, signals, $2 FROM open_runs WHERE id = $1", [
    id,
    JSON.stringify(signal),
  ]);
}

export async function readSignals(query: Query, key: string, skip: number): Promise<RunSignal[]> {
  return parsed(await query("SELECT body FROM signals WHERE run_id = $1 AND place > $2 ORDER BY place", [key, skip]));
}

function parsed<T>(rows: readonly BodyRow[]): T[] {
  return rows.map(({ body }) => JSON.parse(body));
}
