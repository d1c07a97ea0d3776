import type { Log } from "../base/log.ts";
import type { Project } from "../project/project.ts";
import { someOf } from "./wording.ts";

export function shellAgents({ cards }: Project): string[] {
  return cards.filter((card) => card.type === "agent" && card.builtinTools.includes("execute")).map(({ name }) => name);
}

export function warnOfShell(project: Project, log: Log, { remote }: { readonly remote: boolean }): void {
  const agents = shellAgents(project);
  if (agents.length === 0) return;
  const reach = project.sandbox
    ? "run commands in a sandbox, and change the workspace"
    : "run any command as you, with no sandbox";
  const who = remote ? "DANGER: this server is open to remote callers, and whoever gets in" : "Whoever calls";
  log.warn(`The shell is on for ${someOf(agents)}. ${who} can have the model ${reach}.`);
}
