import type { ErrorCode } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import { clip } from "../base/text.ts";
import type { RunObserver } from "../harness/harness.ts";
import { textOf } from "../messages/messages.ts";
import type { RunResult } from "../run/record.ts";
import type { RunEvent, Step } from "../run/view.ts";
import { oneLine } from "./terminal-text.ts";

const MOST_CHARACTERS = 2000;

/** Failures whose message may quote what a model or a tool wrote. */
const QUOTING = new Set<ErrorCode>(["invalid_input", "invalid_output", "tool_failed", "workflow_failed"]);

/** Why a run failed, for logs and traces. Later lines tell of the work done so far, which is content. */
export function causeOf({ error }: RunResult, content: boolean): string | undefined {
  if (!error || (!content && QUOTING.has(error.code))) return undefined;
  return oneLine(content ? error.message : (error.message.split("\n", 1)[0] ?? ""), MOST_CHARACTERS);
}

/** One line for each run that ends or waits for a person, and with `steps` one for each of its steps. */
export function logRuns(log: Log, { content, steps }: { content: boolean; steps: boolean }): RunObserver {
  return ({ id, agent, principal, front, input, createdAt }) => {
    const run = { run: id, agent, principal, front };
    if (steps) log.debug("Run started", run);

    function stepEnded(step: Step): void {
      const said = content && { input: step.input, output: step.output };
      const ms = (step.endedAt ?? Date.now()) - step.startedAt;
      log.debug(`Step ${step.state}`, { ...run, kind: step.kind, name: step.name, ms, ...step.usage, ...said });
    }

    function finished(result: RunResult): void {
      const said = content && { input, output: clip(textOf(result.content), MOST_CHARACTERS) };
      const failure = result.error && { code: result.error.code, cause: causeOf(result, content) };
      const fields = { ...run, ms: Date.now() - createdAt, ...result.usage, ...failure, ...said };
      log[result.state === "failed" ? "warn" : "info"](`Run ${result.state}`, fields);
    }

    return {
      onEvent(event: RunEvent): void {
        if (event.type === "finished") finished(event.result);
        else if (event.type === "question") log.info("Run waits for a person", { ...run, kind: event.question.kind });
        else if (event.type === "retry") log.debug("Model call retried", run);
        else if (steps && event.type === "step" && event.step.state !== "running") stepEnded(event.step);
      },
    };
  };
}
