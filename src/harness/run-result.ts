import type { Reply } from "../agents/agent.ts";
import { AgentServeError, messageOf } from "../base/errors.ts";
import { clip } from "../base/text.ts";
import { textBlocks } from "../messages/messages.ts";
import type { RunResult, RunUsage } from "../run/record.ts";
import type { RunView, Step } from "../run/view.ts";

const MOST_STEPS_TOLD = 20;

export function cancelled(): AgentServeError {
  return new AgentServeError("cancelled", "The run was cancelled.");
}

export function completedResult({ content, structured }: Reply, usage: RunUsage): RunResult {
  if (structured === undefined) return { state: "completed", content, usage };
  const media = content.filter(({ type }) => type !== "text");
  return { state: "completed", content: [...textBlocks(JSON.stringify(structured)), ...media], structured, usage };
}

export function failedResult(cause: unknown, { steps, usage }: RunView): RunResult {
  const code = cause instanceof AgentServeError ? cause.code : "internal";
  const message = messageOf(cause);
  const waitSeconds = cause instanceof AgentServeError ? cause.retryAfterSeconds : undefined;
  const text = code === "limit_reached" || code === "spend_limit" ? `${message}${doneSoFar(steps)}` : message;
  return {
    state: code === "cancelled" ? "cancelled" : "failed",
    content: textBlocks(text),
    error: { code, message },
    ...(waitSeconds && { retryAt: Date.now() + waitSeconds * 1000 }),
    usage,
  };
}

function doneSoFar(steps: readonly Step[]): string {
  const done = steps.filter(
    ({ state, kind, output }) => state === "completed" && (kind === "tool" || (kind === "model" && output)),
  );
  const lines = done.slice(-MOST_STEPS_TOLD).map(({ kind, agent, name, input, output = "" }) => {
    const what = kind === "tool" ? `called ${name} ${clip(JSON.stringify(input), 200)}` : "said";
    return `- ${agent} ${what}: ${clip(output, 500)}`;
  });
  if (done.length > lines.length) lines.unshift(`- (${done.length - lines.length} earlier steps)`);
  return lines.length > 0 ? `\n\nDone so far:\n${lines.join("\n")}` : "";
}
