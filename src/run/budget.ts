import { AgentServeError } from "../base/errors.ts";
import type { Model } from "../models/model.ts";
import type { Budget } from "../project/config/config.ts";
import type { LiveRun } from "./live-run.ts";

export const ROOT_STEP = "0";

/** What bounds the steps in one place of a run. */
export interface Spending {
  readonly run: LiveRun;
  readonly signal: AbortSignal;
  /** `limits.model_calls`, for the whole run. */
  readonly mostModelCalls: number;
  /** Those of this agent and of the agents above it, each with the step whose use it counts. */
  readonly budgets: readonly { readonly agent: string; readonly stepId: string; readonly budget: Budget }[];
}

/** Ends the run if one more call of this kind would pass a limit or a budget. */
export function checkBudgets({ run, mostModelCalls, budgets }: Spending, next: "model" | "tool"): void {
  if (next === "model" && run.fold.usageUnder().modelCalls >= mostModelCalls) {
    throw endRun(run, `The run reached its limit of ${mostModelCalls} model calls.`, "limits.model_calls");
  }
  for (const { agent, stepId, budget } of budgets) {
    const used = run.fold.usageUnder(stepId);
    const rows = [
      ["tokens", budget.tokens, used.inputTokens + used.outputTokens],
      ["usd", budget.usd, used.costUsd ?? 0],
      ["model_calls", next === "model" ? budget.modelCalls : undefined, used.modelCalls],
      ["tool_calls", next === "tool" ? budget.toolCalls : undefined, used.toolCalls],
    ] as const;
    for (const [name, allowed, spent] of rows) {
      if (allowed !== undefined && spent >= allowed) throw budgetReached(run, agent, name, allowed);
    }
  }
}

/** Ends the run if it is bounded in dollars, and this model's calls could not be counted. */
export async function requirePrices({ run, budgets }: Spending, stepId: string, model: Model): Promise<void> {
  const inDollars = budgets.find(({ budget }) => budget.usd !== undefined);
  const [unpriced] = inDollars || run.keeper.spendCheck(stepId) ? await model.unpriced() : [];
  if (unpriced === undefined) return;
  const bound = inDollars ? `Agent "${inDollars.agent}" has a budget.usd` : "This run is under a spend limit";
  const error = unpricedError(bound, unpriced);
  run.abort(error);
  throw error;
}

export function unpricedError(bound: string, model: string, place?: string): AgentServeError {
  const hint = `Add it to config, in dollars per million tokens: prices: { "${model}": { input: 0.1, output: 0.4 } }`;
  return new AgentServeError("invalid_config", `${bound}, but the price of ${model} is not known.`, { place, hint });
}

export function budgetReached(run: LiveRun, agent: string, name: string, allowed: number): AgentServeError {
  const amount = name === "usd" ? `$${allowed}` : `${allowed} ${name.replace("_", " ")}`;
  return endRun(run, `Agent "${agent}" reached its budget of ${amount}.`, `budget.${name}`);
}

/** A limit ends the run from any depth: a parent must not take it for a tool's error and go on. */
export function endRun(run: LiveRun, reason: string, setting: string): AgentServeError {
  const error = new AgentServeError("limit_reached", reason, { hint: `The setting is ${setting}.` });
  run.abort(error);
  return error;
}
