import { LRUCache } from "lru-cache";
import { AgentServeError } from "../base/errors.ts";
import { type Change, memoryId } from "../run/draft.ts";
import type { OutputFile } from "../run/output-files.ts";
import type { Entry, InstanceInfo, MemoryKey } from "../run/record.ts";
import type { RunSummary } from "../run/view.ts";
import type { Collection } from "../tools/knowledge/collection.ts";
import { MemoryCredentials } from "./memory-credentials.ts";
import { MemoryLedger } from "./memory-ledger.ts";
import type { MemoryIndex } from "./sqlite/memory-index.ts";
import {
  type Commit,
  type Cutoff,
  type IdempotencyKey,
  type InstanceFilter,
  type Lease,
  leaseLost,
  type Memory,
  matchesFilter,
  newestFirst,
  type ReadOptions,
  type RunFilter,
  type RunSignal,
  type RunWatcher,
  type RunWrite,
  type Store,
} from "./store.ts";

const MOST_CHARACTERS = 128 * 1024 * 1024;
/** Runs are many, and few are looked at again, so they get a share of their own and never push out a conversation. */
const RUNS_SHARE = 1 / 8;
const OVERHEAD = 256;
const COMMITS_REMEMBERED = 10_000;
const MOST_KEYS = 100_000;

/** The log is kept as JSON text: it can be measured, and no caller can change it afterwards. */
interface KeptInstance {
  readonly info: InstanceInfo;
  /** Each entry, without its files. */
  readonly changes: string[];
  /** Each as the last entry to write it left it. */
  readonly files: Map<string, { readonly place: number; readonly text: string | null }>;
  readonly size: number;
}

interface OpenRun {
  write: RunWrite;
  epoch: number;
  held: boolean;
  readonly signals: RunSignal[];
  readonly shown: Set<string>;
}

/** A store for one process. When it is full, it forgets the instances and finished runs used longest ago. */
export class MemoryStore implements Store {
  readonly ledger = new MemoryLedger();
  readonly credentials = new MemoryCredentials();
  readonly #keys = new LRUCache<string, IdempotencyKey>({ maxSize: MOST_KEYS, sizeCalculation: () => 1 });
  readonly #instances: LRUCache<string, KeptInstance>;
  readonly #finished: LRUCache<string, RunWrite>;
  /** Never forgotten. */
  readonly #memories = new Map<string, Memory>();
  #memoryChars = 0;
  readonly #openRuns = new Map<string, OpenRun>();
  readonly #commits = new LRUCache<string, true>({ max: COMMITS_REMEMBERED });
  #index: Promise<MemoryIndex> | undefined;
  #watcher: RunWatcher | undefined;

  constructor(capacity: number = MOST_CHARACTERS) {
    this.#instances = new LRUCache({ maxSize: capacity, sizeCalculation: ({ size }) => size });
    this.#finished = new LRUCache({ maxSize: Math.ceil(capacity * RUNS_SHARE) });
  }

