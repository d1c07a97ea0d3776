import type { JsonObject } from "../base/json.ts";
import { clip } from "../base/text.ts";
import { type Block, textOf } from "../messages/messages.ts";
import type { Usage } from "../models/model.ts";
import type { PlanEntry, Source } from "../tools/tool.ts";
import {
  type Began,
  contentOf,
  type Ended,
  type Entry,
  type Question,
  type RunResult,
  type RunUsage,
  type Started,
  type StepOutput,
} from "./record.ts";

export const RUN_STATES = ["queued", "running", "waiting", "completed", "failed", "cancelled"] as const;

export type RunState = (typeof RUN_STATES)[number];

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

/** A step with nothing clipped. `input` and `output` are unset if the run's text was not kept. */
export interface WholeStep extends Omit<Step, "output"> {
  /** A model's reply as a message; otherwise the text of the result, or of the error. */
  readonly output?: StepOutput["message"] | string;
  /** The result's blocks, if some are not text. */
  readonly content?: readonly Block[];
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

/** The events that pass by and are not recorded. */
export type PassingEvent = Extract<RunEvent, { stepId: string }>;

/** What a list shows of a run. */
export interface RunSummary extends Pick<Started, "id" | "agent" | "principal" | "front" | "conversationId" | "data"> {
  /** The name that a program gave its conversation. */
  readonly conversationKey?: string | undefined;
  /** The start of the user message's text. */
  readonly input: string;
  readonly state: RunState;
  readonly createdAt: number;
  readonly updatedAt: number;
  /** Those still open, oldest first. */
  readonly questions: readonly Question[];
  readonly usage: RunUsage;
}

/** A run as it stands. Plain JSON. */
export interface RunView extends RunSummary {
  readonly steps: readonly Step[];
  readonly plan?: readonly PlanEntry[] | undefined;
  readonly result?: RunResult | undefined;
}

const SHOWN_CHARS = 2000;

/** Folds a record, live or stored, into its view and its events. */
export class Fold {
  readonly started: Started;
  readonly steps = new Map<string, Step>();
  readonly questions = new Map<string, Question>();
  /** The id of the first question that the run asked. */
  firstQuestion: string | undefined;
  plan: readonly PlanEntry[] | undefined;
  result: RunResult | undefined;
  /** How many entries have been folded. */
  length = 0;
  #updatedAt = 0;

  constructor(record: readonly Entry[]) {
    this.started = record[0] as Started;
    for (const entry of record) this.add(entry);
  }

  get state(): RunState {
    if (this.result) return this.result.state;
    if (this.questions.size > 0) return "waiting";
    return this.steps.size > 0 ? "running" : "queued";
  }

  /** Gives the event that tells of the entry, if there is one. */
  add(entry: Entry): RunEvent | undefined {
    this.length++;
    this.#updatedAt = entry.at;
    switch (entry.type) {
      case "began":
        return entry.kind === "code" ? undefined : this.#set(begunStep(entry, entry.kind, this.steps.get(entry.id)));
      case "ended": {
        const step = this.steps.get(entry.id);
        return step && this.#set(endedStep(step, entry));
      }
      case "asked":
        this.firstQuestion ??= entry.question.id;
        this.questions.set(entry.question.id, entry.question);
        return { type: "question", question: entry.question };
      case "answered":
        return this.questions.delete(entry.questionId) ? { type: "answered", questionId: entry.questionId } : undefined;
      case "planned":
        this.plan = entry.entries;
        return { type: "plan", entries: entry.entries };
      case "finished":
        for (const step of this.steps.values()) {
          if (step.state === "running") this.#set({ ...step, state: "failed", endedAt: entry.at });
        }
        this.questions.clear();
        this.result = entry.result;
        return { type: "finished", result: entry.result };
      default:
        return undefined;
    }
  }

  summary(): RunSummary {
    const { id, agent, principal, front, conversationId, data, message, at } = this.started;
    return {
      id,
      agent,
      principal,
      front,
      conversationId,
      ...(this.started.instance?.key !== undefined && { conversationKey: this.started.instance.key }),
      data,
      input: clip(textOf(message.content), SHOWN_CHARS),
      state: this.state,
      createdAt: at,
      updatedAt: this.#updatedAt,
      questions: [...this.questions.values()],
      usage: this.result?.usage ?? this.usageUnder(),
    };
  }

  view(): RunView {
    return Object.assign(this.summary(), { steps: [...this.steps.values()], plan: this.plan, result: this.result });
  }

