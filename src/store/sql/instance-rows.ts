import type { Change } from "../../run/draft.ts";
import type { InstanceInfo } from "../../run/record.ts";
import type { Commit, InstanceFilter } from "../store.ts";
import { type Database, keyOf, type Query, type Statement, WHEN } from "./backend.ts";
import { later } from "./run-rows.ts";

interface InstanceRow {
  readonly body: string;
  readonly updated_at: number;
  readonly expires_at: number | null;
}

export async function getInstance(query: Query, id: string): Promise<InstanceInfo | undefined> {
  const rows = await query<InstanceRow>("SELECT body, updated_at, expires_at FROM instances WHERE id = $1", [
    keyOf(id),
  ]);
  return rows.map(instanceOf)[0];
}

export async function listInstances(
  query: Query,
  { kind, principal, before, limit }: InstanceFilter,
): Promise<InstanceInfo[]> {
  const kinds = [kind].flat();
  const rows = await query<InstanceRow>(
    `SELECT body, updated_at, expires_at FROM instances
      WHERE kind IN (${kinds.map((_, at) => `$${at + 5}`)}) AND principal = $1 AND (updated_at, id) < ($2, $3)
      ORDER BY updated_at DESC, id DESC LIMIT $4`,
    [keyOf(principal), before?.updatedAt ?? Number.MAX_SAFE_INTEGER, before?.id ?? "", limit, ...kinds],
  );
  return rows.map(instanceOf);
}

export async function readChanges(query: Query, instanceId: string, skip: number): Promise<Change[]> {
  // One query, so that the files are those of the same moment.
  const rows = await query<{ place: number; body: string }>(
    `SELECT place, 0 AS is_file, body FROM changes WHERE instance_id = $1 AND place > $2
     UNION ALL SELECT place, 1, body FROM instance_files WHERE instance_id = $1 AND place > $2 ORDER BY place, is_file`,
    [keyOf(instanceId), skip],
  );
  const changes = new Map<number, Change>();
  for (const { place, body } of rows) {
    const change = changes.get(place);
    changes.set(place, change ? { ...change, files: { ...change.files, ...JSON.parse(body) } } : JSON.parse(body));
  }
  return [...changes.values()];
}

/** The instance's row counts its changes, so writers queue on that row and the log has no gaps. */
export function instanceStatements({ instance, change, hasNewData }: Commit, { jsonEach }: Database): Statement[] {
  if (!instance) return [];
  const { kind, principal, updatedAt, expiresAt } = instance;
  const id = keyOf(instance.id);
  const row: Statement = {
    sql: `INSERT INTO instances (id, kind, principal, updated_at, expires_at, changes, body)
      SELECT $1, $2, $3, $4, $5, $6, $7 WHERE ${WHEN}
      ON CONFLICT (id) DO UPDATE SET changes = instances.changes + excluded.changes,
        updated_at = ${later("instances", "updated_at")}, expires_at = ${later("instances", "expires_at")}
        ${hasNewData ? ", body = excluded.body" : ""}
      RETURNING id, changes`,
    parameters: [id, kind, keyOf(principal), updatedAt, expiresAt ?? null, change ? 1 : 0, JSON.stringify(instance)],
    returns: "instances",
  };
  if (!change) return [row];
  const sql = "INSERT INTO changes (instance_id, place, body) SELECT id, changes, $2 FROM instances WHERE id = $1";
  const logged: Statement = { sql, parameters: [id, JSON.stringify({ ...change, files: {} })] };
  const files = Object.entries(change.files).map(([path, text]) => [keyOf(path), JSON.stringify({ [path]: text })]);
  if (files.length === 0) return [row, logged];
  const written: Statement = {
    sql: `INSERT INTO instance_files (instance_id, path, place, body)
      SELECT instances.id, key, instances.changes, value FROM instances, ${jsonEach}($2) WHERE instances.id = $1
      ON CONFLICT (instance_id, path) DO UPDATE SET place = excluded.place, body = excluded.body`,
    parameters: [id, JSON.stringify(Object.fromEntries(files))],
  };
  return [row, logged, written];
}

function instanceOf(row: InstanceRow): InstanceInfo {
  return { ...JSON.parse(row.body), updatedAt: row.updated_at, expiresAt: row.expires_at ?? undefined };
}
