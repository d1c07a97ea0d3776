import { AgentServeError } from "../base/errors.ts";
import type { Call } from "./agent.ts";

export const ROOT_STEP = "0";

/** Ends the run if one more call of this kind would pass a limit or a budget. */
export function checkBudgets(call: Call, next: "model" | "tool"): void {
  call.signal.throwIfAborted();
  const { modelCalls } = call.roster.project.config.limits;
  if (next === "model" && call.run.usageUnder(ROOT_STEP).modelCalls >= modelCalls) {
    throw endRun(call, `The run reached its limit of ${modelCalls} model calls.`, "limits.model_calls");
  }
  for (const { agent, stepId, budget } of call.budgets) {
    const used = call.run.usageUnder(stepId);
    const rows = [
      ["tokens", budget.tokens, used.inputTokens + used.outputTokens],
      ["model_calls", next === "model" ? budget.modelCalls : undefined, used.modelCalls],
      ["tool_calls", next === "tool" ? budget.toolCalls : undefined, used.toolCalls],
    ] as const;
    for (const [name, allowed, spent] of rows) {
      if (allowed !== undefined && spent >= allowed) throw budgetReached(call, agent, name, allowed);
    }
  }
}

export function budgetReached(call: Pick<Call, "run">, agent: string, name: string, allowed: number): AgentServeError {
  return endRun(call, `Agent "${agent}" reached its budget of ${allowed} ${name.replace("_", " ")}.`, `budget.${name}`);
}

/** A limit ends the run from any depth: a parent must not take it for a tool's error and go on. */
export function endRun({ run }: Pick<Call, "run">, reason: string, setting: string): AgentServeError {
  const error = new AgentServeError("limit_reached", reason, { hint: `The setting is ${setting}.` });
  run.abort(error);
  return error;
}
