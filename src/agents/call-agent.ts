import { AgentServeError } from "../base/errors.ts";
import type { JsonObject } from "../base/json.ts";
import { type Message, textOf, type UserMessage, userMessage } from "../messages/messages.ts";
import type { AgentCard } from "../project/cards/card.ts";
import { budgetReached, endRun, ROOT_STEP } from "../run/budget.ts";
import type { LiveRun } from "../run/live-run.ts";
import { step } from "../run/step.ts";
import type { AgentInput, Call, Reply, Roster } from "./agent.ts";
import { argumentsAsText, bringsFiles } from "./agent-input.ts";
import { readStructured } from "./structured-answer.ts";

/** Workflows within workflows multiply, and all their members start before the first model call is counted. */
const MOST_AGENT_CALLS = 10_000;
const agentCalls = new WeakMap<LiveRun, number>();

/** The whole of a run. */
export function callRoot(card: AgentCard, run: LiveRun, roster: Roster): Promise<Reply> {
  const { modelCalls: mostModelCalls } = roster.project.config.limits;
  const place = { run, signal: run.signal, stepId: ROOT_STEP, agent: card.name, mostModelCalls, budgets: [] };
  const input = { messages: [run.started.message], arguments: run.started.arguments };
  return answerAs(card, input, { ...place, roster, depth: 0, final: true }, undefined);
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
      parent.run,
      `Calling "${card.name}" would nest agents more than ${agentDepth} deep.`,
      "limits.agent_depth",
    );
  }
  const calls = (agentCalls.get(parent.run) ?? 0) + 1;
  agentCalls.set(parent.run, calls);
  const mostCalls = Math.max(MOST_AGENT_CALLS, parent.mostModelCalls * agentDepth);
  if (calls > mostCalls) {
    parent.run.signal.throwIfAborted();
    throw endRun(parent.run, `The run reached its limit of ${mostCalls} calls of agents.`, "limits.model_calls");
  }
  const stepId = `${parent.stepId}.${key}`;
  const call: Call = { ...parent, stepId, agent: card.name, depth: parent.depth + 1, final: final && parent.final };
  return answerAs(card, input, call, parent.stepId);
}

/** For an agent whose own steps we cannot see. A resumed run gets its reply again, or fails rather than repeat it. */
export function atMostOnce(call: Call, work: () => Promise<Reply>): Promise<Reply> {
  const ifCutOff = (): never => {
    const reason = `The server restarted while "${call.agent}" was at work, so its outcome is unknown.`;
    throw new AgentServeError("workflow_failed", reason);
  };
  return step(call, { id: `${call.stepId}.reply`, kind: "code", name: call.agent, ifCutOff }, work);
}

async function answerAs(card: AgentCard, input: AgentInput, place: Call, parentId: string | undefined): Promise<Reply> {
  const { run, roster, stepId, agent } = place;
  const budget = parentId === undefined ? { ...roster.project.config.budget, ...card.budget } : card.budget;
  const budgeted = Object.values(budget).some((value) => value !== undefined);
  const budgets = budgeted ? [...place.budgets, { agent, stepId, budget }] : place.budgets;
  const call = { ...place, budgets, approvers: card.approvers ?? place.approvers };
  const { seconds } = budget;
  const clear =
    seconds === undefined ? undefined : run.after(seconds, () => budgetReached(run, agent, "seconds", seconds));
  const outputSchema = input.outputSchema ?? card.outputSchema;

  const answer = async (): Promise<Reply> => {
    const reply = await (await roster.agent(card)).answer({ ...input, outputSchema }, call);
    if (!outputSchema || reply.structured !== undefined) return reply;
    const read = await readStructured(textOf(reply.content), await roster.checks(outputSchema));
    if ("value" in read) return { ...reply, structured: read.value };
    throw new AgentServeError(
      "invalid_output",
      `The answer of "${agent}" does not fit its output schema: ${read.fault}.`,
    );
  };
  try {
    const plan = { id: stepId, kind: "agent", name: agent, source: card.type } as const;
    return await step({ ...call, stepId: parentId }, { ...plan, input: { messages: input.messages } }, answer);
  } finally {
    clear?.();
  }
}

/** The user message that one agent's checked arguments for another become. `held` is what the caller has been told. */
export async function messageFor(
  card: AgentCard,
  args: JsonObject,
  { run, roster, signal }: Call,
  held: readonly Message[] = [],
): Promise<UserMessage> {
  if (!bringsFiles(card, { arguments: args })) return userMessage(argumentsAsText(card, args));
  const { messageWithFiles } = await import("./files/attachments.ts");
  const { clientWorkspace } = run.started;
  return messageWithFiles(
    card,
    { input: { arguments: args }, host: run.request?.host, clientWorkspace, signal, held },
    roster,
  );
}
