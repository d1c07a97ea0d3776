import type { Log } from "../base/log.ts";
import { someOf } from "../base/text.ts";
import type { Project } from "./project.ts";

// The two ways in which one caller's memory can reach another's prompt.

export function warnOfSharedMemory(project: Project, log: Log): void {
  const agents = withMemory(project, true);
  if (agents) log.warn(`With memory: shared, what one caller has ${agents} remember reaches every caller's prompt.`);
}

/** For a server on which several principals have one history. */
export function warnOfMemoryInHistory(project: Project, log: Log): void {
  const agents = withMemory(project, false);
  if (!agents) return;
  log.warn(
    `In shared scope, what ${agents} takes from one caller's memory stays in the history, and reaches other callers' prompts.`,
  );
}

function withMemory({ cards }: Project, isShared: boolean): string {
  const found = cards.filter(
    (card) => card.type === "agent" && card.memory && (card.memory.scope === "shared") === isShared,
  );
  return someOf(
    found.map(({ name }) => name),
    5,
  );
}
