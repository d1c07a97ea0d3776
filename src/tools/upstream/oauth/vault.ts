import { createCipheriv, createDecipheriv, createHmac, randomBytes, scrypt } from "node:crypto";
import { promisify } from "node:util";
import { AgentServeError } from "../../../base/errors.ts";
import type { Log } from "../../../base/log.ts";
import { once } from "../../../base/once.ts";
import type { Env } from "../../../project/config/config.ts";
import type { CredentialKey, CredentialStore, CredentialWrite } from "./credential-store.ts";

const VARIABLE = "AGENT_SERVE_SECRET_KEY";
const SHORTEST_SECRET = 16;
const CIPHER = "aes-256-gcm";
const LOCK_MS = 60_000;

interface VaultStore {
  readonly credentials: CredentialStore;
  lock(keys: readonly string[], signal: AbortSignal): Promise<() => Promise<void>>;
}

/** The value, and the body to name as `replaces`. */
export interface Opened<Value> {
  readonly value: Value;
  readonly body: string;
}

/** Keeps people's tokens in the store, encrypted. A row opens only under its own principal and name. */
export class Vault {
  readonly #secret: string;
  readonly #store: () => Promise<VaultStore>;
  readonly #log: Log;
  readonly #turns = new Map<string, Promise<void>>();
  #hasWarned = false;

  constructor(env: Env, store: () => Promise<VaultStore>, log: Log) {
    this.#secret = env[VARIABLE]?.trim() ?? "";
    this.#store = store;
    this.#log = log;
  }

  get hasKey(): boolean {
    return this.#secret.length >= SHORTEST_SECRET;
  }

  requireKey(place?: string): void {
    if (this.hasKey) return;
    const fault = this.#secret ? `has fewer than ${SHORTEST_SECRET} characters` : "is not set";
    throw new AgentServeError(
      "invalid_config",
      `auth.per_user encrypts people's tokens with ${VARIABLE}, which ${fault}.`,
      {
        place,
        hint: "Make one with `openssl rand -hex 32`, and give every replica the same.",
      },
    );
  }

  /** What another key encrypted is as good as missing, so its owner signs in again. */
  async read<Value>(key: CredentialKey): Promise<Opened<Value> | undefined> {
    const [body, { cipherKey }] = await Promise.all([(await this.#store()).credentials.read(key), this.#keys()]);
    if (body === undefined) return undefined;
    try {
      const bytes = Buffer.from(body, "base64");
      const decipher = createDecipheriv(CIPHER, cipherKey, bytes.subarray(0, 12), { authTagLength: 16 });
      decipher.setAAD(labelOf(key)).setAuthTag(bytes.subarray(-16));
      return {
        body,
        value: JSON.parse(`${Buffer.concat([decipher.update(bytes.subarray(12, -16)), decipher.final()])}`),
      };
    } catch {
      if (!this.#hasWarned)
        this.#log.warn(`Some stored tokens do not open with this ${VARIABLE}. Their owners must sign in again.`);
      this.#hasWarned = true;
      return undefined;
    }
  }

  async write(key: CredentialKey, value: object, options?: CredentialWrite): Promise<void> {
    const nonce = randomBytes(12);
    const cipher = createCipheriv(CIPHER, (await this.#keys()).cipherKey, nonce).setAAD(labelOf(key));
    const body = Buffer.concat([nonce, cipher.update(JSON.stringify(value)), cipher.final(), cipher.getAuthTag()]);
    await (await this.#store()).credentials.write(key, body.toString("base64"), options);
  }

  async delete(key: CredentialKey): Promise<void> {
    await (await this.#store()).credentials.delete(key);
  }

  /** Stands for the key in a link, and tells nothing of it. */
  async pseudonym(key: CredentialKey): Promise<string> {
    return createHmac("sha256", (await this.#keys()).macKey)
      .update(labelOf(key))
      .digest("hex")
      .slice(0, 32);
  }

  /** One replica at a time does `work`. Who comes while this process is at it waits for that, and does none. */
  joined(key: CredentialKey, work: () => Promise<void>): Promise<void> {
    const name = `credentials/${labelOf(key)}`;
    const inTurn = async (): Promise<void> => {
      const release = await (await this.#store()).lock([name], AbortSignal.timeout(LOCK_MS));
      await work().finally(release);
    };
    const turn = this.#turns.get(name) ?? inTurn().finally(() => this.#turns.delete(name));
    this.#turns.set(name, turn);
    return turn;
  }

  /** scrypt, since an operator may type a phrase. */
  readonly #keys = once(async () => {
    this.requireKey();
    const bytes = await promisify<string, string, number, Buffer>(scrypt)(this.#secret, "agent-serve credentials", 64);
    return { cipherKey: bytes.subarray(0, 32), macKey: bytes.subarray(32) };
  });
}

function labelOf({ principal, name }: CredentialKey): Buffer {
  return Buffer.from(JSON.stringify([principal, name]));
}
