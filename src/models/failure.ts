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

/** The provider has the request, and has said nothing for too long. */
export class Silence extends AgentServeError {}

export class CutOff extends AgentServeError {}

export function cutOff(): CutOff {
  return new CutOff("model_failed", "The reply was cut off at the limit of output tokens.", {
    hint: "Raise request_params.max_tokens, or ask for less.",
  });
}

export function declined(why: string): AgentServeError {
  return new AgentServeError("model_failed", `The model gave no answer: ${why}.`);
}

export function tooLong(detail: string): AgentServeError {
  return new AgentServeError("context_length", `The request does not fit the model's context window. ${detail}`.trim());
}
