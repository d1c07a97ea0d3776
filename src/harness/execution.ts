import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { onAbort, timerDelay, untilAborted } from "../base/abort.ts";
import { AgentServeError, hasCode, messageOf } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import { ROOT_STEP } from "../run/budget.ts";
import type { Change } from "../run/draft.ts";
import type { Files } from "../run/file-draft.ts";
import { type Keeper, LiveRun } from "../run/live-run.ts";
import type { OutputFile } from "../run/output-files.ts";
import type { Entry, MemoryKey, RunResult } from "../run/record.ts";
import type { RunRequest } from "../run/request.ts";
import { sourcesIn } from "../run/view.ts";
import type { Commit, Store } from "../store/store.ts";
import type { Answer } from "../tools/tool.ts";
import type { Archive } from "./archive.ts";
import type { Catalog, PublishedAgent } from "./catalog.ts";
import type { FileCopies } from "./file-copies.ts";
import type { Governance, RunReader } from "./governance/governance.ts";
import type { RunObserver } from "./harness.ts";
import type { Instance } from "./instance.ts";
import type { InstanceClaim } from "./instance-claim.ts";
import type { MemoryClaim, StoredMemories } from "./memories.ts";
import { type Held, RecordWriter, retryWhileAway } from "./record-writer.ts";
import type { Seat } from "./run-pool.ts";
import { cancelled, completedResult, failedResult } from "./run-result.ts";
import type { Runtime } from "./runtime.ts";

/** How long an aborted model call has to say what it used. */
const BILLING_MS = 250;

export interface Services {
  readonly log: Log;
  readonly archive: Archive;
  readonly memories: StoredMemories;
  readonly governance: Governance;
  readonly observers: readonly RunObserver[];
  /** Fires when the harness closes. */
  readonly closing: AbortSignal;
  readonly retentionMs: number;
  store(): Promise<Store>;
  runtime(): Promise<Runtime>;
  readonly copies: (() => Promise<FileCopies>) | undefined;
}

/** A run that has been let in, and its places in the queues. */
export interface Admission {
  readonly record: Entry[];
  readonly catalog: Catalog;
  /** Or why a stored run cannot go on. */
  readonly agent: PublishedAgent | AgentServeError;
  readonly claim: InstanceClaim;
  readonly seat: Seat;
  /** A new run has a request, and one from the store is held. */
  readonly request?: RunRequest;
  readonly held?: Held;
  /** Why it has to wait, if the caller should know. */
  readonly notice?: string | undefined;
}

/** What a run that succeeded leaves behind. */
interface Changes {
  readonly change?: Change | undefined;
  readonly memories?: Pick<Commit, "memories" | "locks"> | undefined;
  readonly files?: readonly OutputFile[] | undefined;
}

/** Takes one run from its place in the queue to its result in the store. */
export class Execution implements Keeper {
  readonly run: LiveRun;
  readonly log: Log;
  readonly instance: Instance;
  readonly claim: InstanceClaim;
  readonly result: Promise<RunResult>;
  /** Set when the run goes on in another process, so that its result here is not the last word. */
  handedOver = false;
  /** Its turn has come, and only the limit of runs at once keeps it from beginning. */
  lacksSlot = false;
  /** Those of its result. */
  files: readonly OutputFile[] = [];
  readonly #seat: Seat;
  readonly #services: Services;
  readonly #writer: RecordWriter;
  readonly #reader: RunReader;
  readonly #tracer: ReturnType<RunObserver> | undefined;
  readonly #unlink: () => void;
  #stage: "queued" | "working" | "finishing" = "queued";
  #committed = false;
  #memories: MemoryClaim | undefined;

