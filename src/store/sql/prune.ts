import { setImmediate } from "node:timers/promises";
import { MOST_REFUSALS } from "../ledger.ts";
import type { Cutoff } from "../store.ts";
import type { Database } from "./backend.ts";

const DAY = 24 * 60 * 60 * 1000;
const BATCH = 200;

const NOT_HELD = "NOT EXISTS (SELECT 1 FROM open_runs WHERE open_runs.id = runs.id AND holder IS NOT NULL)";

/** An unfinished run may refer to any content that was used since it began. */
const NOT_NEEDED = `NOT EXISTS (SELECT 1 FROM open_runs JOIN runs ON runs.id = open_runs.id
  WHERE runs.principal = contents.principal AND runs.created_at <= contents.used_at)`;

/** `$1` is the time now. */
export const KEY_HAS_LAPSED =
  "expires_at < $1 AND NOT EXISTS (SELECT 1 FROM runs WHERE runs.id = idempotency_keys.run_id)";

/** Deletes in small batches, so that neither the event loop nor another process waits for long. */
export async function prune(database: Database, cutoff: Cutoff): Promise<void> {
  const { before, sessionsBefore, auditBefore = 0, sparesUndated } = cutoff;
  const [surplus] = await database.read<{ made_at: number }>(
    `SELECT made_at FROM audit WHERE kind = 'refusal' ORDER BY made_at DESC LIMIT 1 OFFSET ${MOST_REFUSALS}`,
  );
  const now = Date.now();
  const hasExpired = sparesUndated ? "expires_at < $2" : "coalesce(expires_at, 0) < $2";
  const rules = [
    ["instances", "id", `updated_at < $1 AND ${hasExpired}`, before],
    ["instances", "id", `kind = 'session' AND updated_at < $1 AND ${hasExpired}`, sessionsBefore],
    ["runs", "id", `created_at < $1 AND updated_at < $1 AND ${hasExpired} AND ${NOT_HELD}`, before],
    ["contents", "principal, hash", `used_at < $1 AND ${hasExpired} AND ${NOT_NEEDED}`, before],
    ["idempotency_keys", "principal, name", `${KEY_HAS_LAPSED} AND ${hasExpired}`, now],
    ["credentials", "principal, name", "expires_at < $1 AND expires_at < $2", now],
    ["audit", "id", `made_at < $1 AND ${hasExpired}`, auditBefore],
    ["audit", "id", "kind = 'refusal' AND made_at <= $1 AND made_at < $2", surplus?.made_at ?? 0],
    // However short the retention, a commit that is sent again after an outage must still be known.
    ["commits", "id", "made_at < $1 AND made_at < $2", Math.min(before, now - DAY)],
  ] as const;
  for (const [table, key, isOld, time] of rules) {
    // The test is made twice because PostgreSQL repeats only the outer one for a row that changed meanwhile.
    const sql = `DELETE FROM ${table} WHERE (${key}) IN (SELECT ${key} FROM ${table} WHERE ${isOld} LIMIT ${BATCH})
      AND ${isOld} RETURNING 1`;
    const wholeTime = Math.max(0, Math.ceil(time));
    while ((await database.write(sql, [wholeTime, now])).length === BATCH) await setImmediate();
  }
}
