import type { JsonObject } from "../base/json.ts";
import type { Message } from "../messages/messages.ts";
import type { RunView } from "../run/view.ts";
import type { Answer } from "../tools/tool.ts";

export interface InstanceRecord {
  readonly id: string;
  readonly kind: "shared" | "session" | "connection" | "conversation";
  readonly principal: string;
  /** What the front wants to find again, such as a session's client. */
  readonly data: JsonObject;
  readonly updatedAt: number;
}

/** An entry of a conversation. `reset` voids all before it, as a summary does; nothing is rewritten. */
export interface Turn {
  readonly agent: string;
  readonly messages: readonly Message[];
  readonly reset?: boolean;
}

/** One entry of an instance's log. */
export interface Change {
  readonly turns: readonly Turn[];
  /** Scratch files written, or with `null` deleted. */
  readonly files: Readonly<Record<string, string | null>>;
}

export interface RunRecord {
  readonly view: RunView;
  /** What the harness needs to start the run again. Only unfinished runs have it. */
  readonly request?: JsonObject | undefined;
}

/** The right to write a run. Each adoption raises the epoch, which shuts out the earlier holder. */
export interface Lease {
  readonly runId: string;
  readonly epoch: number;
}

export type RunSignal =
  { readonly type: "cancel" } | { readonly type: "answer"; readonly questionId: string; readonly answer: Answer };

export interface AdoptedRun extends RunRecord {
  readonly lease: Lease;
  readonly journal: Readonly<Record<string, string>>;
}

export interface RunWatcher {
  /** Whether this process can run that agent. */
  accepts(agent: string): boolean;
  /** An unfinished run, whose holder died or let go, is now held by this process. */
  adopted(run: AdoptedRun): void;
  /** Each signal for a held run, at least once. After an adoption, the earlier ones come again. */
  signalled(runId: string, signal: RunSignal): void;
  /** Another process took the run. */
  lost(runId: string): void;
}

/** All of this is written, or none. A commit that is sent again, under the same `id`, changes nothing. */
export interface Commit {
  readonly id: string;
  /** Created if it is new; otherwise `updatedAt` moves. */
  readonly instance?: InstanceRecord | undefined;
  /** The `data` of `instance` replaces the stored one. Other commits leave it, since their copy may be old. */
  readonly hasNewData?: boolean | undefined;
  /** Appended to the log of `instance`. */
  readonly change?: Change | undefined;
  /** A finished run. Its request, journal and signals are dropped. */
  readonly run?: RunView | undefined;
  readonly lease?: Lease | undefined;
  /** The keys that were given to `lock`. If they were taken from this process meanwhile: `lease_lost`. */
  readonly locks?: readonly string[] | undefined;
}

/** Methods reject with `store_failed`, or with `lease_lost` when given a lease that is no longer the newest. */
export interface Store {
  getInstance(id: string): Promise<InstanceRecord | undefined>;
  /** Newest first. */
  listInstances(filter: { kind: InstanceRecord["kind"]; principal: string; limit: number }): Promise<InstanceRecord[]>;
  /** With its log. */
  deleteInstance(id: string): Promise<void>;
  /** The entries of an instance's log, without the first `skip`. */
  readChanges(instanceId: string, skip: number): Promise<Change[]>;
  commit(commit: Commit): Promise<void>;
  /**
   * Waits for all of these conversations, in order of arrival across processes, and gives the way to release
   * them, which never rejects. What a dead process held is freed. Callers within one process have already queued
   * among themselves. An abort rejects with the signal's reason. `onWait` is called if somebody is ahead.
   */
  lock(keys: readonly string[], signal: AbortSignal, onWait?: () => void): Promise<() => Promise<void>>;

  /** Stores an unfinished run, which this process holds from now on. */
  createRun(run: RunRecord, journal: Readonly<Record<string, string>>): Promise<Lease>;
  /** Replaces the view, if given, and the journal entries named, all at once. */
  updateRun(lease: Lease, update: { view?: RunView; journal: Readonly<Record<string, string>> }): Promise<void>;
  /** Lets go of an unfinished run, so that another process, or the next start, adopts it at once. */
  releaseRun(lease: Lease): Promise<void>;
  getRun(id: string): Promise<RunView | undefined>;
  /** Newest first. With no principal, everybody's. */
  listRuns(filter: { principal?: string | undefined; limit: number }): Promise<RunView[]>;
  /** Leaves a signal for whichever process holds the run, now or later. */
  signalRun(id: string, signal: RunSignal): Promise<void>;
  /** Starts adopting runs and delivering signals, until `close`. It keeps no process alive. */
  watchRuns(watcher: RunWatcher): void;

  /**
   * Removes runs and instances not updated since `before`, and sessions not updated since `sessionsBefore`.
   * A run that some process holds stays.
   */
  prune(cutoff: { before: number; sessionsBefore: number }): Promise<void>;
  ping(): Promise<void>;
  close(): Promise<void>;
}

/** A store that may not be open, or there, yet. Making one loads no driver and writes nothing. */
export interface StoreSource {
  readonly kind: "memory" | "sqlite" | "postgres";
  /** Whether there can be anything to read. False for a file that is not there. */
  exists(): boolean;
  /** The same store each time. After a failure, the next call tries again. */
  open(): Promise<Store>;
  close(): Promise<void>;
}
