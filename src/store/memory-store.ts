import type { RunView } from "../run/view.ts";
import type { Change, Commit, InstanceRecord, Lease, RunRecord, RunSignal, RunWatcher, Store } from "./store.ts";
import { leaseLost } from "./store-errors.ts";

const MOST_CHARACTERS = 128 * 1024 * 1024;
const ENTRY_OVERHEAD = 256;
const COMMITS_REMEMBERED = 10_000;

/** Contents are kept as JSON text: it can be measured, and no caller can change it afterwards. */
type Entry = { size: number; updatedAt: number; readonly principal: string; body: string } & (
  | { readonly kind: InstanceRecord["kind"]; readonly changes: string[] }
  | { readonly kind: "run"; readonly createdAt: number }
);

interface OpenRun extends RunRecord {
  view: RunView;
  epoch: number;
  held: boolean;
  readonly journal: Map<string, string>;
  readonly signals: RunSignal[];
}

/** A store for one process. When it is full, it forgets the instances and finished runs used longest ago. */
export class MemoryStore implements Store {
  /** Least recently used first. */
  readonly #entries = new Map<string, Entry>();
  readonly #openRuns = new Map<string, OpenRun>();
  readonly #commits = new Set<string>();
  readonly #capacity: number;
  #size = 0;
  #watcher: RunWatcher | undefined;

  constructor(capacity: number = MOST_CHARACTERS) {
    this.#capacity = capacity;
  }

  async getInstance(id: string): Promise<InstanceRecord | undefined> {
    const entry = this.#entries.get(`instance ${id}`);
    return entry && instanceOf(entry);
  }

