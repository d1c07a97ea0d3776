import { setTimeout as sleep } from "node:timers/promises";
import type { JsonObject } from "../../base/json.ts";
import type { PrincipalData } from "../store.ts";
import { type Backend, keyOf } from "./backend.ts";

const PATIENCE_MS = 20_000;
const POLL_MS = 50;
const BATCH = 200;

/** Each table with a `principal`, its key, and what its rows are called. The rows that refer to these go with them. */
const OWNED = [
  ["runs", "id", "runs"],
  ["instances", "id", "conversations"],
  ["memories", "agent, workspace", "memories"],
  ["credentials", "name", "credentials"],
  ["contents", "hash", undefined],
  ["idempotency_keys", "name", undefined],
] as const;

export class PrincipalRows implements PrincipalData {
  readonly #backend: Backend;

  constructor(backend: Backend) {
    this.#backend = backend;
  }

  credentialsOf(principal: string): Promise<JsonObject[]> {
    const sql = 'SELECT name, expires_at AS "expiresAt" FROM credentials WHERE principal = $1 ORDER BY name';
    return this.#backend.database.read(sql, [keyOf(principal)]);
  }

  async *filesOf(runId: string): AsyncIterable<JsonObject> {
    const sql = "SELECT body FROM run_files WHERE run_id = $1 ORDER BY name";
    for (const { body } of await this.#backend.database.read<{ body: string }>(sql, [keyOf(runId)])) {
      const { name, mimeType, size, text, blob } = JSON.parse(body);
      yield { name, mimeType, size, text, base64: blob };
    }
  }

  async erase(principal: string): ReturnType<PrincipalData["erase"]> {
    const { database, search } = this.#backend;
    const silent = await this.#announce(principal);
    const erased: Record<string, number> = {};
    for (const [table, key, noun] of OWNED) {
      const sql = `DELETE FROM ${table} WHERE principal = $1
        AND (${key}) IN (SELECT ${key} FROM ${table} WHERE principal = $1 LIMIT ${BATCH}) RETURNING 1`;
      let total = 0;
      for (let count = BATCH; count === BATCH; total += count)
        count = (await database.write(sql, [keyOf(principal)])).length;
      if (noun) erased[noun] = total;
    }
    await search.reset?.();
    const shared = await database.read<{ id: string }>(
      "SELECT id FROM instances WHERE kind = 'shared' AND changes > 0 ORDER BY id",
    );
    const memories = await database.read<{ agent: string }>(
      "SELECT DISTINCT agent FROM memories WHERE principal = '' ORDER BY agent",
    );
    const unreached = [
      ...memories.map(
        ({ agent }) =>
          `The shared memory of ${agent} does not say who wrote what. See it with: agent-serve memory show ${agent}`,
      ),
      ...shared.map(
        ({ id }) =>
          `The shared history ${id} does not say who wrote what. It stays until its retention ends, as do the records of others' runs that read it.`,
      ),
      ...(await database.purge()),
      ...(silent > 0
        ? [`${silent} of the processes on this store did not answer, and may still write runs of theirs. Erase again.`]
        : []),
    ];
    return { erased, unreached, isComplete: silent === 0 };
  }

  /** Does `forget` for each erasure that waits for this process. */
  async heedErasures(forget: (principal: string) => Promise<void>): Promise<void> {
    const { database, presence } = this.#backend;
    const rows = await database.read<{ principal: string }>("SELECT principal FROM erasures WHERE holder = $1", [
      presence.id,
    ]);
    for (const { principal } of rows) {
      await forget(JSON.parse(principal));
      await database.write("DELETE FROM erasures WHERE holder = $1 AND principal = $2", [presence.id, principal]);
    }
  }

  /** Has every other process end the principal's runs and drop what it holds of them. Gives how many did not. */
  async #announce(name: string): Promise<number> {
    const { database, presence } = this.#backend;
    const principal = JSON.stringify(name);
    for (const holder of await presence.others()) {
      await database.write("INSERT INTO erasures VALUES ($1, $2) ON CONFLICT DO NOTHING", [holder, principal]);
    }
    for (const deadline = performance.now() + PATIENCE_MS; ; await sleep(POLL_MS)) {
      const rows = await database.read<{ holder: string }>("SELECT holder FROM erasures WHERE principal = $1", [
        principal,
      ]);
      const others = rows.length > 0 ? await presence.others() : [];
      const silent = rows.filter(({ holder }) => others.includes(holder)).length;
      if (silent > 0 && performance.now() < deadline) continue;
      if (silent === 0) await database.write("DELETE FROM erasures WHERE principal = $1", [principal]);
      return silent;
    }
  }
}
