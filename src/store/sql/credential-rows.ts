import type { CredentialKey, CredentialStore } from "../../tools/upstream/oauth/credential-store.ts";
import { type Database, keyOf } from "./backend.ts";

const ROW = "principal = $1 AND name = $2";

export function credentialRows(database: Database): CredentialStore {
  const keys = ({ principal, name }: CredentialKey): string[] => [keyOf(principal), keyOf(name)];
  return {
    async read(key) {
      const sql = `SELECT body FROM credentials WHERE ${ROW} AND (expires_at IS NULL OR expires_at > $3)`;
      return (await database.read<{ body: string }>(sql, [...keys(key), Date.now()]))[0]?.body;
    },
    async write(key, body, { replaces, expiresAt = null } = {}) {
      const values = [...keys(key), body, expiresAt];
      const set = "SET version = credentials.version + 1, body = $3, expires_at = $4";
      if (replaces !== undefined) {
        await database.write(`UPDATE credentials ${set} WHERE ${ROW} AND body = $5`, [...values, replaces]);
      } else {
        const insert =
          "INSERT INTO credentials (principal, name, body, expires_at, version) VALUES ($1, $2, $3, $4, 1)";
        await database.write(`${insert} ON CONFLICT (principal, name) DO UPDATE ${set}`, values);
      }
    },
    async delete(key) {
      await database.write(`DELETE FROM credentials WHERE ${ROW}`, keys(key));
    },
  };
}
