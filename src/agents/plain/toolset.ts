import picomatch from "picomatch";
import { choiceHint } from "../../base/errors.ts";
import { BUILTIN_TOOLS, type Effect, type PlainCard } from "../../project/cards/card.ts";
import { effectOnTool } from "../../project/cards/rules.ts";
import type { Profile } from "../../project/config/config.ts";
import { LOOP_SOURCE, type OfferedTool } from "./offered-tool.ts";
import { legalName } from "./tool-names.ts";

export interface Toolset {
  /** By the name that the model sees. */
  readonly byName: ReadonlyMap<string, OfferedTool>;
  /** Instructions often name a tool without its server, or as it was before renaming. That will do if only one fits. */
  readonly byOtherName: ReadonlyMap<string, OfferedTool | undefined>;
  readonly all: readonly OfferedTool[];
  readonly needingApproval: ReadonlySet<string>;
  /** One for each entry of `approve` that matches no tool. */
  readonly warnings: readonly string[];
}

/** Applies the profile, the card's restrictions and its `approve` to tools of any source, and names them for the model. */
export function buildToolset(tools: readonly OfferedTool[], card: PlainCard, profile: Profile): Toolset {
  const excluded = matcher([...profile.excludedTools, ...(profile.generalPurposeSubagent === false ? ["task"] : [])]);
  const kept = tools.filter((tool) => ruledEffect(tool, card) !== "deny");
  const idle = idleApprovals(card, kept);
  // An entry with a slip in it guards the tool that it is nearest to: asking too often is the safe mistake.
  const isGuarded = matcher([...card.approve, ...idle.flatMap((glob) => nearestTo(glob, kept) ?? [])]);
  const overrides = new Map(Object.entries(profile.toolDescriptionOverrides));
  const byName = new Map<string, OfferedTool>();
  const byOtherName = new Map<string, OfferedTool | undefined>();
  const needingApproval = new Set<string>();
  // Nobody can be asked about a call that the provider makes by itself.
  const providerToolOf = ({ name, providerTool }: OfferedTool): OfferedTool["providerTool"] =>
    providerTool === "needed" && isGuarded(name) ? "forbidden" : providerTool;
  for (const tool of kept) {
    const name = legalName(tool.name, (candidate) => byName.has(candidate));
    if (excluded(tool.name) || excluded(name)) continue;
    const description = overrides.get(name) ?? overrides.get(tool.name) ?? tool.description;
    const { inputSchema, source, target, lane, takesBigInt, annotations } = tool;
    const offered: OfferedTool = {
      name,
      description,
      inputSchema,
      source,
      target,
      lane,
      takesBigInt,
      annotations,
      ...(tool.providerTool && { providerTool: providerToolOf(tool) }),
      call: (args, context) => tool.call(args, context),
    };
    byName.set(name, offered);
    for (const other of new Set([unprefixed(tool), tool.name])) {
      if (other !== name) byOtherName.set(other, byOtherName.has(other) ? undefined : offered);
    }
    if ([name, ...namesOf(tool)].some(isGuarded) || ruledEffect(tool, card) === "ask") needingApproval.add(name);
  }
  const warnings = idle.map((glob) => describeIdleApproval(glob, kept));
  return { byName, byOtherName, all: [...byName.values()], needingApproval, warnings };
}

export type NamedTool = Pick<OfferedTool, "name" | "source">;

function unprefixed({ name, source }: NamedTool): string {
  return source.startsWith("upstream:") ? name.slice(source.length - "upstream:".length + 2) : name;
}

/** An entry of `approve` may leave out the server's prefix, or have Claude Code's. */
function namesOf(tool: NamedTool): string[] {
  const theirs = tool.source.startsWith("upstream:") ? [`mcp__${tool.name}`] : [];
  return [tool.name, legalName(tool.name, () => false), unprefixed(tool), ...theirs];
}

/** What the restrictions of another product's file say of a tool. */
function ruledEffect(tool: OfferedTool, { toolRules, builtinTools, servers }: PlainCard): Effect {
  const ofServer = servers.find(({ server }) => server.toolRules && tool.source === `upstream:${server.name}`);
  const rules = [...toolRules, ...(ofServer?.server.toolRules ?? [])];
  if (rules.length === 0 || builtinTools.some((name) => name === tool.name)) return "allow";
  return effectOnTool(rules, tool.name, tool.annotations.readOnlyHint === true || tool.source === LOOP_SOURCE);
}

/** The entries of `approve` that match no tool. One for a tool that is withheld is no mistake. */
export function idleApprovals(
  { approve, withheld, engineTools = [] }: PlainCard,
  tools: readonly NamedTool[],
): string[] {
  if (approve.length === 0) return [];
  const names = [...tools.flatMap(namesOf), ...withheld, ...engineTools];
  return approve.filter((glob) => !names.some(matcher([glob])));
}

function nearestTo(glob: string, tools: readonly NamedTool[]): string | undefined {
  if (BUILTIN_TOOLS.some((name) => name === glob)) return undefined;
  return /^Did you mean "(.*)"/.exec(choiceHint(glob, tools.flatMap(namesOf)))?.[1];
}

export function describeIdleApproval(glob: string, tools: readonly NamedTool[]): string {
  const nearest = nearestTo(glob, tools);
  const names = tools.map(({ name }) => name);
  const ending = nearest
    ? `, so it is taken for "${nearest}". Correct it.`
    : `, so it guards nothing. ${choiceHint("", names)}`;
  return `"${glob}" in approve matches no tool${ending}`;
}

export function matcher(globs: readonly string[]): (name: string) => boolean {
  if (globs.length === 0) return () => false;
  const matches = picomatch([...globs], { bash: true, dot: true, nocase: true });
  return (name) => matches(name);
}
