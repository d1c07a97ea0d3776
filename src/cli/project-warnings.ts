import { existsSync } from "node:fs";
import { join } from "node:path";
import { choiceHint } from "../base/errors.ts";
import { type AgentCard, membersOf } from "../project/cards/card.ts";
import { PROVIDERS, readModelKey } from "../project/config/providers.ts";
import type { Problem, Project, ProjectOptions } from "../project/project.ts";

export function projectWarnings(project: Project, options: ProjectOptions): Problem[] {
  return [
    ...project.warnings,
    ...noCardsWarning(project, options),
    ...profileWarnings(project),
    ...approverWarnings(project),
  ];
}

const USUAL_FOLDERS = [
  "agents",
  "agent-cards",
  ..."claude github opencode gemini cursor codex kiro".split(" ").map((name) => `.${name}/agents`),
];

/** With no cards there is one plain agent, which looks like success to somebody who forgot to name theirs. */
function noCardsWarning({ cards, config, workspace }: Project, source: ProjectOptions): Problem[] {
  const isPlain =
    cards.length === 1 && cards.every((card) => !card.source && card.type === "agent" && !card.servers[0]);
  if (!isPlain || source.definitions || source.instruction || config.harnessApp) return [];
  const folder = USUAL_FOLDERS.find((name) => existsSync(join(workspace, name)));
  if (!folder && source.model) return [];
  const hint = folder
    ? `Did you mean to add "--agent-cards ${folder}"?`
    : "Name them with --agent-cards, or run agent-serve init.";
  return [{ code: "no_cards", message: "No cards were found, so there is one plain agent.", hint }];
}

function approverWarnings({ cards }: Project): Problem[] {
  const asks = (card: AgentCard | undefined): boolean =>
    card !== undefined &&
    ((card.type === "agent" &&
      (card.approve.length > 0 ||
        [card, ...card.servers.map(({ server }) => server)]
          .flatMap(({ toolRules = [] }) => toolRules.flat())
          .some(({ effect }) => effect === "ask"))) ||
      membersOf(card).some((name) => asks(cards.find((member) => member.name === name))));
  return cards
    .filter((card) => card.approvers && !asks(card))
    .map(({ source: file }) => ({
      file,
      code: "idle_approval",
      message: '"approvers" has nothing to decide, so every tool runs unasked.',
      hint: 'List the tools under "approve".',
    }));
}

function profileWarnings({ config }: Project): Problem[] {
  return Object.keys(config.profiles).flatMap((key) => {
    const { provider } = readModelKey(key);
    if (PROVIDERS.has(provider)) return [];
    const message = `The profile "${key}" applies to no model, as its key is not provider or provider:model.`;
    return { code: "invalid_config", message, hint: choiceHint(provider, [...PROVIDERS.keys()]) };
  });
}
