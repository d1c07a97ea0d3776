import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Problem, Project, ProjectOptions } from "../project/project.ts";

const USUAL_FOLDERS = ["agents", "agent-cards", ".claude/agents", ".github/agents"];

/** With no cards there is one plain agent, which looks like success to somebody who forgot to name theirs. */
export function noCardsWarning({ cards, config, workspace }: Project, source: ProjectOptions): Problem[] {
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
