import { AgentServeError, choiceHint } from "../../base/errors.ts";
import { type PlainCard, type ServerUse, WEB_TOOLS } from "../../project/cards/card.ts";
import type { Profile } from "../../project/config/config.ts";
import type { UpstreamReader } from "../../run/interceptor.ts";
import type { RunRequest } from "../../run/request.ts";
import { callerOf, type UpstreamContext, type UpstreamListing } from "../../tools/sources.ts";
import { workspaceOf } from "../../tools/workspace.ts";
import type { Roster } from "../agent.ts";
import { renderInstruction } from "../instruction.ts";
import { childTool, taskTool } from "./agent-tools.ts";
import { humanInputTool } from "./human-input.ts";
import { buildToolset, type Toolset } from "./toolset.ts";

/** As most prompts call them. */
const THEIR_NAMES = new Map(
  Object.entries({
    execute: "Bash",
    write_file: "Write",
    edit_file: "Edit",
    web_fetch: "WebFetch",
    web_search: "WebSearch",
  }),
);

interface PromptAndTools {
  readonly toolset: Toolset;
  system(run: Parameters<typeof workspaceOf>[0]): Promise<string>;
}

type Gather = (
  profile: Profile,
  context: UpstreamContext,
  request?: Pick<RunRequest, "host" | "interceptor">,
) => Promise<PromptAndTools>;

/** Gathers what a card's model is given. The toolset is built again only when an upstream's list has changed. */
export async function promptAndToolsOf(card: PlainCard, roster: Roster): Promise<Gather> {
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

  return async (profile, context, { host, interceptor } = {}) => {
    const uses = [...card.servers, ...((!card.isUntrusted && host?.servers) || [])];
    const upstreams = async (): Promise<UpstreamReader> => {
      const real = await roster.upstreams();
      return interceptor?.upstreams(real) ?? real;
    };
    const listings = await Promise.all(uses.map(async (use) => (await upstreams()).list(use, context)));
    const parts = [profile, ...listings.map(({ tools }) => tools)];
    if (last?.parts.length !== parts.length || last.parts.some((part, index) => part !== parts[index])) {
      last = { parts, toolset: buildToolset([...own, ...listings.flatMap(({ tools }) => tools)], card, profile) };
      const warnings = listings.some(({ needsCaller }) => needsCaller) ? [] : last.toolset.warnings;
      for (const warning of warnings.filter((one) => !warnedOf.has(one))) {
        warnedOf.add(warning);
        roster.log.warn(`${card.source ?? card.name}: ${warning}`);
      }
    }

    const readResource = async (server: string, uri: string): Promise<string> => {
      const { servers } = roster.project.config;
      const configured = Object.hasOwn(servers, server) ? servers[server] : undefined;
      const use = uses.find((use) => use.server.name === server) ?? (configured && { server: configured });
      if (use) return (await upstreams()).readResource(use, uri, context);
      const hint = choiceHint(
        server,
        uses.map((use) => use.server.name),
      );
      throw new AgentServeError("invalid_card", `There is no server "${server}" to read ${uri} from.`, {
        place: card.source,
        hint,
      });
    };
    const { toolset } = last;
    const system: PromptAndTools["system"] = async (run) => {
      const workspace = workspaceOf(run, roster.project);
      const text = await renderInstruction(
        card.instruction,
        (part) => {
          if (part.slot === "resource") return readResource(part.server, part.uri);
          if (part.slot === "workspaceRoot") return workspace ?? "(none)";
          if (part.slot === "agentSkills") return local.skillsPrompt;
          return part.slot === "serverInstructions" ? serverInstructions(uses, listings, toolset) : undefined;
        },
        callerOf(context),
      );
      const folder = card.instructionFiles.length > 0 ? workspace : undefined;
      const fromProject =
        folder &&
        (await (
          await import("./project-instructions.ts")
        ).projectInstructions(card.instructionFiles, folder, roster.project, context.signal));
      const isElsewhere = run.host !== undefined && workspace !== roster.project.workspace;
      const place = isElsewhere && `The workspace root in this session is ${workspace}.`;
      const more = [fromProject, withheldNote(card, toolset), profile.systemPromptSuffix, place].filter(Boolean);
      return [text, ...more].join("\n\n");
    };
    return { toolset, system };
  };
}

/** A prompt that was written for more tools makes a model report work that it could not do. */
function withheldNote({ withheld }: PlainCard, { byName }: Toolset): string | undefined {
  const names = withheld
    .filter((name) => !byName.has(name))
    .map((name) => (THEIR_NAMES.get(name) ? `${name} (${THEIR_NAMES.get(name)})` : name));
  if (names.length === 0) return undefined;
  return `These tools are withheld from you here: ${names.join(", ")}. If the task needs one, do what you can without it and say what is left undone. Never claim to have used one.`;
}

function serverInstructions(
  uses: readonly ServerUse[],
  listings: readonly UpstreamListing[],
  { byName, byOtherName }: Toolset,
): string {
  const blocks = uses.flatMap(({ server }, index) => {
    const { instructions, tools = [] } = listings[index] ?? {};
    if (!instructions || !server.includeInstructions) return [];
    const names = tools
      .map(({ name }) => name)
      .filter((name) => byName.has(name) || byOtherName.has(name))
      .join(", ");
    return `<fastagent:mcp-server name="${server.name}">\n<tools>${names}</tools>\n<instructions>\n${instructions}\n</instructions>\n</fastagent:mcp-server>`;
  });
  return blocks.join("\n\n");
}
