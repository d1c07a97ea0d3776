import { timerDelay, untilAborted } from "../base/abort.ts";
import { digest } from "../base/digest.ts";
import { messageOf } from "../base/errors.ts";
import type { JsonObject } from "../base/json.ts";
import type { Log } from "../base/log.ts";
import type { Answer, CallerIdentity, InstanceResources, PlanEntry } from "../tools/tool.ts";
import { Draft, type InstanceContents } from "./draft.ts";
import type { Files } from "./file-draft.ts";
import type { Asked, Began, Ended, Entry, MemoryKey, Question, Started } from "./record.ts";
import type { RunRequest } from "./request.ts";
import { Fold, type RunEvent, type Step } from "./view.ts";

/** What the harness does for a run. */
export interface Keeper {
  readonly log: Log;
  readonly instance: InstanceResources & InstanceContents;
  /** Resolves when the record so far is as safe as the run has to be. Unset for a run that is not in the store. */
  flush(): Promise<void> | undefined;
  /** The record has grown by this entry, which the fold does not have yet. */
  appended(entry: Entry): void;
  /** Ends the run if a spend limit bars this model call. Unset if none covers it. */
  spendCheck(stepId: string): (() => Promise<void>) | undefined;
  /** Does `wait` for a person: the run is stored first, and gives up its slot meanwhile. */
  whileWaiting(wait: () => Promise<Answer>): Promise<Answer>;
  readMemory(key: MemoryKey): Promise<Files>;
  /** The trace context to pass to an upstream that this step calls. */
  traceOf(stepId: string): Readonly<Record<string, string>>;
}

/** What the record says of one step. */
export interface PastStep {
  readonly began: Began;
  ended?: Ended;
  /** How often it has begun with nothing happening below it since. */
  attempts: number;
}

/** A run of this process: its record, those who listen to it, and those who wait for its answers. */
export class LiveRun {
  readonly record: Entry[];
  readonly started: Started;
  readonly fold: Fold;
  readonly draft: Draft;
  readonly keeper: Keeper;
  /** Unset for a run that was taken up from the store, whose caller is gone. */
  readonly request: RunRequest | undefined;
  readonly listeners = new Set<(event: RunEvent) => unknown>();
  readonly past = new Map<string, PastStep>();
  readonly checkpoints = new Map<string, JsonObject>();
  /** The model calls in flight, which have yet to say what they used. */
  readonly billing = new Set<Promise<unknown>>();
  /** How much of the record was written before the abort. What follows, such as steps that fail, is only its echo. */
  abortedAt: number | undefined;
  readonly #controller = new AbortController();
  readonly #asked = new Map<string, Asked & { answer?: Answer | undefined }>();
  readonly #waiters = new Map<string, (answer: Answer) => void>();
  #waiting: { readonly since: number; readonly date: number } | undefined;
  #waitedMs = 0;
  #sealed = false;

  constructor(record: Entry[], keeper: Keeper, request?: RunRequest) {
    this.record = record;
    this.fold = new Fold(record);
    this.started = this.fold.started;
    this.keeper = keeper;
    this.request = request;
    this.draft = new Draft(keeper.instance, (entry) => this.append(entry));
    for (const entry of record) this.#index(entry);
  }

  get id(): string {
    return this.started.id;
  }

