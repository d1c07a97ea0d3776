import { AgentServeError } from "../base/errors.ts";

/** A failure that the same request may not meet again. It never leaves this folder. */
export class TransientFailure extends Error {
  /** How long the provider asked us to wait. */
  readonly waitSeconds: number | undefined;

  constructor(reason: string, waitSeconds?: number) {
    super(reason);
    this.waitSeconds = waitSeconds;
  }
}

export function brokenOff(): TransientFailure {
  return new TransientFailure("The reply broke off before its end.");
}

export const SILENCE_SECONDS = 600;

/** The provider has the request, and has said nothing for too long. */
export class Silence extends AgentServeError {
  constructor(seconds: number) {
    super("model_failed", `The provider sent nothing for ${seconds} s.`, {
      hint: "To wait longer, raise streaming_timeout in the card's request_params or the provider's config block.",
    });
  }
}

export class CutOff extends AgentServeError {}

export function cutOff(limit = "request_params.max_tokens"): CutOff {
  return new CutOff("model_failed", "The reply was cut off at the limit of output tokens.", {
    hint: `Raise ${limit}, or ask for less.`,
  });
}

export function declined(why: string): AgentServeError {
  return new AgentServeError("model_failed", `The model gave no answer: ${why}.`);
}

export function tooLong(detail: string): AgentServeError {
  return new AgentServeError("context_length", `The request does not fit the model's context window. ${detail}`.trim());
}
