import picomatch from "picomatch";
import type { PlainCard } from "../../project/cards/card.ts";
import type { Profile } from "../../project/config/config.ts";
import type { OfferedTool } from "./offered-tool.ts";
import { legalName } from "./tool-names.ts";

export interface Toolset {
  /** By the name that the model sees. */
  readonly byName: ReadonlyMap<string, OfferedTool>;
  /** Instructions often name a tool without its server, or as it was before renaming. That will do if only one fits. */
  readonly byOtherName: ReadonlyMap<string, OfferedTool | undefined>;
  readonly all: readonly OfferedTool[];
  readonly needingApproval: ReadonlySet<string>;
  /** The entries of `approve` that guard nothing. */
  readonly idleApprovals: readonly string[];
}

/** Applies the profile and the card's `approve` to tools of any source, and names them for the model. */
export function buildToolset(tools: readonly OfferedTool[], card: PlainCard, profile: Profile): Toolset {
  const excluded = matcher([...profile.excludedTools, ...(profile.generalPurposeSubagent === false ? ["task"] : [])]);
  const approvals = card.approve.map((glob) => ({ glob, matches: matcher([glob]) }));
  const idle = new Set(card.approve);
  const overrides = new Map(Object.entries(profile.toolDescriptionOverrides));
  const byName = new Map<string, OfferedTool>();
  const byOtherName = new Map<string, OfferedTool | undefined>();
  const needingApproval = new Set<string>();
  // Nobody can be asked about a call that the provider makes by itself.
  const providerToolOf = ({ name, providerTool }: OfferedTool): OfferedTool["providerTool"] =>
    providerTool === "needed" && approvals.some(({ matches }) => matches(name)) ? "forbidden" : providerTool;
  for (const tool of tools) {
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
    const unprefixed = source.startsWith("upstream:") ? tool.name.slice(source.length - "upstream:".length + 2) : name;
    for (const other of new Set([unprefixed, tool.name])) {
      if (other !== name) byOtherName.set(other, byOtherName.has(other) ? undefined : offered);
    }
    // A glob that leaves out the server's prefix still counts: asking too often is the safe mistake.
    for (const { glob, matches } of approvals) {
      if (![name, tool.name, unprefixed].some(matches)) continue;
      needingApproval.add(name);
      idle.delete(glob);
    }
  }
  return { byName, byOtherName, all: [...byName.values()], needingApproval, idleApprovals: [...idle] };
}

function matcher(globs: readonly string[]): (name: string) => boolean {
  if (globs.length === 0) return () => false;
  const matches = picomatch([...globs], { bash: true, dot: true, nocase: true });
  return (name) => matches(name);
}
