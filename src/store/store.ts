import { AgentServeError } from "../base/errors.ts";
import type { JsonObject } from "../base/json.ts";
import type { Log } from "../base/log.ts";
import type { Redact } from "../base/redact.ts";
import { textOf } from "../messages/messages.ts";
import type { Change } from "../run/draft.ts";
import type { OutputFile } from "../run/output-files.ts";
import type { Entry, InstanceInfo, MemoryKey } from "../run/record.ts";
import type { RunState, RunSummary } from "../run/view.ts";
import type { Collection } from "../tools/knowledge/collection.ts";
import type { Answer } from "../tools/tool.ts";
import type { CredentialStore } from "../tools/upstream/oauth/credential-store.ts";
import type { Ledger } from "./ledger.ts";

/** A run's record as far as it goes. One that ends in `finished` closes the run. */
export interface RunWrite {
  readonly record: readonly Entry[];
  /** How many of the entries the store has already. */
  readonly from: number;
  readonly summary: RunSummary;
  /** For this long after its last entry it is kept, whatever the settings of another process on the store. */
  readonly keepMs: number;
  /** The files that its result links to. They go when the run does. */
  readonly files?: readonly OutputFile[] | undefined;
}

export interface Memory extends MemoryKey {
  /** Counts its writes. */
  readonly version: number;
  readonly updatedAt: number;
  /** Texts by absolute path. */
  readonly files: Readonly<Record<string, string>>;
}

export interface ReadOptions {
  /** How many entries to leave out. */
  readonly from?: number;
  /** The step whose input is wanted too, or `true` for the whole record. Otherwise only what a view needs is read. */
  readonly inputs?: string | true;
}

export interface RunFilter {
  readonly principal?: string | undefined;
  readonly agent?: string | undefined;
  readonly state?: RunState | undefined;
  /** The key that the run's front gave it. */
  readonly key?: string | undefined;
  readonly since?: number | undefined;
  /** In the input or the answer, in any letter case. */
  readonly text?: string | undefined;
  /** The last run of the page before. */
  readonly before?: Pick<RunSummary, "createdAt" | "id"> | undefined;
  readonly limit: number;
}

/** The filter, for a run that is in memory. Of its record, only the first entry and the last are needed. */
export function matchesFilter(filter: RunFilter, run: RunSummary, record: readonly Entry[]): boolean {
  const { principal = run.principal, agent = run.agent, state = run.state, key, since = 0, text, before } = filter;
  const [first, last] = [record[0], record.at(-1)];
  if (principal !== run.principal || agent !== run.agent || state !== run.state || run.createdAt < since) return false;
  if (first?.type !== "started" || (key ?? first.key) !== first.key || (before && newestFirst(before, run) >= 0))
    return false;
  if (text === undefined) return true;
  const said = [...first.message.content, ...(last?.type === "finished" ? last.result.content : [])];
  return !first.dropsText && searchable(textOf(said)).includes(searchable(text));
}

export function newestFirst(a: NonNullable<RunFilter["before"]>, b: NonNullable<RunFilter["before"]>): number {
  return b.createdAt - a.createdAt || Number(a.id < b.id) - Number(a.id > b.id);
}

/** Text as it is searched. Databases take no NUL or lone surrogate. */
export function searchable(text: string): string {
  return text.toLowerCase().replace(/[\0\p{Cs}]/gu, "\ufffd");
}

/** The right to write a run. Each adoption raises the epoch, which shuts out the earlier holder. */
export interface Lease {
  readonly runId: string;
  readonly epoch: number;
}

export type RunSignal =
  | { readonly type: "cancel" }
  /** `by` is the principal who answered, with the scopes that they had. */
  | {
      readonly type: "answer";
      readonly questionId: string;
      readonly answer: Answer;
      readonly by?: string | undefined;
      readonly scopes?: readonly string[] | undefined;
    };

export interface AdoptedRun {
  readonly lease: Lease;
  readonly record: Entry[];
  /** It was cancelled while nobody held it. Any process adopts such a run, to end it. */
  readonly cancelled: boolean;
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
  /** The principal is about to be erased. Resolves once this process has nothing of theirs left to show or write. */
  forget?(principal: string): Promise<void>;
}

/** All of this is written, or none. A commit that is sent again, under the same `id`, changes nothing. */
export interface Commit {
  readonly id: string;
  /** Created if it is new; otherwise `updatedAt` moves. */
  readonly instance?: InstanceInfo | undefined;
  /** The `data` of `instance` replaces the stored one. Other commits leave it, since their copy may be old. */
  readonly hasNewData?: boolean | undefined;
  /** Appended to the log of `instance`. */
  readonly change?: Change | undefined;
  /** Each replaces the version before it, under a lock. One that has been deleted since it was read stays so. */
  readonly memories?: readonly Memory[] | undefined;
  /** A finished run. */
  readonly run?: RunWrite | undefined;
  readonly lease?: Lease | undefined;
  /** The keys that were given to `lock`. If they were taken from this process meanwhile: `lease_lost`. */
  readonly locks?: readonly string[] | undefined;
}

export interface InstanceFilter {
  readonly kind: InstanceInfo["kind"] | readonly InstanceInfo["kind"][];
  readonly principal: string;
  /** The last instance of the page before. */
  readonly before?: Pick<InstanceInfo, "updatedAt" | "id"> | undefined;
  readonly limit: number;
}

