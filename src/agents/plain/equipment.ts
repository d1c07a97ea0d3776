import { AgentServeError, choiceHint } from "../../base/errors.ts";
import { type PlainCard, type ServerUse, WEB_TOOLS } from "../../project/cards/card.ts";
import type { Profile } from "../../project/config/config.ts";
import type { UpstreamContext, UpstreamListing } from "../../tools/sources.ts";
import type { Roster } from "../agent.ts";
import { renderInstruction } from "../instruction.ts";
import { childTool, taskTool } from "./agent-tools.ts";
import { humanInputTool } from "./human-input.ts";
import { buildToolset, type Toolset } from "./toolset.ts";

interface Equipment {
  readonly toolset: Toolset;
  system(): Promise<string>;
}

type Equip = (profile: Profile, context: UpstreamContext, lent?: readonly ServerUse[]) => Promise<Equipment>;

/** Gathers what a card's model is given. The toolset is built again only when an upstream's list has changed. */
export async function equipmentOf(card: PlainCard, roster: Roster): Promise<Equip> {
  const local = await roster.localTools(card);
  // A card's own tool of the same name wins.
  const web = WEB_TOOLS.filter(
    (name) => card.builtinTools.includes(name) && !local.tools.some((tool) => tool.name === name),
  );
  const own = [
    ...local.tools,
    ...(web[0]
      ? (await import("../../tools/web/web-tools.ts")).webTools(web, roster.project, () => roster.upstreams())
      : []),
    ...(await Promise.all(card.agents.map((name) => childTool(card, roster.card(name))))),
    ...(card.builtinTools.includes("task") ? [taskTool(card)] : []),
    ...(card.humanInput ? [humanInputTool] : []),
  ];
  let last: { parts: readonly object[]; toolset: Toolset } | undefined;
  const warnedOf = new Set<string>();

  return async (profile, context, lent = []) => {
    const uses = [...card.servers, ...lent];
    const listings = await Promise.all(uses.map(async (use) => (await roster.upstreams()).list(use, context)));
    const parts = [profile, ...listings.map(({ tools }) => tools)];
    if (last?.parts.length !== parts.length || last.parts.some((part, index) => part !== parts[index])) {
      last = { parts, toolset: buildToolset([...own, ...listings.flatMap(({ tools }) => tools)], card, profile) };
      const { idleApprovals, byName } = last.toolset;
      for (const glob of idleApprovals.filter((glob) => !warnedOf.has(glob))) {
        warnedOf.add(glob);
        const hint = choiceHint(glob, [...byName.keys()]);
        roster.log.warn(
          `${card.source ?? card.name}: "${glob}" in approve matches no tool, so it guards nothing. ${hint}`,
        );
      }
    }

    const readResource = async (server: string, uri: string): Promise<string> => {
      const { servers } = roster.project.config;
      const configured = Object.hasOwn(servers, server) ? servers[server] : undefined;
      const use = uses.find((use) => use.server.name === server) ?? (configured && { server: configured });
      if (use) return (await roster.upstreams()).readResource(use, uri, context);
      const hint = choiceHint(
        server,
        uses.map((use) => use.server.name),
      );
      throw new AgentServeError("invalid_card", `There is no server "${server}" to read ${uri} from.`, {
        place: card.source,
        hint,
      });
    };
    const system = async (): Promise<string> => {
      const text = await renderInstruction(card.instruction, (part) => {
        if (part.slot === "resource") return readResource(part.server, part.uri);
        if (part.slot === "agentSkills") return local.skillsPrompt;
        return part.slot === "serverInstructions" ? serverInstructions(uses, listings) : undefined;
      });
      return profile.systemPromptSuffix ? `${text}\n\n${profile.systemPromptSuffix}` : text;
    };
    return { toolset: last.toolset, system };
  };
}

function serverInstructions(uses: readonly ServerUse[], listings: readonly UpstreamListing[]): string {
  const blocks = uses.flatMap(({ server }, index) => {
    const { instructions, tools = [] } = listings[index] ?? {};
    if (!instructions || !server.includeInstructions) return [];
    const names = tools.map(({ name }) => name).join(", ");
    return `<fastagent:mcp-server name="${server.name}">\n<tools>${names}</tools>\n<instructions>\n${instructions}\n</instructions>\n</fastagent:mcp-server>`;
  });
  return blocks.join("\n\n");
}
