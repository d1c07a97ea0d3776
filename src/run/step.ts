import { AgentServeError, messageOf } from "../base/errors.ts";
import type { Usage } from "../models/model.ts";
import { checkBudgets, type Spending } from "./budget.ts";
import type { Meter } from "./interceptor.ts";
import type { LiveRun, PastStep } from "./live-run.ts";
import type { Began, Ended, StepOutput } from "./record.ts";
import { addUsage } from "./view.ts";

/** A place in a run: inside the step of an agent or a tool. */
export interface Place extends Spending {
  readonly stepId: string;
  readonly agent: string;
}

export interface StepPlan<Output>
  extends Pick<Began, "id" | "kind" | "name" | "source" | "input" | "hash" | "refused"> {
  /** For work that must not be done twice: the outcome if a crash cut it off. Other work is simply done again. */
  readonly ifCutOff?: (() => Output) | undefined;
}

/** A run is given up once the process has died this often in one of its steps. A model call is seldom the cause. */
const MOST_ATTEMPTS = { tool: 5, code: 5, agent: 6, model: 8 } as const;

/**
 * Every effect of a run passes through here. If the record has the step's end, that is the outcome, so to resume a
 * run is to run it again. Otherwise the work is done, and recorded.
 */
export async function step<Output extends StepOutput>(
  place: Omit<Place, "stepId"> & { readonly stepId: string | undefined },
  { ifCutOff, ...plan }: StepPlan<Output>,
  work: (meter: Meter) => Promise<Output>,
): Promise<Output> {
  const { run, agent, stepId: parentId, signal } = place;
  const began: Began = { type: "began", at: Date.now(), ...plan, parentId, agent };
  const past = run.past.get(plan.id);
  signal.throwIfAborted();
  if (past) {
    refuseIfStuck(run, past, began);
    const { output, error } = (hasEnded(run, plan.id) && past.began.hash === plan.hash && past.ended) || {};
    if (error) throw new AgentServeError(error.code, error.message);
    if (output) return output as Output;
  }
  const checkSpend = plan.kind === "model" && run.keeper.spendCheck(plan.id);
  if (checkSpend) await checkSpend();
  // Nothing is awaited from here to the entry, so that members side by side count each other.
  if (!past && (plan.kind === "model" || plan.kind === "tool")) checkBudgets(place, plan.kind);

  run.append(began);
  const told: { name?: string; usage?: Usage } = {};
  const meter: Meter = {
    used: (usage) => Object.assign(told, { usage: addUsage(told.usage, usage) }),
    answeredBy: (name) => Object.assign(told, { name }),
  };
  const end = (outcome: Pick<Ended, "output" | "error" | "failed">): void =>
    run.append({ type: "ended", at: Date.now(), id: plan.id, ...told, ...outcome });
  const attempt = async (): Promise<Output> => {
    try {
      // All before this is safe before it has any effect. An agent has none of its own, but may be what crashes.
      if (plan.kind !== "agent" || past) await run.keeper.flush();
      signal.throwIfAborted();
      const intercepted = run.request?.interceptor?.step(began, work, meter, run) as Promise<Output> | undefined;
      const output = past && ifCutOff ? ifCutOff() : await (intercepted ?? work(meter));
      end({ output, failed: output.isError });
      return output;
    } catch (cause) {
      const code = cause instanceof AgentServeError ? cause.code : "internal";
      end({ error: { code, message: messageOf(cause) }, failed: true });
      throw cause;
    }
  };
  const attempting = attempt();
  if (plan.kind !== "model") return attempting;
  run.billing.add(attempting);
  return attempting.finally(() => run.billing.delete(attempting));
}

/** Whether the record has the outcome of the step. */
export function hasEnded(run: LiveRun, id: string): boolean {
  const { ended } = run.past.get(id) ?? {};
  return ended !== undefined && !ended.clipped;
}

function refuseIfStuck(run: LiveRun, { began: before, ended, attempts }: PastStep, now: Began): void {
  const isOtherType = now.kind === "agent" && (before.source ?? now.source) !== now.source;
  let error: AgentServeError | undefined;
  if (before.kind !== now.kind || before.agent !== now.agent || isOtherType) {
    const reason = `The cards have changed since "${before.agent}" began its part of this run, so it cannot go on.`;
    error = new AgentServeError("workflow_failed", reason);
  } else if (!ended && attempts >= MOST_ATTEMPTS[now.kind]) {
    const reason = `The server stopped ${attempts} times during this run's call of "${before.name}", which may be what crashes it. The run was given up.`;
    error = new AgentServeError("limit_reached", reason);
  }
  if (!error) return;
  run.abort(error);
  throw error;
}
