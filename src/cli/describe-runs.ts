import { textOf } from "../messages/messages.ts";
import type { RunView } from "../run/view.ts";
import { oneLine, printable } from "../telemetry/terminal-text.ts";
import { describeQuestion } from "./terminal/ask-person.ts";
import { count, table } from "./wording.ts";

export function runsTable(runs: readonly RunView[]): string {
  if (runs.length === 0) return "No runs are stored.\n";
  const rows = runs.map((run) => [
    run.id,
    run.agent,
    run.state,
    run.principal,
    localTime(run.createdAt),
    lengthOf(run),
    run.usage.inputTokens + run.usage.outputTokens,
    oneLine(run.input, 40),
  ]);
  return table([["ID", "AGENT", "STATE", "PRINCIPAL", "STARTED", "TIME", "TOKENS", "INPUT"], ...rows]);
}

export function runStory(run: RunView): string {
  const { inputTokens, outputTokens, modelCalls, toolCalls } = run.usage;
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
      input ? oneLine(JSON.stringify(input), 60) : "",
    ];
  });
  const lines = [
    `Run ${run.id} of ${run.agent}: ${run.state}`,
    `Started ${localTime(run.createdAt)} by ${run.principal} over ${run.front}; ${lengthOf(run)}`,
    `${count(modelCalls, "model call")}, ${count(toolCalls, "tool call")}, ${count(inputTokens, "token")} in, ${outputTokens} out`,
    `Input: ${run.input}\n`,
    table([["STEP", "KIND", "STATE", "TIME", "TOKENS", "ARGUMENTS"], ...steps]),
    ...run.questions.map((question) => `Waiting: ${describeQuestion(question)} (question ${question.id})`),
    run.result ? textOf(run.result.content) : "",
  ];
  return printable(lines.join("\n").trimEnd());
}

function lengthOf({ result, createdAt, updatedAt }: RunView): string {
  return seconds((result ? updatedAt : Date.now()) - createdAt);
}

function seconds(ms: number): string {
  return `${(ms / 1000).toFixed(1)} s`;
}

/** Sweden writes dates as ISO does. */
function localTime(ms: number): string {
  return new Date(ms).toLocaleString("sv");
}
