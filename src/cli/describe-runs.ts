import { textOf } from "../messages/messages.ts";
import type { RunUsage } from "../run/record.ts";
import type { RunSummary, RunView, WholeStep } from "../run/view.ts";
import { oneLine, printable } from "../telemetry/terminal-text.ts";
import { describeQuestion } from "./terminal/ask-person.ts";
import { count, table } from "./wording.ts";

export function runsTable(runs: readonly RunSummary[]): string {
  const rows = runs.map((run) => [
    run.id,
    run.agent,
    run.state,
    run.principal,
    localTime(run.createdAt),
    lengthOf(run),
    run.usage.inputTokens + run.usage.outputTokens,
    dollars(run.usage.costUsd),
    oneLine(run.input, 40),
  ]);
  const waiting = runs.flatMap(({ id, questions }) =>
    questions.map((question) => printable(`\n${id} waits: ${describeQuestion(question)} (question ${question.id})\n`)),
  );
  return (
    table([["ID", "AGENT", "STATE", "PRINCIPAL", "STARTED", "TIME", "TOKENS", "COST", "INPUT"], ...rows]) +
    waiting.join("")
  );
}

export function runStory(run: RunView): string {
  const depths = new Map<string | undefined, number>();
  const steps = run.steps.map(({ id, parentId, kind, name, state, startedAt, endedAt, usage, input }) => {
    const depth = (depths.get(parentId) ?? -1) + 1;
    depths.set(id, depth);
    return [
      `${"· ".repeat(depth)}${name}`,
      kind,
      state,
      endedAt === undefined ? "" : seconds(endedAt - startedAt),
      usage ? usage.inputTokens + usage.outputTokens : "",
      dollars(usage?.costUsd),
      id,
      input ? oneLine(JSON.stringify(input), 60) : "",
    ];
  });
  const lines = [
    `Run ${run.id} of ${run.agent}: ${run.state}`,
    `Started ${localTime(run.createdAt)} by ${run.principal} over ${run.front}; ${lengthOf(run)}`,
    describeUsage(run.usage),
    `Input: ${run.input}\n`,
    table([["STEP", "KIND", "STATE", "TIME", "TOKENS", "COST", "ID", "ARGUMENTS"], ...steps]),
    ...run.questions.map((question) => `Waiting: ${describeQuestion(question)} (question ${question.id})`),
    run.result ? textOf(run.result.content) : "",
    ...(run.result?.files ?? []).map(({ name, mimeType, size }) => `File: ${name} (${mimeType}, ${size} bytes)`),
  ];
  return printable(lines.join("\n").trimEnd());
}

export function stepStory({ id, kind, name, state, usage, input, output }: WholeStep): string {
  const shown = (value: unknown): string =>
    value === undefined ? "(not recorded)" : typeof value === "string" ? value : JSON.stringify(value, null, 2);
  const used = usage ? `; ${describeTokens(usage)}` : "";
  const parts = [`Step ${id}, ${kind} ${name}: ${state}${used}`, `Input:\n${shown(input)}`];
  return printable([...parts, ...(state === "running" ? [] : [`Output:\n${shown(output)}`])].join("\n\n"));
}

export function describeUsage(usage: RunUsage): string {
  return `${count(usage.modelCalls, "model call")}, ${count(usage.toolCalls, "tool call")}, ${describeTokens(usage)}`;
}

function describeTokens({ inputTokens, outputTokens, costUsd }: NonNullable<WholeStep["usage"]>): string {
  return `${count(inputTokens, "token")} in, ${outputTokens} out${costUsd === undefined ? "" : `, ${dollars(costUsd)}`}`;
}

/** To the cent, or to three digits if that says more. An unknown cost is left blank. */
export function dollars(amount: number | undefined): string {
  if (amount === undefined) return "";
  return `$${amount.toFixed(amount > 0 && amount < 1 ? Math.min(2 - Math.floor(Math.log10(amount)), 12) : 2)}`;
}

function lengthOf({ state, createdAt, updatedAt }: RunSummary): string {
  const isOver = state === "completed" || state === "failed" || state === "cancelled";
  return seconds((isOver ? updatedAt : Date.now()) - createdAt);
}

function seconds(ms: number): string {
  return `${(ms / 1000).toFixed(1)} s`;
}

/** Sweden writes dates as ISO does. */
function localTime(ms: number): string {
  return new Date(ms).toLocaleString("sv");
}