  /** `onEnd` is called before anybody hears that the run has finished, so that they find it as it ended. */
  constructor(admission: Admission, services: Services, onEnd: () => void) {
    const { record, claim, seat, request, held } = admission;
    this.log = services.log;
    this.claim = claim;
    this.instance = claim.instance;
    this.#seat = seat;
    this.#services = services;
    const run = new LiveRun(record, this, request);
    this.run = run;
    this.#writer = new RecordWriter(run, services.retentionMs, held);
    const { agent } = admission;
    this.#reader = services.governance.follow(
      run,
      agent instanceof AgentServeError ? run.started.cardHash : agent.hash(),
    );
    const observing = services.observers.map((observe) => observe(run.fold.summary(), run.started.trace));
    for (const observer of observing) run.listeners.add((event) => observer.onEvent(event));
    this.#tracer = observing.find((observer) => observer.traceOf);
    this.#unlink = onAbort(request?.signal, () => run.abort(cancelled()));
    this.result = this.#execute(admission, onEnd);
  }

  get isStored(): boolean {
    return this.#writer.held !== undefined;
  }

  flush(): Promise<void> | undefined {
    return this.#writer.flush();
  }

  appended(entry: Entry): void {
    this.#writer.flushSoon();
    this.#reader.read(entry);
  }

  spendCheck(stepId: string): (() => Promise<void>) | undefined {
    const { run } = this;
    const check = this.#reader.spendCheck(stepId);
    if (!check) return undefined;
    return async () => {
      // It ends the run from any depth: a parent must not take it for a tool's error and go on.
      await retryWhileAway(check, () => this.isStored && !run.signal.aborted).catch((error) => run.abort(error));
      run.signal.throwIfAborted();
    };
  }

  readMemory(key: MemoryKey): Promise<Files> {
    const mayWait = (): boolean => this.isStored && !this.run.signal.aborted;
    return retryWhileAway(() => this.#services.memories.filesOf(key), mayWait);
  }

  traceOf(stepId: string): Readonly<Record<string, string>> {
    return this.#tracer?.traceOf?.(stepId) ?? this.run.started.trace ?? {};
  }

  async whileWaiting(wait: () => Promise<Answer>): Promise<Answer> {
    const { run } = this;
    const unanswered = (): void =>
      run.abort(new AgentServeError("cancelled", "Nobody answered within --retention, so the run was cancelled."));
    const expiry = setTimeout(unanswered, timerDelay(this.#services.retentionMs));
    try {
      await this.#store().catch((error) =>
        this.#warn("A waiting run could not be stored, so it will not survive a restart", error),
      );
      await this.flush();
      this.#seat.lend();
      return await wait();
    } finally {
      clearTimeout(expiry);
      if (!run.signal.aborted) await this.#seat.take();
      // A member beside this one may still wait for its own answer.
      if (run.waitingSince !== undefined) this.#seat.lend();
    }
  }

  /** Stores the run, and unties it from its caller's signal. */
  async detach(): Promise<void> {
    await this.#store();
    this.#unlink();
    if (this.#stage !== "finishing") return;
    await this.result;
    if (this.handedOver) return;
    const { archive, store } = this.#services;
    const { record, fold } = this.run;
    archive.keepAnswer(fold);
    if (!this.#committed) await (await store()).addRuns([archive.writeOf(record, fold.summary(), 0)]);
    this.#committed = true;
  }

  /** Ends the run here. One that is in the store is left for another process, or the next start. */
  stop(): void {
    if (this.run.signal.aborted || this.#stage === "finishing") return;
    this.handedOver = this.isStored && !this.run.started.borrows;
    const fate = this.handedOver ? `Run ${this.run.id} goes on when a server is back.` : "The run was stopped.";
    this.run.abort(new AgentServeError("shutting_down", `The server is shutting down. ${fate}`));
  }

  async #store(): Promise<void> {
    const isOpen = (): boolean => this.#stage !== "finishing";
    this.#seat.pin();
    if (isOpen()) await this.claim.publish(this.run.signal, this.#stage === "working");
    if (isOpen()) await this.#writer.begin(this.#services.store);
  }

  async #execute(admission: Admission, onEnd: () => void): Promise<RunResult> {
    const { run } = this;
    const { archive } = this.#services;
    let result: RunResult;
    let changes: Changes = {};
    try {
      // The front gets hold of the run before it hears any event of it.
      await nextTurn();
      ({ result, ...changes } = await untilAborted(this.#work(admission), run.signal));
    } catch (error) {
      run.abort(error);
      if (run.billing.size > 0) await Promise.race([Promise.allSettled(run.billing), sleep(BILLING_MS)]);
      result = this.#failure(error);
    }
    this.#stage = "finishing";
    this.#unlink();
    run.seal();
    let finished = { type: "finished", at: Date.now(), result } as const;
    try {
      await this.#commit(finished, changes);
      this.files = changes.files ?? [];
    } catch (error) {
      if (result.state === "completed" || hasCode(error, "lease_lost")) {
        finished = { ...finished, result: this.#failure(error) };
      } else this.#warn("The failure of a run could not be stored", error);
    }
    if (this.#memories) await this.#memories.release();
    if (!this.handedOver) this.#reader.read(finished);
    await Promise.all([this.claim.release(), this.#services.governance.settle()]);
    this.#seat.leave();
    run.finish(finished, () => {
      if (!this.handedOver) archive.add(run, this.#committed || this.isStored, this.#linked(this.files));
      const hasAnswerInStore = this.#committed && !run.started.dropsText;
      if (!this.handedOver && !hasAnswerInStore && (this.isStored || run.request?.revisits))
        archive.keepAnswer(run.fold);
      onEnd();
    });
    return finished.result;
  }

  async #work({ catalog, agent, notice }: Admission): Promise<Changes & { result: RunResult }> {
    const { run, claim } = this;
    if (agent instanceof AgentServeError) throw agent;
    if (notice) run.emit({ type: "progress", stepId: ROOT_STEP, message: notice });
    // A store that cannot be opened must fail the run before a model is paid, not when the turn is to be kept.
    const opening = claim.keepsTurn && !this.isStored ? this.#services.store() : undefined;
    const [runtime] = await Promise.all([this.#services.runtime(), claim.ready, opening]);
    run.signal.throwIfAborted();
    const mayWait = (): boolean => this.isStored && !run.signal.aborted;
    if (claim.mayBeBehind) await retryWhileAway(() => claim.catchUp(run.signal, () => this.#seat.requeue()), mayWait);
    this.lacksSlot = true;
    await this.#seat.take();
    this.lacksSlot = false;
    run.signal.throwIfAborted();
    this.#stage = "working";
    const reply = await runtime.answer(catalog, agent, run);
    const change = await retryWhileAway(() => claim.change(run, reply.content), mayWait);
    run.signal.throwIfAborted();
    const writing = this.#services.memories.claim(run.draft);
    this.#memories = writing;
    const memories = writing && (await retryWhileAway(() => writing.merge(run.signal), mayWait));
    const sources = sourcesIn(run.record);
    const answer = { ...completedResult(reply, run.fold.usageUnder()), ...(sources.length > 0 && { sources }) };
    return { change, memories, ...(await this.#withFiles(answer)) };
  }

  async #withFiles(answer: RunResult): Promise<{ result: RunResult; files?: readonly OutputFile[] }> {
    const { id, draft, started } = this.run;
    if (draft.handed.size === 0 && draft.scratch.edits.size === 0) return { result: answer };
    const { outputsOf, withFiles } = await import("../run/output-files.ts");
    const outputs = outputsOf(draft, answer.content);
    const linked = this.#linked(outputs.files);
    const paths = linked && (await (await this.#services.copies?.())?.save(id, linked));
    return { result: withFiles(answer, outputs, { id, embeds: started.embedsFiles, paths }), files: outputs.files };
  }

  /** The files that the store has to keep beside the record. */
  #linked(files: readonly OutputFile[] = []): readonly OutputFile[] | undefined {
    return files.length === 0 || this.run.started.embedsFiles ? undefined : files;
  }

  /** The turn and the end of the record are written together, before the caller hears of either. */
  async #commit(finished: Extract<Entry, { type: "finished" }>, changes: Changes): Promise<void> {
    const { run } = this;
    const { archive, closing, store } = this.#services;
    const { state, usage, error } = finished.result;
    await this.#writer.stop();
    const lease = this.#writer.held?.lease;
    if (lease && this.handedOver) return error?.code === "lease_lost" ? undefined : this.#writer.release();
    const turn = this.claim.commitOf(changes.change);
    const files = this.#linked(changes.files);
    let { memories } = changes;
    if (memories && this.#services.memories.isApart) {
      await this.#services.memories.commit({ id: run.id, ...memories });
      memories = undefined;
    }
    if (!lease && !turn && !memories && !files) return;
    const locks = [...(turn?.locks ?? []), ...(memories?.locks ?? [])];
    const summary = { ...run.fold.summary(), state, usage, updatedAt: finished.at, questions: [] };
    const write =
      lease || files || archive.joinsCommits
        ? archive.writeOf([...run.record, finished], summary, this.#writer.written, files)
        : undefined;
    await retryWhileAway(
      async () => (await store()).commit({ id: run.id, ...turn, ...memories, locks, run: write, lease }),
      () => lease !== undefined && !closing.aborted,
    );
    this.#committed = write !== undefined;
    if (turn) Object.assign(this.instance, { info: turn.instance, stored: true });
  }

  #failure(error: unknown): RunResult {
    if (hasCode(error, "lease_lost")) this.handedOver = this.isStored;
    if (!(error instanceof AgentServeError)) {
      const stack = error instanceof Error ? error.stack : undefined;
      this.log.error(`A run failed unexpectedly: ${messageOf(error)}`, { run: this.run.id, stack });
    }
    return failedResult(error, this.run.fold.view());
  }

  #warn(what: string, error: unknown): void {
    this.log.warn(`${what}: ${messageOf(error)}`, { run: this.run.id });
  }
}