  async listInstances({ kind, principal, limit }: Parameters<Store["listInstances"]>[0]): Promise<InstanceRecord[]> {
    return [...this.#entries.values()]
      .filter((entry) => entry.kind === kind && entry.principal === principal)
      .sort((a, b) => b.updatedAt - a.updatedAt)
      .slice(0, limit)
      .map(instanceOf);
  }

  async deleteInstance(id: string): Promise<void> {
    this.#remove(`instance ${id}`);
  }

  async readChanges(instanceId: string, skip: number): Promise<Change[]> {
    const entry = this.#entries.get(`instance ${instanceId}`);
    if (!entry || entry.kind === "run") return [];
    // A run is about to add to it, so it must not be the next to be forgotten.
    this.#entries.delete(`instance ${instanceId}`);
    this.#entries.set(`instance ${instanceId}`, entry);
    return entry.changes.slice(skip).map((change) => JSON.parse(change));
  }

  async commit({ id, instance, hasNewData, change, run, lease }: Commit): Promise<void> {
    if (this.#commits.has(id)) return;
    if (lease) this.#leased(lease);
    if (instance) this.#writeInstance(instance, change, hasNewData);
    if (run) {
      const { principal, createdAt, updatedAt } = run;
      const body = JSON.stringify(run);
      this.#openRuns.delete(run.id);
      this.#remove(`run ${run.id}`);
      this.#add(`run ${run.id}`, { kind: "run", principal, createdAt, updatedAt, body, size: sizeOf(body) });
    }
    this.#commits.add(id);
    for (const oldest of this.#commits) {
      if (this.#commits.size <= COMMITS_REMEMBERED) break;
      this.#commits.delete(oldest);
    }
  }

  async lock(_keys: readonly string[], signal: AbortSignal): Promise<() => Promise<void>> {
    signal.throwIfAborted();
    return async () => {};
  }

  async createRun(run: RunRecord, journal: Readonly<Record<string, string>>): Promise<Lease> {
    const open = { ...structuredClone(run), epoch: 1, held: true, journal: new Map(Object.entries(journal)) };
    this.#openRuns.set(run.view.id, { ...open, signals: [] });
    return { runId: run.view.id, epoch: open.epoch };
  }

  async updateRun(lease: Lease, { view, journal }: Parameters<Store["updateRun"]>[1]): Promise<void> {
    const run = this.#leased(lease);
    if (view) run.view = structuredClone(view);
    for (const [key, value] of Object.entries(journal)) run.journal.set(key, value);
  }

  async releaseRun(lease: Lease): Promise<void> {
    const run = this.#leased(lease);
    run.held = false;
    run.epoch += 1;
    setImmediate(() => this.#adopt());
  }

  async getRun(id: string): Promise<RunView | undefined> {
    const entry = this.#entries.get(`run ${id}`);
    return entry ? JSON.parse(entry.body) : structuredClone(this.#openRuns.get(id)?.view);
  }

  async listRuns({ principal, limit }: Parameters<Store["listRuns"]>[0]): Promise<RunView[]> {
    const finished = [...this.#entries.values()].filter((entry) => entry.kind === "run");
    return [...finished, ...Array.from(this.#openRuns.values(), (run) => run.view)]
      .filter((run) => principal === undefined || run.principal === principal)
      .sort((a, b) => b.createdAt - a.createdAt)
      .slice(0, limit)
      .map((run) => ("body" in run ? JSON.parse(run.body) : structuredClone(run)));
  }

  async signalRun(id: string, signal: RunSignal): Promise<void> {
    const run = this.#openRuns.get(id);
    run?.signals.push(signal);
    if (run?.held) this.#watcher?.signalled(id, signal);
  }

  watchRuns(watcher: RunWatcher): void {
    this.#watcher = watcher;
    setImmediate(() => {
      for (const run of this.#openRuns.values()) if (run.held) this.#deliver(run);
      this.#adopt();
    });
  }

  async prune({ before, sessionsBefore }: Parameters<Store["prune"]>[0]): Promise<void> {
    for (const [key, { kind, updatedAt }] of this.#entries) {
      if (updatedAt < before || (kind === "session" && updatedAt < sessionsBefore)) this.#remove(key);
    }
    for (const [id, run] of this.#openRuns) if (!run.held && run.view.updatedAt < before) this.#openRuns.delete(id);
  }

  async ping(): Promise<void> {}

  async close(): Promise<void> {
    this.#watcher = undefined;
  }

  #writeInstance(instance: InstanceRecord, change: Change | undefined, hasNewData = false): void {
    const { kind, principal, updatedAt } = instance;
    const key = `instance ${instance.id}`;
    const body = JSON.stringify(instance);
    const text = change && JSON.stringify(change);
    const entry = this.#remove(key) ?? { kind, principal, updatedAt, body, changes: [], size: sizeOf(body) };
    entry.updatedAt = Math.max(entry.updatedAt, updatedAt);
    if (hasNewData) {
      entry.size += body.length - entry.body.length;
      entry.body = body;
    }
    if (text && entry.kind !== "run") {
      entry.changes.push(text);
      entry.size += sizeOf(text);
    }
    this.#add(key, entry);
  }

  #add(key: string, entry: Entry): void {
    this.#entries.set(key, entry);
    this.#size += entry.size;
    if (this.#size <= this.#capacity) return;
    for (const oldest of this.#entries.keys()) {
      this.#remove(oldest);
      if (this.#size <= this.#capacity) break;
    }
  }

  #remove(key: string): Entry | undefined {
    const entry = this.#entries.get(key);
    this.#entries.delete(key);
    this.#size -= entry?.size ?? 0;
    return entry;
  }

  #leased({ runId, epoch }: Lease): OpenRun {
    const run = this.#openRuns.get(runId);
    if (run?.epoch !== epoch) throw leaseLost("run");
    return run;
  }

  #adopt(): void {
    for (const [runId, run] of this.#openRuns) {
      if (run.held || !this.#watcher?.accepts(run.view.agent)) continue;
      run.held = true;
      const { view, request, epoch } = run;
      this.#watcher.adopted({ view, request, lease: { runId, epoch }, journal: Object.fromEntries(run.journal) });
      this.#deliver(run);
    }
  }

  #deliver(run: OpenRun): void {
    for (const signal of run.signals) this.#watcher?.signalled(run.view.id, signal);
  }
}

function sizeOf(text: string): number {
  return text.length + ENTRY_OVERHEAD;
}

function instanceOf({ body, updatedAt }: Entry): InstanceRecord {
  return { ...JSON.parse(body), updatedAt };
}
