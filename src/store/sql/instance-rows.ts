import type { Change } from "../../run/draft.ts";
import type { InstanceInfo } from "../../run/record.ts";
import type { Commit, Store } from "../store.ts";
import { keyOf, type Query, type Statement, WHEN } from "./backend.ts";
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
  { kind, principal, limit }: Parameters<Store["listInstances"]>[0],
): Promise<InstanceInfo[]> {
  const rows = await query<InstanceRow>(
    "SELECT body, updated_at, expires_at FROM instances WHERE kind = $1 AND principal = $2 ORDER BY updated_at DESC LIMIT $3",
    [kind, keyOf(principal), limit],
  );
  return rows.map(instanceOf);
}

export async function readChanges(query: Query, instanceId: string, skip: number): Promise<Change[]> {
  const rows = await query<{ body: string }>(
    "SELECT body FROM changes WHERE instance_id = $1 AND place > $2 ORDER BY place",
    [keyOf(instanceId), skip],
  );
  return rows.map(({ body }) => JSON.parse(body));
}

/** The instance's row counts its changes, so writers queue on that row and the log has no gaps. */
export function instanceStatements({ instance, change, hasNewData }: Commit): Statement[] {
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
  return [row, { sql, parameters: [id, JSON.stringify(change)] }];
}

function instanceOf(row: InstanceRow): InstanceInfo {
  return { ...JSON.parse(row.body), updatedAt: row.updated_at, expiresAt: row.expires_at ?? undefined };
}
