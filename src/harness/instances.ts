import { hashOf } from "../base/digest.ts";
import { AgentServeError, messageOf } from "../base/errors.ts";
import type { JsonObject } from "../base/json.ts";
import type { Log } from "../base/log.ts";
import { once } from "../base/once.ts";
import type { InstanceInfo } from "../run/record.ts";
import type { StoreSource } from "../store/store.ts";
import type { InstanceRef, InstanceScope, Principal } from "./harness.ts";
import { Instance } from "./instance.ts";

type Kind = InstanceInfo["kind"];

export interface InstancesOptions {
  readonly scope: InstanceScope;
  readonly source: StoreSource;
  readonly log: Log;
  readonly resume: boolean;
  readonly idleMs: number;
  readonly retentionMs: number;
  /** The most sessions, and the most other instances kept in memory. */
  readonly most: number;
}

const EVERYBODY = "";

/** An instance's use is stored once in this share of its lifetime, so a stored session is given that much longer. */
const TOUCH_SHARE = 0.25;

/** 122 random bits, behind a word that tells a person or a model what the id is for. */
export function mintId(kind: string): string {
  return `${kind}_${crypto.randomUUID().replaceAll("-", "")}`;
}

const MINTED_CONVERSATION = /^conversation_[0-9a-f]{32}$/;

function namedId(principal: Principal, ...name: string[]): string {
  return `named_${hashOf(JSON.stringify([principal.name, ...name]), "hex")}`;
}

function unknownInstance(kind: Kind, id: string): AgentServeError {
  const reason = `There is no ${kind} ${JSON.stringify(id.slice(0, 100))}.`;
  return new AgentServeError("unknown_conversation", reason, { hint: `It may have expired. Begin a new ${kind}.` });
}

/** Applies the scope to callers, and releases the instances that fall idle. */
export class Instances {
  readonly #options: InstancesOptions;
  readonly #sessions = new Map<string, Instance>();
  /** Least recently used first. */
  readonly #others = new Map<string, Instance>();
  readonly #loading = new Map<string, Promise<Instance | undefined>>();
  readonly #closing = new Set<Promise<void>>();
  readonly #sweeper: NodeJS.Timeout;
  #hasStoredShared = false;
  readonly sessionEndListeners = new Set<(id: string) => void>();

  constructor(options: InstancesOptions) {
    this.#options = options;
    const everyMs = Math.min(options.idleMs * TOUCH_SHARE, options.retentionMs * TOUCH_SHARE, 30_000);
    this.#sweeper = setInterval(() => this.#sweep(), everyMs).unref();
  }

  get sessionCount(): number {
    return this.#sessions.size;
  }

  /** Stored sessions that were last used before this have expired. */
  get sessionCutoff(): number {
    return Date.now() - this.#options.idleMs * (1 + 2 * TOUCH_SHARE);
  }

  async resolve(ref: InstanceRef, principal: Principal): Promise<Instance> {
    const { scope } = this.#options;
    if (ref.conversation === true) return this.create("conversation", principal.name, {});
    if (ref.conversation !== undefined) return this.require(ref.conversation, "conversation", principal);
    if (ref.key !== undefined) return this.#keyed(ref.key, principal);
    if (scope === "shared") return this.#shared();
    if (scope === "connection" && ref.session !== undefined) return this.require(ref.session, "session", principal);
    if (scope === "connection" && ref.connection !== undefined)
      return this.findOrCreate(namedId(principal, "connection", ref.connection), "connection", principal.name);
    return new Instance();
  }

  /** A name that is the same for calls which `resolve` gives one instance. None if the instance will be new. */
  namesOf({ conversation, key, session, connection }: InstanceRef, principal: Principal): string[] {
    const { scope } = this.#options;
    const name = conversation ?? key ?? (scope === "connection" ? (session ?? connection) : undefined);
    if (name === undefined) return scope === "shared" ? [EVERYBODY] : [];
    return name === true ? [] : [`${principal.name} ${name}`];
  }

  /** What is stored of an instance that is used now. */
  renewed({ info }: Instance): InstanceInfo | undefined {
    const { idleMs, retentionMs } = this.#options;
    const lifeMs = info?.kind === "session" ? Math.min(idleMs * (1 + 2 * TOUCH_SHARE), retentionMs) : retentionMs;
    const updatedAt = Date.now();
    return info && { ...info, updatedAt, expiresAt: Math.ceil(updatedAt + lifeMs) };
  }