export interface Cutoff {
  /** For runs and instances, by their last update. */
  readonly before: number;
  readonly sessionsBefore: number;
  readonly auditBefore?: number | undefined;
  /** Leaves what format 1 stored, which does not say how long it is to last. */
  readonly sparesUndated?: boolean | undefined;
}

/** A principal's name for one request, and the run that answers it. */
export interface IdempotencyKey {
  readonly principal: string;
  readonly name: string;
  readonly requestHash: string;
  readonly runId: string;
  /** It holds until then, and after that for as long as the store has the run. */
  readonly expiresAt: number;
}

/** All that belongs to one principal, for a command that runs beside the servers. */
export interface PrincipalData {
  /** Their names and times, and never the tokens. */
  credentialsOf(principal: string): Promise<JsonObject[]>;
  filesOf(runId: string): AsyncIterable<JsonObject>;
  /** Gives how many of each thing were deleted, and a sentence for each place that may still hold their text. */
  erase(principal: string): Promise<{ erased: Record<string, number>; unreached: string[]; isComplete: boolean }>;
}

/** Methods reject with `store_failed`, or with `lease_lost` when given a lease that is no longer the newest. */
export interface Store {
  readonly ledger: Ledger;
  readonly credentials: CredentialStore;
  /** Unset for a store that no other process can open. */
  readonly principals?: PrincipalData;
  getInstance(id: string): Promise<InstanceInfo | undefined>;
  /** Newest first. */
  listInstances(filter: InstanceFilter): Promise<InstanceInfo[]>;
  /** With its log. */
  deleteInstance(id: string): Promise<void>;
  /** The entries of an instance's log, without the first `skip`. A file is only in the last entry that wrote it. */
  readChanges(instanceId: string, skip: number): Promise<Change[]>;
  commit(commit: Commit): Promise<void>;
  /**
   * Waits for all of these conversations, in order of arrival across processes, and gives the way to release
   * them, which never rejects. What a dead process held is freed. Callers within one process have already queued
   * among themselves. An abort rejects with the signal's reason. `onWait` is called if somebody is ahead.
   */
  lock(keys: readonly string[], signal: AbortSignal, onWait?: () => void): Promise<() => Promise<void>>;

  /** Stores an unfinished run, which this process holds from now on. */
  createRun(run: RunWrite): Promise<Lease>;
  appendRun(lease: Lease, run: RunWrite): Promise<void>;
  /** Stores finished runs that were never held. */
  addRuns(runs: readonly RunWrite[]): Promise<void>;
  /** Lets go of an unfinished run, so that another process, or the next start, adopts it at once. */
  releaseRun(lease: Lease): Promise<void>;
  /** Empty if there is no such run. */
  readRun(id: string, options?: ReadOptions): Promise<Entry[]>;
  /** Newest first. */
  listRuns(filter: RunFilter): Promise<RunSummary[]>;
  readRunFile(id: string, name: string): Promise<OutputFile | undefined>;
  /** Notes that a caller has seen this question of an unfinished run. */
  markShown(runId: string, questionId: string): Promise<void>;
  wasShown(runId: string, questionId: string): Promise<boolean>;
  /** Leaves a signal for whichever process holds the run, now or later. */
  signalRun(id: string, signal: RunSignal): Promise<void>;
  /** Stores the key unless one of its name holds, and gives the one that holds now. */
  claimKey(key: IdempotencyKey): Promise<Pick<IdempotencyKey, "requestHash" | "runId">>;
  /** For a key whose run never began. */
  releaseKey(key: IdempotencyKey): Promise<void>;
  /** Starts adopting runs and delivering signals, until `close`. It keeps no process alive. */
  watchRuns(watcher: RunWatcher): void;

  /** Those that match each field that is given, one at a time. `prune` leaves them. */
  readMemories(filter: Partial<MemoryKey>): AsyncIterable<Memory>;
  deleteMemory(key: MemoryKey): Promise<void>;

  /** Removes what is old by these times and has also lasted as long as its writer said. A run that is held stays. */
  prune(cutoff: Cutoff): Promise<void>;
  /** The knowledge index of one set of files. */
  collection(name: string): Promise<Collection>;
  ping(): Promise<void>;
  close(): Promise<void>;
}

export interface StoreSettings {
  readonly log: Log;
  /** Keeps secrets out of the records that are written to a database. */
  readonly redact?: Redact | undefined;
}

/** A store that may not be open, or there, yet. Making one loads no driver and writes nothing. */
export interface StoreSource {
  readonly kind: "memory" | "sqlite" | "postgres";
  /** Whether there can be anything to read. False for a file that is not there. */
  exists(): boolean;
  /** Rejects if the driver of a store that was named cannot be loaded. It creates no file. */
  check(): Promise<void>;
  /** The same store each time. After a failure, the next call tries again. */
  open(): Promise<Store>;
  close(): Promise<void>;
}

/** The code of the cause, where neither libsql nor Node gives this process SQLite. */
export const NO_SQLITE = "NO_SQLITE";

/** `place` names the store: a file, or an address with no password. */
export function storeFailed(place: string, reason: string, hint?: string, cause?: unknown): AgentServeError {
  return new AgentServeError("store_failed", reason, { place, hint, cause });
}

export function leaseLost(what: "run" | "conversation"): AgentServeError {
  return new AgentServeError("lease_lost", `Another process has taken over this ${what}, so nothing was written.`);
}
