import { timerDelay } from "../../../base/abort.ts";
import { clip } from "../../../base/text.ts";
import type { Runs } from "../../../harness/harness.ts";
import type { Question, RunResult } from "../../../run/record.ts";
import { describeEvent, type RunEvent } from "../../../run/view.ts";
import type { ClientFeatures, ClientRequest, McpCall } from "./call.ts";
import { answerElicitation, canAsk, elicitationOf } from "./questions.ts";
import type { Samples } from "./samples.ts";

/** Well inside the shortest time-outs that clients reset on progress. */
const HEARTBEAT_MS = 1000;
const LONGEST_MESSAGE = 500;

export type RelayEnd =
  | { readonly type: "finished"; readonly result: RunResult }
  /** A 2026 client must answer these and call again. */
  | { readonly type: "input"; readonly requests: Record<string, ClientRequest> }
  /** The time is up, or the run waits for somebody whom this client cannot ask. */
  | { readonly type: "unfinished" }
  | { readonly type: "abandoned" };

export interface RelayedRun {
  readonly id: string;
  readonly samples?: Samples | undefined;
}

export interface RelayOptions {
  readonly seconds: number | undefined;
  /** Whether the client has the tools to come back to a run that waits. */
  readonly canLeave: boolean;
  /** Questions that this call has answered, though the replica that holds the run may not know yet. */
  readonly answered?: ReadonlySet<string> | undefined;
}

/** One call's time with a run: it reports progress and puts the run's requests to the client. */
export class RunRelay {
  readonly outcome: Promise<RelayEnd>;
  readonly #runs: Runs;
  readonly #run: RelayedRun;
  readonly #call: McpCall;
  readonly #options: RelayOptions;
  readonly #progress: Progress | undefined;
  readonly #deadline: NodeJS.Timeout | undefined;
  readonly #questions = new Map<string, Question>();
  /** The way to withdraw each request that a 2025 client has been sent. */
  readonly #sent = new Map<string, AbortController>();
  #resolve: ((outcome: RelayEnd) => void) | undefined;
  #overdue = false;

  constructor(runs: Runs, run: RelayedRun, call: McpCall, options: RelayOptions) {
    this.#runs = runs;
    this.#run = run;
    this.#call = call;
    this.#options = options;
    this.outcome = new Promise((resolve) => {
      this.#resolve = resolve;
    });
    this.#progress = call.progress && new Progress(call.progress);
    if (options.seconds !== undefined) {
      this.#deadline = setTimeout(this.#timeUp, timerDelay(options.seconds * 1000));
    }
    call.signal.addEventListener("abort", this.#abandon);
    if (run.samples) run.samples.onOpen = this.#lookSoon;
    if (run.samples?.open.size) this.#lookSoon();
    if (call.signal.aborted) this.#abandon();
  }

  /** Gives whether the call is still there to hear of it. */
  onEvent(event: RunEvent): boolean {
    if (!this.#resolve) return false;
    this.#progress?.report(describeEvent(event));
    if (event.type === "finished") {
      this.end({ type: "finished", result: event.result });
    } else if (event.type === "answered") {
      this.#questions.delete(event.questionId);
      this.#sent.get(event.questionId)?.abort("It has been answered.");
    } else if (event.type === "question" && !this.#options.answered?.has(event.question.id)) {
      this.#questions.set(event.question.id, event.question);
      this.#lookSoon();
    }
    return true;
  }

  end(outcome: RelayEnd): void {
    this.#resolve?.(outcome);
    this.#resolve = undefined;
    this.#progress?.close();
    clearTimeout(this.#deadline);
    this.#call.signal.removeEventListener("abort", this.#abandon);
    if (this.#run.samples?.onOpen === this.#lookSoon) this.#run.samples.onOpen = undefined;
    for (const sent of this.#sent.values()) sent.abort("The call has ended.");
  }

  readonly #abandon = (): void => this.end({ type: "abandoned" });

  readonly #timeUp = (): void => {
    this.#overdue = true;
    // Withdrawing a sampling request would waste the client's tokens, and a slow model would never finish.
    const sampling = [...this.#sent.keys()].some((key) => this.#run.samples?.open.has(key));
    if (!sampling) this.end({ type: "unfinished" });
  };

  /** Not at once, so that the requests of parallel tool calls go out together. */
  readonly #lookSoon = (): void => void setImmediate(() => this.#look());

  #look(): void {
    if (!this.#resolve) return;
    const { ask, client } = this.#call;
    const questions = [...this.#questions.values()].filter((question) => canAsk(client, question));
    const requests = requestsOf(questions, client, this.#run.samples);
    if (questions.length < this.#questions.size && this.#options.canLeave) this.end({ type: "unfinished" });
    else if (ask) for (const [key, request] of Object.entries(requests)) void this.#send(ask, key, request);
    else if (Object.keys(requests).length > 0) this.end({ type: "input", requests });
  }

  async #send(ask: NonNullable<McpCall["ask"]>, key: string, request: ClientRequest): Promise<void> {
    if (this.#sent.has(key)) return;
    const withdrawal = new AbortController();
    const { signal } = withdrawal;
    this.#sent.set(key, withdrawal);
    const sample = this.#run.samples?.open.get(key);
    try {
      if (sample) sample.settle(await ask(request, signal));
      else await this.#elicit(ask, key, request, signal);
    } catch (error) {
      if (signal.aborted) return;
      if (sample) sample.settle(error instanceof Error ? error : new Error(String(error)));
      else if (this.#options.canLeave) this.end({ type: "unfinished" });
      else dismiss(this.#runs, this.#run.id, key, this.#call);
    }
    if (this.#overdue) this.#timeUp();
  }

  async #elicit(
    ask: NonNullable<McpCall["ask"]>,
    id: string,
    request: ClientRequest,
    signal: AbortSignal,
  ): Promise<void> {
    const about = { runId: this.#run.id, questionId: id, principal: this.#call.principal };
    const params = {
      ...request.params,
      ...(request.params.mode === "url" && { elicitationId: `${about.runId}/${id}` }),
      _meta: { run_id: about.runId, question_id: id },
    };
    await answerElicitation(this.#runs, about, await ask({ ...request, params }, signal));
  }
}

export function requestsOf(
  questions: readonly Question[],
  client: ClientFeatures,
  samples: Samples | undefined,
): Record<string, ClientRequest> {
  return Object.fromEntries([
    ...questions.map((question) => [question.id, elicitationOf(question, client)]),
    ...[...(samples?.open ?? [])].map(([key, { request }]) => [key, request]),
  ]);
}

/** Closes a question that nobody will answer. It approves nothing. */
export function dismiss(runs: Runs, runId: string, questionId: string, { principal }: McpCall): void {
  // It fails only if the question is closed already.
  runs.answer(runId, principal, { questionId, answer: { action: "cancel" }, by: "model" }).catch(() => {});
}

/** Rising progress for one call, with a heartbeat while nothing else happens. */
class Progress {
  readonly #send: (progress: number, message: string) => void;
  readonly #heartbeat: NodeJS.Timeout;
  #count = 0;

  constructor(send: (progress: number, message: string) => void) {
    const startedAt = Date.now();
    this.#send = send;
    this.#heartbeat = setInterval(() => {
      send(++this.#count, `still working (${Math.round((Date.now() - startedAt) / 1000)} s)`);
    }, HEARTBEAT_MS);
  }

  report(message: string | undefined): void {
    if (message === undefined) return;
    this.#send(++this.#count, clip(message, LONGEST_MESSAGE));
    this.#heartbeat.refresh();
  }

  close(): void {
    clearInterval(this.#heartbeat);
  }
}
