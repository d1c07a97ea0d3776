import type { ErrorCode } from "../base/errors.ts";
import type { JsonObject } from "../base/json.ts";
import type { Block } from "../messages/messages.ts";
import type { Usage } from "../models/model.ts";
import type { Ask, PlanEntry } from "../tools/tool.ts";

export type RunState = "queued" | "running" | "waiting" | "completed" | "failed" | "cancelled";

export interface RunUsage extends Usage {
  modelCalls: number;
  toolCalls: number;
}

/** One agent's turn, model call or tool call. Times are milliseconds since the epoch. */
export interface Step {
  readonly id: string;
  /** Unset for the called agent's own step. */
  readonly parentId?: string | undefined;
  readonly kind: "agent" | "model" | "tool";
  readonly agent: string;
  /** The agent's or the tool's name, or the model's `provider.name`. */
  readonly name: string;
  readonly state: "running" | "completed" | "failed";
  readonly startedAt: number;
  readonly endedAt?: number;
  /** A tool's source and arguments. */
  readonly source?: string;
  readonly input?: JsonObject;
  /** The start of the result's text, or the error. */
  readonly output?: string;
  readonly usage?: Usage;
}

export type Question = { readonly id: string; readonly agent: string } & (
  | Ask
  | {
      readonly kind: "approval";
      readonly message: string;
      readonly tool: string;
      readonly source: string;
      readonly arguments: JsonObject;
      /**
       * Only `approveAll` asks for it, and not the card, so an answer that the person gave before may stand.
       * @internal
       */
      readonly routine?: true;
    }
);

export interface RunResult {
  readonly state: "completed" | "failed" | "cancelled";
  /** The answer, or the cause of the failure as text. */
  readonly content: readonly Block[];
  /** The checked answer of an agent with an output schema. */
  readonly structured?: unknown;
  readonly error?: { readonly code: ErrorCode; readonly message: string };
  readonly usage: RunUsage;
}

/** All that a front knows of a run. `finished` comes last, exactly once. */
export type RunEvent =
  /** Sent when the step starts, and again when it ends. */
  | { readonly type: "step"; readonly step: Step }
  /** Tokens of a model step, if they were asked for. `final` is false for a child's or a member's. */
  | { readonly type: "text" | "thought"; readonly stepId: string; readonly text: string; readonly final: boolean }
  /** The step's tokens so far are void. */
  | { readonly type: "retry"; readonly stepId: string; readonly message: string }
  | { readonly type: "progress"; readonly stepId: string; readonly message: string }
  | { readonly type: "plan"; readonly entries: readonly PlanEntry[] }
  | { readonly type: "question"; readonly question: Question }
  | { readonly type: "answered"; readonly questionId: string }
  | { readonly type: "finished"; readonly result: RunResult };

/** A run as it stands. Plain JSON. */
export interface RunView {
  readonly id: string;
  readonly agent: string;
  readonly principal: string;
  readonly front: string;
  readonly conversationId?: string | undefined;
  /** What the front wants to find again, such as a task's context. */
  readonly data?: JsonObject | undefined;
  /** The start of the user message's text. */
  readonly input: string;
  readonly state: RunState;
  readonly createdAt: number;
  readonly updatedAt: number;
  readonly steps: readonly Step[];
  /** Those still open, oldest first. */
  readonly questions: readonly Question[];
  readonly usage: RunUsage;
  readonly result?: RunResult | undefined;
}

/** One line for a progress notification or a terminal, if the event deserves one. */
export function describeEvent(event: RunEvent): string | undefined {
  switch (event.type) {
    case "step":
      return describeStep(event.step);
    case "retry":
    case "progress":
      return event.message;
    case "plan":
      return `plan: ${event.entries.map((entry) => `${PLAN_MARKS[entry.status]} ${entry.content}`).join("; ")}`;
    case "question":
      return `waiting: ${event.question.message}`;
    default:
      return undefined;
  }
}

const PLAN_MARKS = { pending: "[ ]", in_progress: "[>]", completed: "[x]" } as const;

function describeStep(step: Step): string | undefined {
  if (step.kind === "model") return step.state === "running" ? `${step.agent}: asking ${step.name}` : undefined;
  if (step.parentId === undefined) return undefined;
  return `${step.name}: ${step.state === "running" ? "started" : step.state}`;
}
