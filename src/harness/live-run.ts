import { timerDelay } from "../base/abort.ts";
import { messageOf } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import type { Question, RunEvent, RunResult, RunState, RunUsage, RunView, Step } from "../run/view.ts";
import type { Answer } from "../tools/tool.ts";

export type RunIdentity = Pick<
  RunView,
  "id" | "agent" | "principal" | "front" | "conversationId" | "data" | "input" | "createdAt"
>;

/** A run of this process: its steps, its open questions and those who listen to it. */
export class LiveRun {
  readonly identity: RunIdentity;
  readonly listeners = new Set<(event: RunEvent) => void>();
  /** False until its turn has come. */
  begun = false;
  readonly #log: Log;
  readonly #controller = new AbortController();
  readonly #steps: Map<string, Step>;
  readonly #questions = new Map<string, { question: Question; settle?: (answer: Answer) => void }>();
  readonly #answers = new Map<string, Answer>();
  #result: RunResult | undefined;
  #updatedAt = Date.now();
  #waitingSince: number | undefined;
  #waitedMs = 0;

  constructor(identity: RunIdentity, log: Log, before?: Pick<RunView, "steps" | "questions">) {
    this.identity = identity;
    this.#log = log;
    // A model call that was in flight is made again, and must not find itself already counted in a budget.
    const steps = before?.steps.filter(({ kind, state }) => kind !== "model" || state !== "running");
    this.#steps = new Map(steps?.map((step) => [step.id, step]));
    // An adopted run can be answered before it has found its way back to the question.
    for (const question of before?.questions ?? []) this.#questions.set(question.id, { question });
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  get waitingSince(): number | undefined {
    return this.#waitingSince;
  }

  get state(): RunState {
    if (this.#result) return this.#result.state;
    if (this.#questions.size > 0) return "waiting";
    return this.begun ? "running" : "queued";
  }

  /** Whether it waits for a person, with no other member or tool call at work meanwhile. */
  get onlyWaits(): boolean {
    const asked = [...this.#questions.keys()];
    const isAtWork = ({ id, state }: Step): boolean =>
      state === "running" && !asked.some((questionId) => questionId.startsWith(`${id}.`));
    return asked.length > 0 && !(this.begun && [...this.#steps.values()].some(isAtWork));
  }

  view(result: RunResult | undefined = this.#result): RunView {
    const steps = [...this.#steps.values()];
    return {
      ...this.identity,
      state: result?.state ?? this.state,
      updatedAt: result && !this.#result ? Date.now() : this.#updatedAt,
      steps: result
        ? steps.map((step) =>
            step.state === "running" ? { ...step, state: "failed", endedAt: this.#updatedAt } : step,
          )
        : steps,
      questions: result ? [] : [...this.#questions.values()].map(({ question }) => question),
      usage: this.usageUnder(),
      result,
    };
  }

  abort(reason: unknown): void {
    this.#controller.abort(reason);
  }

  emit(event: RunEvent): void {
    if (this.#result) return;
    this.#updatedAt = Date.now();
    if (event.type === "step") this.#record(event.step);
    if (event.type === "finished") this.#result = event.result;
    for (const listener of [...this.listeners]) {
      try {
        listener(event);
      } catch (error) {
        this.#log.error(`A listener to a run failed: ${messageOf(error)}`, { run: this.identity.id });
      }
    }
  }

  usageUnder(stepId?: string): RunUsage {
    const usage: RunUsage = { inputTokens: 0, outputTokens: 0, modelCalls: 0, toolCalls: 0 };
    const prefix = stepId === undefined ? "" : `${stepId}.`;
    for (const { id, kind, usage: used } of this.#steps.values()) {
      if (!id.startsWith(prefix)) continue;
      if (kind === "model") usage.modelCalls++;
      if (kind === "tool") usage.toolCalls++;
      usage.inputTokens += used?.inputTokens ?? 0;
      usage.outputTokens += used?.outputTokens ?? 0;
      if (used?.cachedTokens) usage.cachedTokens = (usage.cachedTokens ?? 0) + used.cachedTokens;
    }
    return usage;
  }

  /** Opens a question, without telling anybody yet. */
  open(question: Question): Promise<Answer> {
    this.#waitingSince ??= Date.now();
    return new Promise((settle) => this.#questions.set(question.id, { question, settle }));
  }

  isOpen(questionId: string): boolean {
    return this.#questions.has(questionId);
  }

  answerTo(questionId: string): Answer | undefined {
    return this.#answers.get(questionId);
  }

  /** The first answer counts. */
  answer(questionId: string, answer: Answer): void {
    if (this.#answers.has(questionId)) return;
    this.#answers.set(questionId, answer);
    this.#questions.get(questionId)?.settle?.(answer);
    this.withdraw(questionId);
  }

  withdraw(questionId: string): void {
    if (!this.#questions.delete(questionId)) return;
    if (this.#questions.size === 0 && this.#waitingSince !== undefined) {
      this.#waitedMs += Date.now() - this.#waitingSince;
      this.#waitingSince = undefined;
    }
    this.emit({ type: "answered", questionId });
  }

  after(seconds: number, fire: () => void): () => void {
    const activeMs = (): number => (this.#waitingSince ?? Date.now()) - this.#waitedMs;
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

  #record(step: Step): void {
    // A step that is taken up again after a restart began when it first began.
    const startedAt = this.#steps.get(step.id)?.startedAt ?? step.startedAt;
    this.#steps.set(step.id, startedAt === step.startedAt ? step : { ...step, startedAt });
    if (step.kind !== "tool" || step.state === "running") return;
    for (const id of this.#questions.keys()) if (id.startsWith(`${step.id}.`)) this.withdraw(id);
  }
}
