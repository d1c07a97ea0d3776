import { closest, distance } from "fastest-levenshtein";

/** What went wrong, for programs. A code keeps its meaning in every later release. */
export type ErrorCode =
  | "usage"
  | "invalid_card"
  | "invalid_config"
  | "start_failed"
  | "unauthorized"
  | "forbidden"
  | "unknown_agent"
  | "unknown_conversation"
  | "unknown_run"
  | "unknown_upstream"
  | "invalid_input"
  | "invalid_output"
  | "not_waiting"
  | "overloaded"
  | "rate_limited"
  | "spend_limit"
  | "shutting_down"
  | "no_model"
  | "missing_key"
  | "model_failed"
  | "context_length"
  | "upstream_failed"
  | "tool_failed"
  | "workflow_failed"
  | "limit_reached"
  | "cancelled"
  | "not_recorded"
  | "store_failed"
  | "lease_lost"
  | "internal";

export interface ErrorDetails {
  /** `file:line`, a flag, a setting or a server's name. */
  readonly place?: string | undefined;
  /** What to do about it: the valid choices, or the nearest one. */
  readonly hint?: string | undefined;
  readonly retryAfterSeconds?: number | undefined;
  readonly cause?: unknown;
}

/** The one error class. `message` is complete: `place: reason hint`. */
export class AgentServeError extends Error {
  override readonly name = "AgentServeError";
  readonly code: ErrorCode;
  readonly reason: string;
  readonly place: string | undefined;
  readonly hint: string | undefined;
  readonly retryAfterSeconds: number | undefined;

  constructor(code: ErrorCode, reason: string, details: ErrorDetails = {}) {
    const { place, hint, cause } = details;
    super(`${place ? `${place}: ` : ""}${reason}${hint ? ` ${hint}` : ""}`, { cause });
    this.code = code;
    this.reason = reason;
    this.place = place;
    this.hint = hint;
    this.retryAfterSeconds = details.retryAfterSeconds;
  }
}

export function messageOf(error: unknown): string {
  // A user's code, and some clients of services, throw plain objects.
  const { message } = Object(error);
  if (typeof message === "string") return message;
  try {
    return typeof error === "object" ? JSON.stringify(error) : String(error);
  } catch {
    return String(error);
  }
}

export function hasCode(error: unknown, code: ErrorCode): error is AgentServeError {
  return error instanceof AgentServeError && error.code === code;
}

/** The `code` that Node and the database drivers put on their errors, or "". */
export function systemCodeOf(error: unknown): string {
  return error instanceof Error && "code" in error ? String(error.code) : "";
}

const MOST_CHOICES_LISTED = 12;

/** A hint for a name that is not among `choices`: the nearest one if it is near, else the list. */
export function choiceHint(given: string, choices: readonly string[]): string {
  if (choices.length === 0) return "There are none to choose from.";
  const typed = given.slice(0, 200).toLowerCase();
  const lowered = choices.map((choice) => choice.toLowerCase());
  const nearest = closest(typed, lowered);
  if (distance(typed, nearest) <= Math.min(typed.length - 1, Math.max(2, nearest.length / 3))) {
    return `Did you mean "${choices[lowered.indexOf(nearest)]}"?`;
  }
  const more = choices.length > MOST_CHOICES_LISTED ? ", ..." : ".";
  return `Choose from: ${choices.slice(0, MOST_CHOICES_LISTED).join(", ")}${more}`;
}

export function unknownAgent(name: string, choices: readonly string[]): AgentServeError {
  const reason = `There is no agent ${JSON.stringify(name.slice(0, 100))}.`;
  return new AgentServeError("unknown_agent", reason, { hint: choiceHint(name, choices) });
}
