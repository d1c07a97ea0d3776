import { describeIdleApproval, idleApprovals, type NamedTool } from "../agents/plain/toolset.ts";
import type { Log } from "../base/log.ts";
import type { PlainCard } from "../project/cards/card.ts";
import type { Problem, Project } from "../project/project.ts";
import { createLocalTools } from "../tools/local-tools.ts";
import { isPersonal } from "../tools/upstream/personal.ts";

/** The entries of `approve` that match no tool. `connected` has all the tools of the agents whose upstreams were asked. */
export async function approvalWarnings(
  project: Project,
  connected: ReadonlyMap<string, readonly NamedTool[]>,
  log: Log,
): Promise<Problem[]> {
  const uncalled = (): Promise<never> => Promise.reject(new Error("These tools are only listed."));
  const load = createLocalTools({ project, log, reader: uncalled, knowledge: uncalled });
  const warnings: Problem[] = [];
  for (const card of project.cards) {
    if (card.type !== "agent" || card.approve.length === 0) continue;
    const isListed = connected.has(card.name) && !card.servers.some(({ server }) => isPersonal(server));
    let tools = connected.get(card.name) ?? toolsOnCard(card);
    const idle = (): string[] => idleApprovals(card, tools).filter((glob) => isListed || !mayBeUpstreams(glob, card));
    // A function tool may have any name, which only its module can tell.
    if (!connected.has(card.name) && idle().length > 0) {
      tools = [...tools, ...((await load(card).catch(() => undefined))?.tools ?? [])];
    }
    warnings.push(
      ...idle().map((glob) => ({
        file: card.source,
        code: "idle_approval",
        message: describeIdleApproval(glob, tools),
      })),
    );
  }
  return warnings;
}

function toolsOnCard({ builtinTools, agents, humanInput }: PlainCard): NamedTool[] {
  const names = [...builtinTools, ...agents.map((name) => `agent__${name}`), ...(humanInput ? ["__human_input"] : [])];
  return names.map((name) => ({ name, source: "builtin" }));
}

function mayBeUpstreams(glob: string, { servers }: PlainCard): boolean {
  const prefix = /^([\w-]+?)__/.exec(glob)?.[1]?.toLowerCase();
  const isPossible = !/[“”‘’"'\s]/.test(glob);
  return isPossible && servers.some(({ server }) => !prefix || server.name.toLowerCase().startsWith(prefix));
}
