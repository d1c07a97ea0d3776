import { setTimeout as sleep } from "node:timers/promises";
import { AgentServeError, hasCode, messageOf } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import { TransientFailure } from "./failure.ts";
import type { ModelReply, ModelRequest } from "./model.ts";

type Reply = Omit<ModelReply, "model">;

export interface Candidate {
  readonly id: string;
  attempt(request: ModelRequest): Promise<Reply>;
}

const FIRST_WAIT_SECONDS = 0.5;
const LONGEST_BACKOFF_SECONDS = 30;
/** A provider that asks for more has failed, so that a fallback can answer. */
const LONGEST_WAIT_SECONDS = 120;

/** Asks each candidate in turn, with its retries, until one answers. */
export async function firstAnswer(
  candidates: readonly Candidate[],
  request: ModelRequest,
  retries: number,
  log: Log,
): Promise<ModelReply> {
  const announce = (message: string): void => {
    log.warn(message);
    request.onRetry?.(message);
  };
  const failures: AgentServeError[] = [];
  for (const candidate of candidates) {
    request.signal.throwIfAborted();
    const previous = failures.at(-1);
    if (previous) announce(`${previous.message} Falling back to ${candidate.id}.`);
    try {
      return { ...(await withRetries(candidate, request, retries, announce)), model: candidate.id };
    } catch (error) {
      request.signal.throwIfAborted();
      failures.push(placed(error, candidate.id));
    }
  }
  if (failures.length === 1) throw failures[0];
  // A shorter history would let one of the models answer, so that is the cause to act on.
  const code = (["context_length", "model_failed", "missing_key"] as const).find((code) =>
    failures.some((failure) => hasCode(failure, code)),
  );
  throw new AgentServeError(code ?? "model_failed", `Every model failed.\n${failures.map(messageOf).join("\n")}`);
}

export async function withRetries<Request extends { readonly signal: AbortSignal }, Result>(
  candidate: { readonly id: string; attempt(request: Request): Promise<Result> },
  request: Request,
  retries: number,
  announce: (message: string) => void,
): Promise<Result> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await candidate.attempt(request);
    } catch (error) {
      if (request.signal.aborted || !(error instanceof TransientFailure)) throw error;
      const backoff = Math.min(FIRST_WAIT_SECONDS * 2 ** (attempt - 1), LONGEST_BACKOFF_SECONDS);
      const seconds = error.waitSeconds ?? backoff * (1 + Math.random() / 2);
      if (attempt > retries || seconds > LONGEST_WAIT_SECONDS) throw gaveUp(error, attempt);
      announce(`${candidate.id}: ${error.message} Retry ${attempt} of ${retries} in ${seconds.toFixed(1)} s.`);
      await sleep(seconds * 1000, undefined, { signal: request.signal });
    }
  }
}

function gaveUp({ message, waitSeconds }: TransientFailure, attempts: number): AgentServeError {
  const retryAfterSeconds = waitSeconds ? Math.ceil(waitSeconds) : undefined;
  const tried = attempts > 1 ? ` Gave up after ${attempts} attempts (llm_retries).` : "";
  const hint = retryAfterSeconds ? `The provider asks for a wait of ${retryAfterSeconds} s.` : undefined;
  return new AgentServeError("model_failed", message + tried, { hint, retryAfterSeconds });
}

/** The error, naming the model that it came from. */
export function placed(error: unknown, place: string): AgentServeError {
  if (!(error instanceof AgentServeError)) return new AgentServeError("model_failed", messageOf(error), { place });
  const { code, reason, hint, retryAfterSeconds } = error;
  return error.place ? error : new AgentServeError(code, reason, { place, hint, retryAfterSeconds });
}
