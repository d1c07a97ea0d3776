import { dirname } from "node:path";
import { AgentServeError } from "../base/errors.ts";
import { type CardFile, findCardFiles } from "./card-files.ts";
import type { CardDraft } from "./cards/draft.ts";
import { flagServers, withServers } from "./config/flag-servers.ts";
import { loadSettings } from "./config/load-settings.ts";
import type { Settings } from "./config/settings.ts";
import { CLAUDE_CODE } from "./dialects/dialect.ts";
import { SourceFiles } from "./files/files.ts";
import { noProblems, type Problems } from "./files/problem.ts";
import { flagAgents, selectedDraft, withFlagTools } from "./flag-agents.ts";
import { parseCard } from "./parse-card.ts";
import type { Problem, ProjectOptions } from "./project.ts";
import { readCard } from "./read-card.ts";

// Enough for downloads to overlap, and few enough that each card's syntax tree is freed young.
const AT_ONCE = 16;
const LEAST_COMPANY = 3;

/** Each card by itself, before it is known whether they fit together. */
export interface ProjectDraft {
  readonly settings: Settings;
  /** Those of the config and the flags, which `--skip-invalid` does not excuse. */
  readonly problems: Problems;
  readonly drafts: readonly CardDraft[];
  /** Gives the flags' servers and card tools to the agent that they are for, which may be a new one. */
  applyFlags(drafts: readonly CardDraft[], problems: Problems): readonly CardDraft[];
}

/** A file in `known` was a card before, so it is broken rather than no card if it has lost its front matter. */
export async function readProject(
  options: ProjectOptions,
  workspace: string,
  known?: ReadonlyMap<string, unknown>,
  files: SourceFiles = new SourceFiles(),
): Promise<ProjectDraft> {
  const problems = noProblems();
  const configured = await loadSettings(options, workspace, problems, files);
  const servers = flagServers(configured, problems);
  const settings = withServers(configured, servers);
  const found = await findCardFiles(settings, problems);
  const tasks = [
    ...found.map((file) => () => readCard({ ...file, isNamed: file.isNamed || !!known?.has(file.source) }, settings)),
    ...(options.definitions ?? []).map((data) => () => parseCard({ data }, settings)),
  ];
  const read: (CardDraft | Problem | undefined)[] = [];
  while (read.length < tasks.length) {
    read.push(...(await Promise.all(tasks.slice(read.length, read.length + AT_ONCE).map((task) => task()))));
  }
  const drafts = await withClaudesByCompany(
    read.flatMap((draft) => (draft && "name" in draft ? draft : [])),
    new Map(found.map((file) => [file.source, file])),
    settings,
  );
  for (const skipped of read) if (skipped && "message" in skipped) problems.warnings.push(skipped);
  if (drafts.length > 0 && options.model?.includes(",")) {
    const hint = 'Name one model, or write a card of "type: parallel".';
    throw new AgentServeError("usage", "Several models cannot be used with cards.", { place: "--model", hint });
  }

  const hasCardTools = drafts.some(({ isCardTool }) => isCardTool);
  const hasAgents = drafts.some(({ isCardTool }) => !isCardTool) || !!settings.options.agentCards?.length;
  const needsAgent = !hasAgents || hasCardTools || servers.length > 0 || !!options.instruction;
  const made = needsAgent ? await flagAgents(settings, servers, problems) : [];

  const unused = Object.keys(settings.config.servers);
  if (!hasAgents && !hasCardTools && servers.length === 0 && unused.length > 0) {
    const hint = `Pass --servers ${unused.join(",")}, or name them in a card.`;
    problems.warnings.push({ code: "unused_servers", message: "No agent uses the config's servers.", hint });
  }

  const applyFlags: ProjectDraft["applyFlags"] = (all, found) => {
    if (!made[0] || made.length > 1) return [...all, ...made];
    const agents = all.filter(({ isCardTool, confinedTo }) => !isCardTool && !confinedTo);
    const selected = selectedDraft(agents, made[0].name, !!options.instruction) ?? made[0];
    const file = selected.source;
    if (options.instruction && selected !== made[0]) {
      const message = `This card is also called "${selected.name}", and keeps its own instruction.`;
      found.errors.push({ file, code: "duplicate_name", message, hint: "Rename the file given to --instruction." });
    }
    if (selected.card && selected.card.type !== "agent") {
      const message = `A ${selected.card.type} card cannot take the servers and card tools of the flags.`;
      found.errors.push({
        file,
        code: "invalid_card",
        message,
        hint: `Call it something other than "${selected.name}".`,
      });
    }
    const tools = all.filter(({ isCardTool }) => isCardTool).map(({ name }) => name);
    const card = selected.card?.type === "agent" ? withFlagTools(selected.card, servers, tools) : selected.card;
    // A card tool that is left out does not take the agent with it.
    const changed = { ...selected, card, optionalMembers: [...selected.optionalMembers, ...tools] };
    return selected === made[0] ? [...all, changed] : all.map((draft) => (draft === selected ? changed : draft));
  };
  return { settings, problems, drafts, applyFlags };
}

/** Collections of Claude Code's files are copied to any folder, and many of them could be anybody's. */
async function withClaudesByCompany(
  drafts: readonly CardDraft[],
  files: ReadonlyMap<string, CardFile>,
  settings: Settings,
): Promise<CardDraft[]> {
  const folders = new Map<string, { claudes: number; others: number }>();
  for (const { source = "", card, mayBeClaudes } of drafts) {
    const counts = folders.get(dirname(source)) ?? { claudes: 0, others: 0 };
    const product = card?.type === "agent" ? card.foreign?.product : undefined;
    if (product === CLAUDE_CODE.product) counts.claudes++;
    else if (card && !product && !mayBeClaudes) counts.others++;
    folders.set(dirname(source), counts);
  }
  const settled: CardDraft[] = [];
  for (const draft of drafts) {
    const { source = "" } = draft;
    const file = files.get(source);
    const { claudes = 0, others = 0 } = folders.get(dirname(source)) ?? {};
    const isClaudes = draft.mayBeClaudes && claudes >= LEAST_COMPANY && others === 0;
    const again = isClaudes && file && (await readCard({ ...file, isNamed: true, isAmongClaudes: true }, settings));
    settled.push(again && "name" in again ? again : draft);
  }
  return settled;
}
