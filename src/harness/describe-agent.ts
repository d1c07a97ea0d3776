import type { Roster } from "../agents/agent.ts";
import { instructionSource } from "../agents/instruction.ts";
import { toolTokens } from "../agents/tokens.ts";
import { messageOf } from "../base/errors.ts";
import { type AgentCard, membersOf } from "../project/cards/card.ts";
import type { AgentDetails, AgentOutline, Caller, Host, Principal } from "./harness.ts";
import { Instance } from "./instance.ts";

export async function describeAgent(
  card: AgentCard,
  roster: Roster,
  options: {
    connect: boolean;
    host: Host | undefined;
    signal: AbortSignal;
    principal: Principal | undefined;
    caller: Caller | undefined;
  },
): Promise<AgentDetails> {
  const problems = new Set<string>();
  const note = (error: unknown): undefined => void problems.add(messageOf(error));
  const hasModel = "requestParams" in card;
  const model = hasModel ? await roster.model(card).catch(note) : undefined;
  const problem = hasModel && model && (await roster.models.check(card, options));
  if (problem) problems.add(problem);

  const instance = new Instance();
  const { name: principal, claims } = options.principal ?? {};
  const context = { signal: options.signal, instance, caller: options.caller, principal, claims };
  const listing = roster.agent(card).then((agent) => agent.tools?.(context, options.host));
  const tools = (await listing.catch(note).finally(() => instance.close())) ?? [];
  return {
    name: card.name,
    type: card.type,
    source: card.source,
    instruction: hasModel ? instructionSource(card.instruction) : "",
    model: model && `${model.provider}.${model.name}`,
    tools: tools.map(({ name, description, inputSchema, source }) => {
      const spec = { name, description, inputSchema };
      return { ...spec, source, tokens: toolTokens(spec) };
    }),
    members: outlineOf(card, roster, 0),
    problems: [...problems],
  };
}

function outlineOf(card: AgentCard, roster: Roster, depth: number): AgentOutline[] {
  if (depth >= roster.project.config.limits.agentDepth) return [];
  return membersOf(card).map((name, index) => {
    const member = roster.card(name);
    return { name, type: member.type, role: roleOf(card, index), members: outlineOf(member, roster, depth + 1) };
  });
}

function roleOf(parent: AgentCard, index: number): string {
  switch (parent.type) {
    case "chain":
      return "step";
    case "parallel":
      return index < parent.fanOut.length ? "fan_out" : "fan_in";
    case "evaluator_optimizer":
      return index === 0 ? "generator" : "evaluator";
    case "maker":
      return "worker";
    default:
      return "agent";
  }
}
