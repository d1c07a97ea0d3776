import { AgentServeError } from "../base/errors.ts";
import { textOf } from "../messages/messages.ts";
import type { AgentCard } from "../project/cards/card.ts";
import type { AgentInput, Call, Reply, Roster, RunContext } from "./agent.ts";
import { budgetReached, endRun, ROOT_STEP } from "./budget.ts";
import { asStep } from "./step.ts";
import { readStructured } from "./structured-answer.ts";

/** The whole of a run. */
export function callRoot(
  card: AgentCard,
  input: AgentInput,
  run: RunContext,
  roster: Roster,
  signal: AbortSignal,
): Promise<Reply> {
  const call: Call = { run, roster, signal, stepId: ROOT_STEP, agent: card.name, depth: 0, final: true, budgets: [] };
  return answerAs(card, input, call, undefined);
}

/** One agent's call of another. `key` tells it from the other calls made in the parent's step. */
export async function callAgent(
  card: AgentCard,
  input: AgentInput,
  parent: Call,
  { key, final = false }: { key: string; final?: boolean },
): Promise<Reply> {
  const { agentDepth } = parent.roster.project.config.limits;
  if (parent.depth >= agentDepth) {
    throw endRun(
      parent,
      `Calling "${card.name}" would nest agents more than ${agentDepth} deep.`,
      "limits.agent_depth",
    );
  }
  const stepId = `${parent.stepId}.${key}`;
  const call: Call = { ...parent, stepId, agent: card.name, depth: parent.depth + 1, final: final && parent.final };
  return answerAs(card, input, call, parent.stepId);
}

async function answerAs(card: AgentCard, input: AgentInput, place: Call, parentId: string | undefined): Promise<Reply> {
  const { run, roster, stepId, agent } = place;
  const budget = parentId === undefined ? { ...roster.project.config.budget, ...card.budget } : card.budget;
  const budgeted = Object.values(budget).some((value) => value !== undefined);
  const call = budgeted ? { ...place, budgets: [...place.budgets, { agent, stepId, budget }] } : place;
  const { seconds } = budget;
  const clear =
    seconds === undefined ? undefined : run.after(seconds, () => budgetReached(call, agent, "seconds", seconds));
  const outputSchema = input.outputSchema ?? card.outputSchema;

  const answer = async (): Promise<Reply> => {
    call.signal.throwIfAborted();
    const reply = await (await roster.agent(card)).answer({ ...input, outputSchema }, call);
    if (!outputSchema || reply.structured !== undefined) return reply;
    const read = readStructured(textOf(reply.content), await roster.checks(outputSchema));
    if ("value" in read) return { ...reply, structured: read.value };
    throw new AgentServeError(
      "invalid_output",
      `The answer of "${agent}" does not fit its output schema: ${read.fault}.`,
    );
  };
  try {
    const start = { id: stepId, kind: "agent", name: agent } as const;
    return await asStep({ run, agent, stepId: parentId }, start, answer, (reply) => ({
      output: textOf(reply.content),
    }));
  } finally {
    clear?.();
  }
}
