import { setImmediate as nextTurn } from "node:timers/promises";
import type { RunContext } from "../agents/agent.ts";
import { ROOT_STEP } from "../agents/budget.ts";
import { onAbort, timerDelay, untilAborted } from "../base/abort.ts";
import { AgentServeError, hasCode, messageOf } from "../base/errors.ts";
import type { JsonObject } from "../base/json.ts";
import type { Log } from "../base/log.ts";
import { once } from "../base/once.ts";
import type { UserMessage } from "../messages/messages.ts";
import type { Question, RunResult } from "../run/view.ts";
import type { AdoptedRun, Change, InstanceRecord, Store } from "../store/store.ts";
import type { Answer } from "../tools/tool.ts";
import type { Catalog, Entry } from "./catalog.ts";
import { Draft } from "./draft.ts";
import type { Engine } from "./engine.ts";
import type { RunRequest } from "./harness.ts";
import type { Instance } from "./instance.ts";
import type { Instances } from "./instances.ts";
import type { LiveRun } from "./live-run.ts";
import { patiently, RunJournal } from "./run-journal.ts";
import type { Seat } from "./run-pool.ts";
import { cancelled, completedResult, failedResult } from "./run-result.ts";
import type { Ticket } from "./turn-queue.ts";

export interface Services {
  readonly log: Log;
  readonly instances: Instances;
  /** Fires when the harness closes. */
  readonly closing: AbortSignal;
  readonly retentionMs: number;
  store(): Promise<Store>;
  engine(): Promise<Engine>;
}

/** What is stored of a request, for whichever process takes the run up again. */
export type StoredRequest = {
  readonly message: UserMessage;
  readonly arguments?: JsonObject | undefined;
  readonly scopes?: readonly string[] | undefined;
  readonly instance?: InstanceRecord | undefined;
  readonly approveAll: boolean;
  readonly resumable: boolean;
  readonly trace?: RunRequest["trace"];
};

export interface Plan extends Pick<RunRequest, "signal" | "stream" | "caller" | "host"> {
  readonly catalog: Catalog;
  readonly entry: Entry;
  readonly request: StoredRequest;
  readonly instance: Instance;
  readonly ticket: Ticket;
  readonly seat: Seat;
  /** Why it has to wait, if the caller should know. */
  readonly notice?: string | undefined;
  readonly adopted?: { store: Store; run: AdoptedRun } | undefined;
  traceOf(stepId: string): Readonly<Record<string, string>>;
}

/** Takes one run from its place in the queue to its result in the store. */
export class Execution {
  readonly run: LiveRun;
  readonly result: Promise<RunResult>;
  /** Set when the run goes on in another process, so that its result here is not the last word. */
  handedOver = false;
  readonly #plan: Plan;
  readonly #services: Services;
  readonly #journal: RunJournal;
  readonly #unlink: () => void;
  #finishing = false;
  #recorded = false;
  #lock: { readonly keys: readonly string[]; release(): Promise<void> } | undefined;