  create(kind: Kind, principal: string, data: JsonObject, id: string = mintId(kind)): Instance {
    const { most } = this.#options;
    if (kind === "session" && this.#sessions.size >= most) {
      const hint = "Try again later. The setting is limits.max_sessions.";
      throw new AgentServeError("overloaded", `The server has its limit of ${most} sessions.`, {
        hint,
        retryAfterSeconds: 30,
      });
    }
    return this.#keep(new Instance({ id, kind, principal, data, updatedAt: Date.now() }));
  }

  async find(id: string, kind: Kind, principal: string): Promise<Instance | undefined> {
    const known = this.#mapOf(kind).get(id);
    const instance = known && !known.stored ? known : await this.#load(id, kind);
    if (instance?.info?.kind !== kind || instance.info.principal !== principal) return undefined;
    instance.lastUsed = Date.now();
    this.#keep(instance);
    if (kind === "session") this.touch(instance);
    return instance;
  }

  async require(id: string, kind: Kind, principal: Principal): Promise<Instance> {
    const instance = await this.find(id, kind, principal.name);
    if (instance) return instance;
    throw unknownInstance(kind, id);
  }

  /** Keeps a session from expiring during work that comes before its run. */
  async keepAlive<T>(id: string | undefined, work: Promise<T>): Promise<T> {
    const session = id === undefined ? undefined : this.#sessions.get(id);
    if (!session) return work;
    session.arriving++;
    try {
      return await work;
    } finally {
      session.arriving--;
      session.lastUsed = Date.now();
    }
  }

  /** The conversation that a run with this key would go on with. */
  async requireKeyed(key: string, principal: Principal): Promise<Instance> {
    const instance =
      (await this.find(key, "conversation", principal.name)) ??
      (await this.find(namedId(principal, "key", key), "connection", principal.name));
    if (instance) return instance;
    throw unknownInstance("conversation", key);
  }

  hasExpired({ kind, updatedAt, expiresAt = 0 }: InstanceInfo): boolean {
    const cutoff = kind === "session" ? this.sessionCutoff : Date.now() - this.#options.retentionMs;
    return updatedAt < cutoff && expiresAt < Date.now();
  }

  async findOrCreate(id: string, kind: Kind, principal: string, data: JsonObject = {}): Promise<Instance> {
    return (
      (await this.find(id, kind, principal)) ?? this.#mapOf(kind).get(id) ?? this.create(kind, principal, data, id)
    );
  }

  /** Keeps a session alive while it has a run, whichever instance that run uses. Gives the way to let go. */
  hold(id: string | undefined): (() => void) | undefined {
    const session = id === undefined ? undefined : this.#sessions.get(id);
    if (!session) return undefined;
    session.busy++;
    return () => this.leave(session);
  }

  /** A run has done with the instance. */
  leave(instance: Instance): void {
    instance.busy--;
    instance.lastUsed = Date.now();
    if (instance.busy === 0 && !this.isCurrent(instance)) this.#close(instance);
  }

  /** Whether another process can have its id, and so may be using it too. */
  isOpenToOthers({ info, stored }: Instance): boolean {
    const { resume, source } = this.#options;
    if (info?.kind === "shared") return resume;
    return info?.kind === "connection" ? source.exists() : stored;
  }

  /** False for the instance of one call, and for one that has been released. */
  isCurrent(instance: Instance): boolean {
    return instance.info !== undefined && this.#mapOf(instance.info.kind).get(instance.info.id) === instance;
  }