  /** What the steps below this one have used, or the whole run. */
  usageUnder(stepId?: string): RunUsage {
    const counts = { modelCalls: 0, toolCalls: 0 };
    const prefix = stepId === undefined ? "" : `${stepId}.`;
    let total: Usage | undefined;
    for (const { id, kind, usage } of this.steps.values()) {
      if (!id.startsWith(prefix)) continue;
      if (kind === "model") counts.modelCalls++;
      if (kind === "tool") counts.toolCalls++;
      if (usage) total = addUsage(total, usage);
    }
    return { inputTokens: 0, outputTokens: 0, ...total, ...counts };
  }

  #set(step: Step): RunEvent {
    this.steps.set(step.id, step);
    return { type: "step", step };
  }
}

/** The sum has a cost only if both parts have one: a part of the cost would pass for the whole. */
export function addUsage(a: Usage | undefined, b: Usage): Usage {
  const sum: Usage = {
    inputTokens: (a?.inputTokens ?? 0) + b.inputTokens,
    outputTokens: (a?.outputTokens ?? 0) + b.outputTokens,
  };
  for (const part of ["cachedTokens", "cacheWriteTokens"] as const) {
    const tokens = (a?.[part] ?? 0) + (b[part] ?? 0);
    if (tokens > 0) sum[part] = tokens;
  }
  const before = a ? a.costUsd : 0;
  // Rounded far below any price, so that sums print as people would write them.
  if (before !== undefined && b.costUsd !== undefined) sum.costUsd = Math.round((before + b.costUsd) * 1e12) / 1e12;
  return sum;
}

function begunStep({ id, parentId, agent, name, source, input, at }: Began, kind: Step["kind"], before?: Step): Step {
  const step: Step = { id, parentId, kind, agent, name, state: "running", startedAt: before?.startedAt ?? at };
  if (kind === "tool") return { ...step, source, input: input && clippedArguments(Object(input.arguments)) };
  // A model call that is made again has been paid for twice.
  return before?.usage ? { ...step, usage: before.usage } : step;
}

function endedStep(step: Step, { at, name = step.name, failed, output, error, usage }: Ended): Step {
  const text = output ? textOf(contentOf(output)) : error?.message;
  return {
    ...step,
    name,
    state: failed ? "failed" : "completed",
    endedAt: at,
    ...(text !== undefined && { output: clip(text, SHOWN_CHARS) }),
    ...(usage && { usage: addUsage(step.usage, usage) }),
  };
}

function clippedArguments(args: JsonObject): JsonObject {
  const shorten = (value: unknown): unknown => {
    const text = typeof value === "string" ? value : JSON.stringify(value);
    return text?.length > SHOWN_CHARS ? clip(text, SHOWN_CHARS) : value;
  };
  return Object.fromEntries(Object.entries(args).map(([key, value]) => [key, shorten(value)]));
}

export function wholeStep(record: readonly Entry[], id: string): WholeStep | undefined {
  const step = new Fold(record).steps.get(id);
  if (!step) return undefined;
  const { input } = record.findLast((entry): entry is Began => entry.type === "began" && entry.id === id) ?? {};
  const { output, error } = record.findLast((entry): entry is Ended => entry.type === "ended" && entry.id === id) ?? {};
  const content = output && (output.whole?.content ?? contentOf(output));
  return {
    ...step,
    input: step.kind === "tool" ? input && Object(input.arguments) : input,
    output: output?.message ?? (content ? textOf(content) : error?.message),
    ...(!output?.message && content?.some(({ type }) => type !== "text") && { content }),
  };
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

/** Each place that a model of the run was shown, once. */
export function sourcesIn(record: readonly Entry[]): Source[] {
  const shown = record.flatMap((entry) => (entry.type === "ended" && entry.output?.sources) || []);
  return [
    ...new Map(shown.map((source) => [JSON.stringify([source.file, source.page, source.line]), source])).values(),
  ];
}

const MOST_SOURCES_TOLD = 50;

/** The sources of a result, for a caller who is shown only text. */
export function describeSources({ sources }: RunResult): string | undefined {
  if (!sources) return undefined;
  const lines = sources
    .slice(0, MOST_SOURCES_TOLD)
    .map(({ file, page, line }) => `- ${file}, ${page ? `page ${page}` : `line ${line}`}`);
  if (sources.length > lines.length) lines.push(`- and ${sources.length - lines.length} more`);
  return ["Sources:", ...lines].join("\n");
}