  constructor(run: LiveRun, plan: Plan, services: Services) {
    this.run = run;
    this.#plan = plan;
    this.#services = services;
    this.#journal = new RunJournal(run, plan.adopted);
    this.#unlink = onAbort(plan.signal, () => run.abort(cancelled()));
    for (const [id, json] of this.#journal.withPrefix("answer:")) run.answer(id, JSON.parse(json));
    this.result = this.#execute();
  }

  get isKept(): boolean {
    return this.#journal.isKept;
  }

  uses(instance: Instance, conversations: readonly string[]): boolean {
    return (
      this.#plan.instance === instance && this.#plan.entry.conversations.some((agent) => conversations.includes(agent))
    );
  }

  async detach(): Promise<void> {
    if (this.#finishing) {
      await this.result;
      if (!this.#recorded)
        await (await this.#services.store()).commit({ id: `${this.run.identity.id} view`, run: this.run.view() });
      this.#recorded = true;
      return;
    }
    await this.#keep();
    this.#unlink();
  }

  /** Resolves when the answer is as safe as the run is. */
  async answer(questionId: string, answer: Answer): Promise<void> {
    if (this.run.answerTo(questionId) || this.#finishing) return;
    this.#journal.set(`answer:${questionId}`, JSON.stringify(answer));
    this.run.answer(questionId, answer);
    await this.#journal.flush();
  }

  /** Ends the run here. One that is in the store is left for another process, or the next start. */
  stop(): void {
    if (this.run.signal.aborted || this.#finishing) return;
    this.handedOver = this.isKept && this.#plan.request.resumable;
    const fate = this.handedOver
      ? `Run ${this.run.identity.id} goes on when a server is back.`
      : "The run was stopped.";
    this.run.abort(new AgentServeError("shutting_down", `The server is shutting down. ${fate}`));
  }

  async #keep(): Promise<void> {
    const { instance, request, seat, ticket } = this.#plan;
    seat.pin();
    // The caller may be given the conversation's id before its first turn is done.
    if (instance.record?.kind === "conversation" && !instance.stored) {
      if (!ticket.ready || this.run.begun) await this.#takeLock();
      await this.#services.instances.store(instance);
    } else if (this.run.begun && !this.#lock) {
      // It may have begun before there was a store in which to take its turn.
      await this.#services.store();
      if (this.#services.instances.isOpenToOthers(instance)) await this.#takeLock();
    }
    if (!this.#finishing) return this.#journal.keep(this.#services.store, request);
    await this.detach();
  }

  async #execute(): Promise<RunResult> {
    const { run } = this;
    const { instance, seat, ticket } = this.#plan;
    instance.busy++;
    let result: RunResult;
    let change: Change | undefined;
    try {
      // The front gets hold of the run before it hears any event of it.
      await nextTurn();
      ({ result, change } = await untilAborted(this.#work(), run.signal));
    } catch (error) {
      result = this.#failure(error);
      run.abort(error);
    }
    this.#finishing = true;
    this.#unlink();
    try {
      await this.#store(result, change);
    } catch (error) {
      if (result.state === "completed" || hasCode(error, "lease_lost")) result = this.#failure(error);
      else this.#warn("The failure of a run could not be stored", error);
    }
    await this.#lock?.release();
    ticket.release();
    seat.leave();
    this.#services.instances.leave(instance);
    run.emit({ type: "finished", result });
    return result;
  }

  async #work(): Promise<{ result: RunResult; change: Change | undefined }> {
    const { run } = this;
    const { catalog, entry, request, instance, ticket, seat, adopted, notice } = this.#plan;
    if (notice) run.emit({ type: "progress", stepId: ROOT_STEP, message: notice });
    const [engine] = await Promise.all([this.#services.engine(), ticket.ready]);
    run.signal.throwIfAborted();
    if (adopted && !request.resumable) {
      throw new AgentServeError(
        "shutting_down",
        "The server stopped during this run, and the run cannot be taken up again.",
      );
    }
    if (instance.stored || this.#services.instances.isOpenToOthers(instance)) {
      await patiently(
        () => this.#catchUp(),
        () => this.isKept && !run.signal.aborted,
      );
    }
    await seat.take();
    run.signal.throwIfAborted();
    run.begun = true;

    const journal = request.resumable || request.approveAll || entry.info.canPause ? this.#journal : undefined;
    const draft = new Draft(instance, journal);
    const reply = await engine.answer(
      catalog,
      entry.card,
      { messages: [request.message], arguments: request.arguments },
      this.#context(draft, journal),
      run.signal,
    );
    return { result: completedResult(reply, run.usageUnder()), change: draft.change() };
  }

  async #catchUp(): Promise<void> {
    const { instance } = this.#plan;
    if (this.#services.instances.isOpenToOthers(instance)) await this.#takeLock();
    await instance.catchUp(await this.#services.store());
    this.#services.instances.touch(instance);
  }

  /** Waits for other processes to finish with the run's conversations. */
  readonly #takeLock = once(async (): Promise<void> => {
    const { entry, instance, seat } = this.#plan;
    const keys = entry.conversations.map((agent) => `${instance.id}/${agent}`);
    if (keys.length === 0) return;
    const onWait = (): void => void (this.run.begun || seat.requeue());
    const release = await (await this.#services.store()).lock(keys, this.run.signal, onWait);
    if (this.#finishing) return release();
    this.#lock = { keys, release };
  });

  #context(draft: Draft, journal: RunJournal | undefined): RunContext {
    const { run } = this;
    const { caller, host, stream = false, request, instance, traceOf } = this.#plan;
    return {
      ...{ caller, host, stream, instance, journal, traceOf },
      id: run.identity.id,
      principal: run.identity.principal,
      scopes: request.scopes,
      approveAll: request.approveAll,
      scratch: draft,
      emit: (event) => run.emit(event),
      abort: (reason) => run.abort(reason),
      usageUnder: (stepId) => run.usageUnder(stepId),
      after: (seconds, fire) => run.after(seconds, fire),
      history: (agent) => draft.history(agent),
      remember: (stepId, turn) => draft.remember(stepId, turn),
      answerTo: (id) => run.answerTo(id),
      ask: (question, signal) => this.#ask(question, signal),
    };
  }

  async #ask(question: Question, signal: AbortSignal): Promise<Answer> {
    const { run } = this;
    const known = run.answerTo(question.id);
    if (known) return known;
    signal.throwIfAborted();
    const answering = run.open(question);
    const unanswered = (): void =>
      run.abort(new AgentServeError("cancelled", "Nobody answered within --retention, so the run was cancelled."));
    const expiry = setTimeout(unanswered, timerDelay(this.#services.retentionMs));
    try {
      // It is stored before anybody hears of it, so that it can be answered from another process, or after a restart.
      await this.#keep().catch((error) =>
        this.#warn("A waiting run could not be stored, so it will not survive a restart", error),
      );
      await this.#journal.flush();
      this.#plan.seat.lend();
      if (run.isOpen(question.id)) run.emit({ type: "question", question });
      const answer = await untilAborted(answering, signal);
      await this.#journal.flush();
      return answer;
    } finally {
      clearTimeout(expiry);
      run.withdraw(question.id);
      if (!run.signal.aborted) await this.#plan.seat.take();
      // A member beside this one may still wait for its own answer.
      if (run.waitingSince !== undefined) this.#plan.seat.lend();
    }
  }

  async #store(result: RunResult, change: Change | undefined): Promise<void> {
    const { instance, entry } = this.#plan;
    const { instances, closing } = this.#services;
    const lease = await this.#journal.settled();
    if (lease && this.handedOver) {
      if (result.error?.code !== "lease_lost") await (await this.#services.store()).releaseRun(lease);
      return;
    }
    const hasNews = change !== undefined || instance.record?.kind === "conversation";
    const record =
      hasNews && instance.record && instances.isCurrent(instance)
        ? { ...instance.record, updatedAt: Date.now() }
        : undefined;
    if (!lease && !record && !(instance.stored && entry.conversations.length > 0)) return;
    const commit = {
      id: this.run.identity.id,
      instance: record,
      change: record && change,
      run: this.run.view(result),
      locks: this.#lock?.keys,
      lease,
    };
    const write = async (): Promise<void> => (await this.#services.store()).commit(commit);
    await patiently(write, () => lease !== undefined && !closing.aborted);
    this.#recorded = true;
    if (record) Object.assign(instance, { record, stored: true });
  }

  #failure(error: unknown): RunResult {
    if (hasCode(error, "lease_lost")) this.handedOver = true;
    if (!(error instanceof AgentServeError)) {
      const stack = error instanceof Error ? error.stack : undefined;
      this.#services.log.error(`A run failed unexpectedly: ${messageOf(error)}`, { run: this.run.identity.id, stack });
    }
    return failedResult(error, this.run.view());
  }

  #warn(what: string, error: unknown): void {
    this.#services.log.warn(`${what}: ${messageOf(error)}`, { run: this.run.identity.id });
  }
}