  /** Forgets it here and in the store. */
  async remove(instance: Instance): Promise<void> {
    this.#release(instance);
    if (instance.stored && instance.info) await (await this.#options.source.open()).deleteInstance(instance.info.id);
  }

  /** Lets go of all that a principal has in this process. */
  forget(principal: string): void {
    for (const instance of [...this.#sessions.values(), ...this.#others.values()]) {
      if (instance.info?.principal === principal) this.#release(instance);
    }
  }

  async store(instance: Instance, data?: JsonObject): Promise<void> {
    const info = this.renewed(instance);
    if (!info) return;
    instance.info = { ...info, ...(data && { data }) };
    const commit = { id: mintId("commit"), instance: instance.info, hasNewData: data !== undefined };
    await (await this.#options.source.open()).commit(commit);
    instance.stored = true;
  }

  /** Keeps an instance that is in use from expiring in the store, which would take its log from under a run. */
  touch(instance: Instance): void {
    const { info, stored } = instance;
    const { idleMs, retentionMs } = this.#options;
    const lifeMs = info?.kind === "session" ? Math.min(idleMs, retentionMs) : retentionMs;
    if (!stored || Date.now() < (info?.updatedAt ?? 0) + lifeMs * TOUCH_SHARE || !this.isCurrent(instance)) return;
    this.store(instance).catch((error) => this.#warn(error));
  }

  async close(): Promise<void> {
    clearInterval(this.#sweeper);
    for (const instance of [...this.#sessions.values(), ...this.#others.values()]) this.#close(instance);
    await Promise.all(this.#closing);
  }

  async #shared(): Promise<Instance> {
    const id = await this.#sharedId();
    // A call that adds no turn must not depend on the store, which cannot have an id that was minted here.
    const isNew = !this.#options.resume && !this.#hasStoredShared && !this.#others.has(id);
    return isNew ? this.create("shared", EVERYBODY, {}, id) : this.findOrCreate(id, "shared", EVERYBODY);
  }

  readonly #sharedId = once(async (): Promise<string> => {
    const { resume, source } = this.#options;
    if (!resume) return mintId("shared");
    const [last] = source.exists()
      ? await (await source.open()).listInstances({ kind: "shared", principal: EVERYBODY, limit: 1 })
      : [];
    // Replicas that start together on an empty store must agree.
    return last?.id ?? "shared";
  });

  async #keyed(key: string, principal: Principal): Promise<Instance> {
    const minted = MINTED_CONVERSATION.test(key) && (await this.find(key, "conversation", principal.name));
    const instance = minted || (await this.findOrCreate(namedId(principal, "key", key), "connection", principal.name));
    if (minted || !instance.info || instance.info.key === key) return instance;
    instance.info = { ...instance.info, key };
    // Store format 1 did not keep the key, without which the conversation cannot be listed.
    if (instance.stored) await this.store(instance, instance.info.data);
    return instance;
  }

  #mapOf(kind: Kind): Map<string, Instance> {
    return kind === "session" ? this.#sessions : this.#others;
  }

  #keep(instance: Instance): Instance {
    if (!instance.info) return instance;
    const { id, kind } = instance.info;
    const map = this.#mapOf(kind);
    map.delete(id);
    map.set(id, instance);
    if (map.size <= this.#options.most) return instance;
    for (const old of map.values()) {
      if (old === instance || old.busy > 0) continue;
      this.#release(old);
      break;
    }
    return instance;
  }

  /** Asks the store even about one that is in memory, since another process may have ended or pruned it. */
  #load(id: string, kind: Kind): Promise<Instance | undefined> {
    const load = async (): Promise<Instance | undefined> => {
      const { source } = this.#options;
      const info = source.exists() ? await (await source.open()).getInstance(id) : undefined;
      const known = this.#mapOf(kind).get(id);
      const expired = info !== undefined && this.hasExpired(info) && !known?.busy;
      if (info?.kind === kind && !expired) {
        const instance = known ?? new Instance();
        Object.assign(instance, { info, stored: true });
        return instance;
      }
      if (known?.stored) this.#release(known);
      if (expired && info.kind === kind) await (await source.open()).deleteInstance(id);
      return undefined;
    };
    // Calls that arrive together share one read, which also keeps them in order.
    const key = `${kind} ${id}`;
    const loading = this.#loading.get(key) ?? load().finally(() => this.#loading.delete(key));
    this.#loading.set(key, loading);
    return loading;
  }

  #sweep(): void {
    const { idleMs, source } = this.#options;
    const cutoff = Date.now() - idleMs;
    for (const instance of this.#others.values()) {
      if (instance.busy) this.touch(instance);
      else if (instance.lastUsed < cutoff) this.#release(instance);
    }
    for (const session of this.#sessions.values()) {
      if (session.busy || session.arriving) this.touch(session);
      else if (session.lastUsed >= cutoff) continue;
      // On PostgreSQL, another replica may still be serving it.
      else if (source.kind === "postgres") this.#release(session);
      else this.remove(session).catch((error) => this.#warn(error));
    }
  }

  #release(instance: Instance): void {
    if (!instance.info || !this.isCurrent(instance)) return;
    const { id, kind } = instance.info;
    this.#mapOf(kind).delete(id);
    if (kind === "shared" && instance.stored) this.#hasStoredShared = true;
    if (instance.busy === 0) this.#close(instance);
    if (kind === "session") for (const listener of this.sessionEndListeners) listener(id);
  }

  #close(instance: Instance): void {
    const closing = instance.close().finally(() => this.#closing.delete(closing));
    this.#closing.add(closing);
  }

  #warn(error: unknown): void {
    this.#options.log.warn(`A session or conversation could not be updated in the store: ${messageOf(error)}`);
  }
}
