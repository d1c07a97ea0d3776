import type { Log } from "../base/log.ts";
import { lacksSearch } from "../models/provider-tools.ts";
import type { AgentCard, PlainCard } from "../project/cards/card.ts";
import type { Notice } from "../project/cards/notices.ts";
import type { Project } from "../project/project.ts";
import { programsOnPath } from "../tools/shell/shell-program.ts";
import { someOf } from "./wording.ts";

/** How another product's agent does here, with these flags. */
export interface Verdict {
  readonly product: string;
  /** With none, it works as at home. */
  readonly lacks: readonly { readonly what: readonly string[]; readonly remedy: string }[];
  /** Differences that leave its job possible. */
  readonly notes: readonly string[];
}

const REMEDIES: Partial<Record<Notice["code"], (notice: Notice) => string>> = {
  withheld_tools: ({ item }) => (item === "execute" ? "pass --sandbox or --shell" : "pass --allow-write"),
  untrusted: () => "pass --trust-cards",
  withheld_web: () => "pass --allow-web",
  needs_sandbox: () => "pass --sandbox, which can hold it to the file's restriction",
  unavailable_tools: () => "define the MCP server, with --config-path",
  server_needs: ({ item, tool }) => (tool ? `set ${item}` : "set in the environment or in .env"),
  missing_skills: () => "pass --skills-dir with the folder of the skill",
  missed_field: () => "not supported",
  unapplied_restriction: ({ item }) => `withheld, as the restriction in ${item} cannot be applied`,
};

/** Gives nothing for a card of ours. */
export async function verdictOn(card: AgentCard, project: Project, log: Log): Promise<Verdict | undefined> {
  if (card.type !== "agent" || !card.foreign) return undefined;
  const { product, notices } = card.foreign;
  const lacks = new Map<string, Set<string>>();
  const lack = (what: string, remedy: string | undefined): void => {
    if (remedy) lacks.set(remedy, (lacks.get(remedy) ?? new Set<string>()).add(what));
  };
  for (const notice of notices) lack(notice.tool ?? notice.item, REMEDIES[notice.code]?.(notice));
  for (const { file, code, message } of [...project.warnings, ...project.errors]) {
    if (file !== card.source) continue;
    if (code === "unknown_agent") lack(`the agent ${/".*"/.exec(message)?.[0]}`, "add it with --agent-cards");
    if (code === "not_ready") lack("a model or a server that answers", "see its error");
  }
  if (await lacksSearch(card, { ...project, log }))
    lack("web_search", "use a model that can search, or set web.search in the config");
  if (lacksSandbox(card, project)) lack("execute", "--sandbox needs macOS, or Linux with bubblewrap");

  const noted = (code: Notice["code"], note: (items: string) => string): string[] => {
    const items = notices.filter((notice) => notice.code === code).map(({ item }) => item);
    return items.length > 0 ? [note(someOf(items))] : [];
  };
  return {
    product,
    lacks: [...lacks].map(([remedy, what]) => ({ what: [...what], remedy })),
    notes: [
      ...noted("unavailable_model", (model) => `Your default model stands in for ${model}.`),
      ...noted("editor_tools", (tools) => `Outside VS Code it has no ${tools}.`),
    ],
  };
}

function lacksSandbox({ builtinTools }: PlainCard, { sandbox, env }: Project): boolean {
  if (!sandbox || !builtinTools.includes("execute") || process.platform === "darwin") return false;
  return programsOnPath("bwrap", env.PATH).length === 0;
}

export function describeVerdict(name: string, { product, lacks, notes }: Verdict): string {
  const missing = lacks.map(({ what, remedy }) => `${someOf(what)} (${remedy})`).join("; ");
  return [`${name} (${product}): ${missing ? `lacks ${missing}` : "works as at home"}.`, ...notes].join(" ");
}