  async getInstance(id: string): Promise<InstanceInfo | undefined> {
    return structuredClone(this.#instances.peek(id)?.info);
  }

  async listInstances({ kind, principal, before, limit }: InstanceFilter): Promise<InstanceInfo[]> {
    const infos = Array.from(this.#instances.values(), ({ info }) => info);
    const order = (a: NonNullable<typeof before>, b: InstanceInfo): number =>
      newestFirst({ id: a.id, createdAt: a.updatedAt }, { id: b.id, createdAt: b.updatedAt });
    const theirs = infos.filter((info) => info.principal === principal && [kind].flat().includes(info.kind));
    return structuredClone(
      theirs
        .filter((info) => !before || order(before, info) < 0)
        .sort(order)
        .slice(0, limit),
    );
  }

  async deleteInstance(id: string): Promise<void> {
    this.#instances.delete(id);
  }

  /** This counts as use, since a run is about to add to it. */
  async readChanges(instanceId: string, skip: number): Promise<Change[]> {
    const kept = this.#instances.get(instanceId);
    const files = [...(kept?.files ?? [])].filter(([, { place }]) => place >= skip);
    return (kept?.changes ?? []).slice(skip).map((entry, at) => ({
      ...JSON.parse(entry),
      files: Object.fromEntries(
        files.flatMap(([path, { place, text }]) => (place === skip + at ? [[path, text]] : [])),
      ),
    }));
  }

  async commit({ id, instance, hasNewData, change, memories = [], run, lease }: Commit): Promise<void> {
    if (this.#commits.has(id)) return;
    if (lease) this.#leased(lease);
    if (memories.length > 0) this.#writeMemories(memories);
    if (instance) this.#writeInstance(instance, change, hasNewData);
    this.#commits.set(id, true);
    if (run) await this.addRuns([run]);
  }

  async lock(_keys: readonly string[], signal: AbortSignal): Promise<() => Promise<void>> {
    signal.throwIfAborted();
    return async () => {};
  }

  async createRun(write: RunWrite): Promise<Lease> {
    this.#openRuns.set(write.summary.id, { write, epoch: 1, held: true, signals: [], shown: new Set() });
    return { runId: write.summary.id, epoch: 1 };
  }

  async appendRun(lease: Lease, write: RunWrite): Promise<void> {
    this.#leased(lease).write = write;
  }

  async addRuns(runs: readonly RunWrite[]): Promise<void> {
    for (const run of runs) {
      this.#openRuns.delete(run.summary.id);
      // One that is too large for the share is still kept for a while, as its caller may be waiting to collect it.
      this.#finished.set(run.summary.id, run, { size: Math.min(sizeOf(run), Math.ceil(this.#finished.maxSize / 4)) });
    }
  }

  async releaseRun(lease: Lease): Promise<void> {
    const run = this.#leased(lease);
    run.held = false;
    run.epoch += 1;
    setImmediate(() => this.#adopt());
  }

  async readRun(id: string, { from = 0 }: ReadOptions = {}): Promise<Entry[]> {
    return (this.#finished.peek(id) ?? this.#openRuns.get(id)?.write)?.record.slice(from) ?? [];
  }

  async listRuns(filter: RunFilter): Promise<RunSummary[]> {
    return [...this.#finished.values(), ...Array.from(this.#openRuns.values(), (run) => run.write)]
      .filter(({ summary, record }) => matchesFilter(filter, summary, record))
      .map(({ summary }) => summary)
      .sort(newestFirst)
      .slice(0, filter.limit);
  }

  async readRunFile(id: string, name: string): Promise<OutputFile | undefined> {
    return this.#finished.peek(id)?.files?.find((file) => file.name === name);
  }

  async *readMemories(filter: Partial<MemoryKey>): AsyncIterable<Memory> {
    const { principal, agent, workspace } = filter;
    const isOne = principal !== undefined && agent !== undefined && workspace !== undefined;
    for (const id of isOne ? [memoryId({ principal, agent, workspace })] : [...this.#memories.keys()]) {
      const kept = this.#memories.get(id);
      const fields = ["principal", "agent", "workspace"] as const;
      if (kept && fields.every((field) => (filter[field] ?? kept[field]) === kept[field])) yield kept;
    }
  }

  async deleteMemory(key: MemoryKey): Promise<void> {
    this.#memoryChars -= charsOf(this.#memories.get(memoryId(key)));
    this.#memories.delete(memoryId(key));
  }

  async markShown(runId: string, questionId: string): Promise<void> {
    this.#openRuns.get(runId)?.shown.add(questionId);
  }

  async wasShown(runId: string, questionId: string): Promise<boolean> {
    return this.#openRuns.get(runId)?.shown.has(questionId) ?? false;
  }

  async signalRun(id: string, signal: RunSignal): Promise<void> {
    const run = this.#openRuns.get(id);
    run?.signals.push(signal);
    if (run?.held) this.#watcher?.signalled(id, signal);
    else this.#adopt();
  }

  async claimKey(key: IdempotencyKey): Promise<IdempotencyKey> {
    const id = JSON.stringify([key.principal, key.name]);
    const old = this.#keys.get(id);
    if (old && (old.expiresAt >= Date.now() || this.#openRuns.has(old.runId) || this.#finished.has(old.runId)))
      return old;
    this.#keys.set(id, key);
    return key;
  }

  async releaseKey({ principal, name, runId }: IdempotencyKey): Promise<void> {
    const id = JSON.stringify([principal, name]);
    if (this.#keys.peek(id)?.runId === runId) this.#keys.delete(id);
  }

  watchRuns(watcher: RunWatcher): void {
    this.#watcher = watcher;
    setImmediate(() => {
      for (const [id, run] of this.#openRuns) if (run.held) this.#deliver(id, run);
      this.#adopt();
    });
  }

  async prune({ before, sessionsBefore }: Cutoff): Promise<void> {
    const now = Date.now();
    for (const { info } of [...this.#instances.values()]) {
      const isOld = info.updatedAt < before || (info.kind === "session" && info.updatedAt < sessionsBefore);
      if (isOld && (info.expiresAt ?? 0) < now) this.#instances.delete(info.id);
    }
    const isOver = ({ summary: { updatedAt }, keepMs }: RunWrite): boolean =>
      updatedAt < Math.min(before, now - keepMs);
    for (const [id, run] of [...this.#finished.entries()]) if (isOver(run)) this.#finished.delete(id);
    for (const [id, run] of this.#openRuns) if (!run.held && isOver(run.write)) this.#openRuns.delete(id);
  }

  async collection(name: string): Promise<Collection> {
    const { openMemoryIndex } = await import("./sqlite/memory-index.ts");
    this.#index ??= openMemoryIndex();
    return (await this.#index).collection(name);
  }

  async ping(): Promise<void> {}

  async close(): Promise<void> {
    await (await this.#index?.catch(() => undefined))?.close();
    this.#watcher = undefined;
  }

  #writeMemories(given: readonly Memory[]): void {
    const before = (memory: Memory): Memory | undefined => this.#memories.get(memoryId(memory));
    const memories = given.filter((memory) => memory.version === (before(memory)?.version ?? 0) + 1);
    const chars = memories.reduce((sum, memory) => sum + charsOf(memory) - charsOf(before(memory)), this.#memoryChars);
    if (chars > this.#instances.maxSize) {
      throw new AgentServeError("limit_reached", "The memory store has no room for more memories.", {
        hint: "Name a database with --store.",
      });
    }
    this.#memoryChars = chars;
    for (const memory of memories) this.#memories.set(memoryId(memory), structuredClone(memory));
  }

  #writeInstance(given: InstanceInfo, change: Change | undefined, hasNewData = false): void {
    const kept = this.#instances.peek(given.id);
    const times = kept && kept.info.updatedAt > given.updatedAt ? kept.info : given;
    const info = kept && !hasNewData ? kept.info : structuredClone(given);
    const changes = kept?.changes ?? [];
    let size = kept?.size ?? JSON.stringify(info).length + OVERHEAD;
    const files: KeptInstance["files"] = kept?.files ?? new Map();
    for (const [path, text] of Object.entries(change?.files ?? {})) {
      size += (text?.length ?? 0) - (files.get(path)?.text?.length ?? 0) + (files.has(path) ? 0 : path.length);
      files.set(path, { place: changes.length, text });
    }
    if (change) {
      const entry = JSON.stringify({ ...change, files: undefined });
      changes.push(entry);
      size += entry.length + OVERHEAD;
    }
    this.#instances.set(given.id, {
      info: { ...info, updatedAt: times.updatedAt, expiresAt: times.expiresAt },
      changes,
      files,
      size,
    });
  }

  #leased({ runId, epoch }: Lease): OpenRun {
    const run = this.#openRuns.get(runId);
    if (run?.epoch !== epoch) throw leaseLost("run");
    return run;
  }

  #adopt(): void {
    for (const [runId, run] of this.#openRuns) {
      const cancelled = run.signals.some(({ type }) => type === "cancel");
      if (run.held || !this.#watcher || !(cancelled || this.#watcher.accepts(run.write.summary.agent))) continue;
      run.held = true;
      this.#watcher.adopted({ record: [...run.write.record], lease: { runId, epoch: run.epoch }, cancelled });
      this.#deliver(runId, run);
    }
  }

  #deliver(id: string, run: OpenRun): void {
    for (const signal of run.signals) this.#watcher?.signalled(id, signal);
  }
}

function charsOf(memory: Memory | undefined): number {
  return memory ? JSON.stringify(memory).length : 0;
}

/** A record's entries share their messages, so each is counted where it was made, and elsewhere as a pointer. */
function sizeOf({ record, files = [] }: RunWrite): number {
  let size = files.reduce((sum, file) => sum + file.size, 0);
  for (const entry of record) {
    const isEcho = entry.type === "remembered" || (entry.type === "began" && entry.kind !== "tool");
    const shared = entry.type === "began" && Array.isArray(entry.input?.messages) ? entry.input.messages.length : 0;
    const own = entry.type === "ended" ? { ...entry.output, messages: undefined } : entry;
    size += OVERHEAD + 8 * shared + (isEcho ? 0 : JSON.stringify(own).length);
  }
  return size;
}
