import type { CredentialKey, CredentialStore, CredentialWrite } from "../tools/upstream/oauth/credential-store.ts";

/** There are at most a few for each principal and upstream. */
export class MemoryCredentials implements CredentialStore {
  readonly #kept = new Map<string, { readonly body: string; readonly expiresAt: number }>();

  async read(key: CredentialKey): Promise<string | undefined> {
    const kept = this.#kept.get(idOf(key));
    return kept && kept.expiresAt > Date.now() ? kept.body : undefined;
  }

  async write(
    key: CredentialKey,
    body: string,
    { replaces, expiresAt = Infinity }: CredentialWrite = {},
  ): Promise<void> {
    if (replaces === undefined || replaces === this.#kept.get(idOf(key))?.body)
      this.#kept.set(idOf(key), { body, expiresAt });
  }

  async delete(key: CredentialKey): Promise<void> {
    this.#kept.delete(idOf(key));
  }
}

function idOf({ principal, name }: CredentialKey): string {
  return JSON.stringify([principal, name]);
}
