import { unknownAgent } from "../base/errors.ts";
import { onceEach } from "../base/once.ts";
import type { AgentCard, ModelChoice } from "../project/cards/card.ts";
import { createLocalTools, type LocalToolsOptions } from "../tools/local-tools.ts";
import type { Agent, Roster } from "./agent.ts";

export function createRoster(shared: Pick<Roster, "models" | "checks" | "upstreams"> & LocalToolsOptions): Roster {
  const { project, models } = shared;
  const cards = new Map(project.cards.map((card) => [card.name, card]));
  const roster: Roster = {
    ...shared,
    localTools: createLocalTools(shared),
    card(name) {
      const card = cards.get(name);
      if (card) return card;
      throw unknownAgent(name, [...cards.keys()]);
    },
    agent: onceEach((card: AgentCard) => buildAgent(card, roster)),
    model: onceEach((choice: ModelChoice) => models.get(choice)),
  };
  return roster;
}

async function buildAgent(card: AgentCard, roster: Roster): Promise<Agent> {
  switch (card.type) {
    case "agent":
      return (await import("./plain/plain-agent.ts")).plainAgent(card, roster);
    case "chain":
      return (await import("./workflows/chain.ts")).chainAgent(card);
    case "parallel":
      return (await import("./workflows/parallel.ts")).parallelAgent(card);
    case "router":
      return (await import("./workflows/router.ts")).routerAgent(card);
    case "evaluator_optimizer":
      return (await import("./workflows/evaluator.ts")).evaluatorAgent(card);
    case "orchestrator":
    case "iterative_planner":
      return (await import("./workflows/planner.ts")).plannerAgent(card);
    case "maker":
      return (await import("./workflows/maker.ts")).makerAgent(card);
    case "graph":
      return (await import("./graph-agent.ts")).graphAgent(card);
    case "app":
      return (await import("./app-agent.ts")).appAgent(card);
    case "a2a":
      return (await import("./remote/remote-agent.ts")).remoteAgent(card);
  }
}
