import { basename, extname } from "node:path";
import { AgentServeError } from "../base/errors.ts";
import type { JsonObject } from "../base/json.ts";
import type { PlainCard } from "./cards/card.ts";
import { toToolName } from "./cards/card-name.ts";
import type { CardDraft } from "./cards/draft.ts";
import type { ServerConfig } from "./config/config.ts";
import type { Settings } from "./config/settings.ts";
import { itemsOf } from "./files/fields.ts";
import { isUrl, resolveSource } from "./files/files.ts";
import { type Problems, reportThrown, reportTo } from "./files/problem.ts";
import { parseCard } from "./parse-card.ts";

/** The agents that flags alone describe. They are used where no card can take the flags' servers and tools. */
export async function flagAgents(
  settings: Settings,
  servers: readonly ServerConfig[],
  problems: Problems,
): Promise<CardDraft[]> {
  const { options, workspace, files } = settings;
  const source = options.instruction && resolveSource(workspace, options.instruction);
  let body = "";
  try {
    if (source) body = await files.text(source, settings.cardLimit);
  } catch (thrown) {
    reportThrown(
      reportTo(problems, () => ({ file: source })),
      [],
      "unreadable",
      thrown,
      options.instruction?.includes(" ") ? "--instruction takes a file, not the prompt itself" : "--instruction",
    );
    return [];
  }
  const make = (data: JsonObject, withFlags = true): Promise<CardDraft> =>
    parseCard({ data, ...(withFlags && { body, bodyFile: source || undefined, servers }) }, settings);
  if (!options.model?.includes(",")) {
    const stem = source && !isUrl(source) ? basename(source, extname(source)) : "agent";
    return [await make({ name: toToolName(stem) })];
  }
  const models = [...new Set(itemsOf(options.model))];
  if (models.includes("")) throw new AgentServeError("usage", "The list has an empty item.", { place: "--model" });
  return Promise.all([
    ...models.map((model) => make({ name: toToolName(model), model })),
    make({ name: "aggregate", model: "passthrough", instruction: "Repeat the answers.", subagents: false }, false),
    make(
      { name: "parallel", type: "parallel", fan_out: models.map(toToolName), fan_in: "aggregate", default: true },
      false,
    ),
  ]);
}

/** The card that gets the servers and card tools of the flags, if one can. */
export function selectedDraft(
  drafts: readonly CardDraft[],
  flagAgentName: string,
  hasInstruction: boolean,
): CardDraft | undefined {
  const named = drafts.find(({ name }) => name === flagAgentName);
  // No card takes another instruction, so one that is given always makes an agent.
  if (named || hasInstruction) return named;
  const published = drafts.filter(({ card }) => !card?.toolOnly);
  const chosen = published.length === 1 ? published[0] : published.find(({ card }) => card?.isDefault);
  return chosen?.card && chosen.card.type !== "agent" ? undefined : chosen;
}

export function withFlagTools(card: PlainCard, servers: readonly ServerConfig[], agents: readonly string[]): PlainCard {
  const added = servers.filter(({ name }) => !card.servers.some(({ server }) => server.name === name));
  return {
    ...card,
    servers: [...card.servers, ...added.map((server) => ({ server }))],
    agents: [...new Set([...card.agents, ...agents])],
  };
}