  /** A copy each time, so that no tool can change who the next one takes the caller for. */
  get identity(): CallerIdentity {
    const { id: runId, principal, claims, context } = this.started;
    return {
      runId,
      principal,
      claims: claims ? structuredClone(claims) : {},
      context: this.request?.context ?? context,
    };
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  get waitingSince(): number | undefined {
    return this.#waiting?.date;
  }

  /** Whether it waits for a person, with no other member or tool call at work meanwhile. */
  get onlyWaits(): boolean {
    const asked = [...this.fold.questions.keys()];
    const isAtWork = ({ id, state }: Step): boolean =>
      state === "running" && !asked.some((questionId) => questionId.startsWith(`${id}.`));
    return asked.length > 0 && !(this.#waiting && [...this.fold.steps.values()].some(isAtWork));
  }

  /** Ends the whole run, whoever is waiting for the part that called this. */
  abort(reason: unknown): void {
    this.abortedAt ??= this.record.length;
    this.#controller.abort(reason);
  }

  append(entry: Entry): void {
    const event = this.#appendQuietly(entry);
    if (event) this.emit(event);
    if (entry.type !== "ended") return;
    for (const id of this.fold.questions.keys()) if (id.startsWith(`${entry.id}.`)) this.#withdraw(id);
  }

  /** Gives the entry's event, for when the entry is safe. */
  #appendQuietly(entry: Entry): RunEvent | undefined {
    if (this.#sealed) return undefined;
    this.record.push(entry);
    this.#index(entry);
    this.keeper.appended(entry);
    return this.fold.add(entry);
  }

  /** Nothing more is recorded but the end, which is stored before anybody sees it. */
  seal(): void {
    this.#sealed = true;
  }

  /** `settle` comes between the last entry and its event. */
  finish(entry: Extract<Entry, { type: "finished" }>, settle: () => void): void {
    this.record.push(entry);
    this.fold.add(entry);
    settle();
    this.emit({ type: "finished", result: entry.result });
  }

  /** Tokens and progress pass by this way alone, and are not recorded. */
  emit(event: RunEvent): void {
    if (this.#sealed && event.type !== "finished") return;
    for (const listener of [...this.listeners]) {
      try {
        listener(event);
      } catch (error) {
        this.keeper.log.error(`A listener to a run failed: ${messageOf(error)}`, { run: this.id });
      }
    }
  }

  plan(entries: readonly PlanEntry[]): void {
    this.append({ type: "planned", at: Date.now(), entries });
  }

  wasAsked(questionId: string): boolean {
    return this.#asked.has(questionId);
  }

  /**
   * Gives the answer, from the record if it is there. An answer holds only for what was asked: if a resumed run has
   * come to ask something else in the same place, that is a new question, with an id of its own.
   */
  async ask(wanted: Question, signal: AbortSignal, target?: string): Promise<Answer> {
    let question = wanted;
    for (let again = 2, earlier = this.#asked.get(question.id); earlier; earlier = this.#asked.get(question.id)) {
      const isSame = (earlier.target ?? target) === target && gistOf(earlier.question) === gistOf(question);
      const isReplaced = this.#asked.has(`${wanted.id}-${again}`);
      if ((isSame || earlier.clipped) && !isReplaced) break;
      this.#withdraw(question.id);
      question = { ...wanted, id: `${wanted.id}-${again++}` };
    }
    const { id } = question;
    const known = this.#asked.get(id)?.answer;
    if (known) return known;

    signal.throwIfAborted();
    const answering = new Promise<Answer>((resolve) => this.#waiters.set(id, resolve));
    this.#waiting ??= { since: performance.now(), date: Date.now() };
    const event = this.#appendQuietly({ type: "asked", at: Date.now(), question, target });
    // It is stored before anybody hears of it, so that it can be answered from another process, or after a restart.
    return this.keeper.whileWaiting(() => {
      if (event && this.fold.questions.has(id)) this.emit(event);
      return untilAborted(answering, signal).finally(() => this.#withdraw(id));
    });
  }

  /** The first answer counts. `by` names who gave it. */
  answer(questionId: string, answer: Answer, by?: string): void {
    if (!this.fold.questions.has(questionId)) return;
    this.#waiters.get(questionId)?.(answer);
    this.#stopWaiting(questionId);
    this.append({ type: "answered", at: Date.now(), questionId, answer, by });
  }

  /** A timer that stands still while the run waits for a person. Gives the way to clear it. */
  after(seconds: number, fire: () => void): () => void {
    const activeMs = (): number => (this.#waiting?.since ?? performance.now()) - this.#waitedMs;
    const due = activeMs() + seconds * 1000;
    let timer: NodeJS.Timeout | undefined;
    const check = (): void => {
      const left = due - activeMs();
      if (left <= 0) fire();
      else timer = setTimeout(check, timerDelay(Math.max(left, 50)));
    };
    check();
    return () => clearTimeout(timer);
  }

  #withdraw(questionId: string): void {
    this.#stopWaiting(questionId);
    if (this.fold.questions.has(questionId)) this.append({ type: "answered", at: Date.now(), questionId });
  }

  #stopWaiting(questionId: string): void {
    this.#waiters.delete(questionId);
    if (this.#waiters.size > 0 || !this.#waiting) return;
    this.#waitedMs += performance.now() - this.#waiting.since;
    this.#waiting = undefined;
  }

  #index(entry: Entry): void {
    if (entry.type === "began") {
      this.past.set(entry.id, { began: entry, attempts: (this.past.get(entry.id)?.attempts ?? 0) + 1 });
      this.#madeProgressAt(entry.id);
    } else if (entry.type === "ended") {
      const step = this.past.get(entry.id);
      if (step) step.ended = entry;
    } else if (entry.type === "asked") {
      this.#asked.set(entry.question.id, { ...entry });
      this.#madeProgressAt(entry.question.id);
    } else if (entry.type === "answered") {
      const asked = this.#asked.get(entry.questionId);
      if (asked) asked.answer = entry.answer;
    } else if (entry.type === "checkpoint") this.checkpoints.set(entry.id, entry.state);
    else this.draft.add(entry);
  }

  #madeProgressAt(id: string): void {
    for (let end = id.lastIndexOf("."); end > 0; end = id.lastIndexOf(".", end - 1)) {
      const above = this.past.get(id.slice(0, end));
      if (above) above.attempts = 0;
    }
  }
}

/** What a person is asked, whatever the wording of an approval. */
function gistOf(question: Question): string {
  if (question.kind === "approval")
    return digest([question.tool, question.source, question.arguments, question.approvers]);
  return digest({ ...question, id: undefined });
}
