import { choiceHint } from "../base/errors.ts";
import type { AgentCard } from "./cards/card.ts";
import type { CardDraft } from "./cards/draft.ts";
import { linkCards } from "./cards/link-cards.ts";
import { summariseNotices } from "./cards/notices.ts";
import { itemsOf } from "./files/fields.ts";
import type { Problems } from "./files/problem.ts";
import type { Problem, Project } from "./project.ts";
import type { ProjectDraft } from "./read-project.ts";
import { cardsWithSecrets, hasConfinedWriter, laterSources } from "./sources.ts";

/** Fits the cards together, and sorts what is wrong into errors and warnings. */
export function assembleProject({ settings, drafts, applyFlags, ...reading }: ProjectDraft): Project {
  const { options, workspace, home, env, config, privateFiles, files } = settings;
  const problems = { errors: [...reading.problems.errors], warnings: [...reading.problems.warnings] };
  const all = applyFlags(drafts, problems);
  const linked = linkCards(all);
  const cards = withOneDefault(
    options.agents ? publishOnly(options.agents, linked.cards, settings, problems) : linked.cards,
    problems,
  );

  const used = new Set(all.flatMap(({ serverNames }) => serverNames).concat(itemsOf(options.servers)));
  const faults = [...all.flatMap(({ errors }) => errors), ...linked.errors];
  for (const [name, { errors, warnings }] of settings.serverProblems) {
    if (used.has(name)) faults.push(...errors);
    problems.warnings.push(...(used.has(name) ? warnings : errors));
  }
  if (
    options.skillsDir &&
    !cards.some((card) => card.type === "agent" && card.skillFolders.includes(settings.skillFolders[0] ?? ""))
  ) {
    const hint = "Check the folder, and put {{agentSkills}} in a card's instruction.";
    problems.warnings.push({
      file: "--skills-dir",
      code: "ignored_flag",
      message: "No agent gets these skills.",
      hint,
    });
  }
  const errors = problems.errors.concat(options.skipInvalid ? [] : faults);
  if (errors.length === 0 && !config.harnessApp && cards.every(({ toolOnly }) => toolOnly))
    errors.push(nothingToServe(all, cards));

  const served = new Set(cards.map(({ source }) => source));
  const good = drafts.flatMap((draft) =>
    draft.source && served.has(draft.source) ? [[draft.source, draft] as const] : [],
  );
  return {
    workspace,
    hasWorkspace: settings.hasWorkspace,
    home,
    env,
    config,
    cards,
    sandbox: options.sandbox ?? false,
    privateFiles: [...privateFiles, ...cardsWithSecrets(cards, config)],
    sources: new Map([...files.read, ...laterSources(cards, config)]),
    errors,
    warnings: [
      ...(options.skipInvalid ? faults : []),
      ...(options.skipInvalid || faults.length === 0 ? linked.leftOut : []),
      ...problems.warnings,
      ...all.flatMap(({ warnings }) => warnings),
      ...linked.warnings,
      ...summariseNotices(all.filter(({ card }) => card)),
    ],
    origin: {
      drafts: new Map(good),
      isFenced: hasConfinedWriter(cards, options.sandbox ?? false),
      isStale: () => files.changed(),
    },
  };
}

function publishOnly(
  patterns: readonly string[],
  cards: readonly AgentCard[],
  { config }: ProjectDraft["settings"],
  problems: Problems,
): AgentCard[] {
  const about = { file: "--agents", code: "no_agents" };
  if (config.harnessApp)
    problems.errors.push({ ...about, message: "It cannot choose among the tools of harness_app." });
  const names = cards.filter(({ toolOnly }) => !toolOnly).map(({ name }) => name);
  const found = patterns.map((pattern) => {
    const source = pattern
      .replace(/[^\w*?]/g, "\\$&")
      .replace(/\*+/g, ".*")
      .replaceAll("?", ".");
    return { pattern, matches: names.filter((name) => new RegExp(`^${source}$`, "i").test(name)) };
  });
  const chosen = new Set(found.flatMap(({ matches }) => matches));
  for (const { pattern } of found.filter(({ matches }) => matches.length === 0)) {
    const problem = { ...about, message: `"${pattern}" matches no agent.`, hint: choiceHint(pattern, names) };
    problems[chosen.size === 0 ? "errors" : "warnings"].push(problem);
  }
  return cards.map((card) => (chosen.has(card.name) ? card : { ...card, toolOnly: true }));
}

function withOneDefault(cards: readonly AgentCard[], problems: Problems): AgentCard[] {
  const published = cards.filter(({ toolOnly }) => !toolOnly);
  const own = published.filter(({ isUntrusted }) => !isUntrusted);
  const candidates = own.length > 0 ? own : published;
  const [chosen = candidates[0], ...others] = candidates.filter(({ isDefault }) => isDefault);
  for (const { source: file } of others) {
    const message = `"${chosen?.name}" is the default agent, so "default" has no effect here.`;
    problems.warnings.push({ file, code: "ignored_field", message, hint: "Set it on one card only." });
  }
  return cards.map((card) => (card.isDefault === (card === chosen) ? card : { ...card, isDefault: card === chosen }));
}

function nothingToServe(drafts: readonly CardDraft[], cards: readonly AgentCard[]): Problem {
  const hint =
    drafts.length === 0
      ? 'A card is a .yaml file, or a .md file that starts with a "---" line.'
      : cards.length < drafts.length
        ? "Repair the cards that were left out."
        : 'Every card is "tool_only".';
  return { code: "no_agents", message: "There is no agent to serve.", hint };
}
