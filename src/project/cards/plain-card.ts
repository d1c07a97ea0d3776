import { isEngine } from "../config/engines.ts";
import { resolveModel } from "../config/model-references.ts";
import { parseModuleRef } from "../config/module-ref.ts";
import { resolvePath } from "../files/files.ts";
import { type Path, reportUnder, warnOfIdleFields } from "../files/problem.ts";
import type { CardBase, Instruction, ModuleRef, PlainCard, Rule } from "./card.ts";
import type { CardFields } from "./card-schema.ts";
import { cardServers } from "./card-servers.ts";
import type { NamedInput } from "./draft.ts";
import { type CardContext, isUntrusted, localFolder, startsOf } from "./draft.ts";
import { grantToEngine, grantTools } from "./grants.ts";
import { httpToolSpecs } from "./http/tool-specs.ts";
import { knowledgeOf } from "./knowledge.ts";
import { modelCard } from "./model-card.ts";

const IDLE_FIELDS = {
  harness_tools: "There are no slash_command and get_resource tools. Use {{resource:<server>:<uri>}}.",
  commands: 'Slash commands need Python. Write them in TypeScript as "function_tools".',
};

const INSTRUCTION_FILES = ["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"];

const SUBAGENTS_LINE = /^[ \t]*(?:fast-agent-subagents|<!-- *fast-agent-subagents *-->)[ \t]*$\n?/gm;

export async function plainCard(
  fields: CardFields<"agent">,
  base: CardBase,
  input: NamedInput,
  context: CardContext,
): Promise<PlainCard> {
  const { settings, report } = context;
  warnOfIdleFields(fields, IDLE_FIELDS, report);
  const servers = cardServers(fields, input, context);
  const serverNames = [...new Set([...fields.servers, ...servers.map(({ server }) => server.name)])];
  const model = await modelCard(fields, base, { ...input, type: "agent", serverNames }, context);
  const instruction = model.instruction.map((part) =>
    typeof part === "string" ? part.replace(SUBAGENTS_LINE, "") : part,
  );
  const subagents = instruction.some((part, at) => part !== model.instruction[at]);
  const subagentModel = resolveModel(
    settings.options.subagentModel ?? fields.subagent_model,
    settings.references,
    report,
    ["subagent_model"],
  );
  const { foreign, restrictions } = input;
  const granted = grantTools(fields, { subagents, isComplete: !!foreign, restrictions }, context);
  const hasEngine = [model.model, ...model.fallbackModels, subagentModel].some((one) => isEngine(one, settings.config));
  const engineTools =
    hasEngine && !isUntrusted(context) ? grantToEngine(fields, granted.builtinTools, input, context) : undefined;
  const asksOfCommands = restrictions?.commandRules.flat().some(({ effect }) => effect === "ask");
  const asked = [
    ...new Set([...granted.builtinTools, ...(granted.memory?.tools ?? []), ...(engineTools ?? [])]),
  ].filter((tool) => restrictions?.asked.includes(tool) || (tool === "execute" && asksOfCommands));
  return {
    ...model,
    ...granted,
    ...(engineTools && { engineTools }),
    commandRules: [...allowOnly(fields.shell_allow), ...(restrictions?.commandRules ?? [])],
    toolRules: restrictions?.toolRules ?? [],
    hasReadOnlyShell: restrictions?.isReadOnly ?? false,
    instructionFiles: fields.project_instructions ? (foreign?.instructionFiles ?? INSTRUCTION_FILES) : [],
    foreign: foreign && { product: foreign.product, notices: context.notices },
    ...withSkills(fields.skills, instruction, input, context),
    type: "agent",
    servers,
    functionTools: functionTools(fields, context),
    codeTools: !input.source && Array.isArray(input.data.code_tools) ? input.data.code_tools : [],
    httpTools: await httpToolSpecs(fields.http_tools, report),
    knowledge: knowledgeOf(fields, context),
    subagentModel: settings.models.forced ? undefined : subagentModel,
    hooks: hooks(fields, context),
    returnsToolFiles: fields.return_tool_files,
    toolSearch: fields.tool_search,
    trimToolHistory: fields.trim_tool_history,
    humanInput: fields.human_input,
    approve: [...fields.approve.map(unquoted), ...asked],
    agents: [...new Set(fields.agents)],
    historySource: fields.history_source,
    historyMergeTarget: fields.history_merge_target,
    maxParallel: fields.max_parallel,
    childTimeoutSeconds: fields.child_timeout_sec,
  };
}

/** YAML takes curly quotes, which editors put in by themselves, for part of the text. */
function unquoted(text: string): string {
  return text.replace(/^[“”„‘’‚«»`]\s*(.+?)\s*[“”‘’«»`"']$/s, "$1");
}

function allowOnly(patterns: readonly string[] | undefined): Rule[][] {
  const allowed = patterns?.map((pattern): Rule => ({ pattern: unquoted(pattern), effect: "allow" }));
  return allowed ? [[{ pattern: "*", effect: "deny" }, ...allowed]] : [];
}

function withSkills(
  named: readonly string[] | undefined,
  instruction: Instruction,
  { foreign }: NamedInput,
  context: CardContext,
): Pick<PlainCard, "skillFolders" | "instruction"> {
  const { settings, files, report } = context;
  // Those of a foreign file are the operator's usual folders, which it did not choose.
  if (named?.length && !foreign) localFolder(context, ["skills"]);
  const hasSlot = instruction.some((part) => typeof part !== "string" && part.slot === "agentSkills");
  const locate = (path: string): string =>
    startsOf(context)
      .map((start) => resolvePath(start, path))
      .reduce((best, place) => (!files.isFolder(best) && files.isFolder(place) ? place : best));
  const folders = named?.map(locate) ?? (hasSlot ? settings.skillFolders : []);
  const skillFolders = folders.filter((folder, at) => {
    const exists = files.isFolder(folder);
    if (named && !exists)
      report.warn(["skills", at], "missing_file", `There is no folder ${folder}.`, "The path starts at the workspace.");
    return exists;
  });
  const needsSlot = skillFolders.length > 0 && !hasSlot;
  return { skillFolders, instruction: needsSlot ? [...instruction, "\n\n", { slot: "agentSkills" }] : instruction };
}

function moduleAt(at: Path, written: string, context: CardContext): ModuleRef[] {
  const folder = localFolder(context, at);
  const ref = folder && parseModuleRef(written, [folder], context.files, reportUnder(context.report, ...at));
  return ref ? [ref] : [];
}

function functionTools(fields: CardFields<"agent">, context: CardContext): ModuleRef[] {
  return fields.function_tools.flatMap((item, at) => {
    if (typeof item === "string")
      return item.split(",").flatMap((one) => moduleAt(["function_tools", at], one.trim(), context));
    const { entrypoint, ...rest } = item;
    const hints = Object.fromEntries(Object.keys(rest).map((key) => [key, "Describe the tool with defineTool."]));
    warnOfIdleFields(rest, hints, reportUnder(context.report, "function_tools", at));
    return moduleAt(["function_tools", at], entrypoint, context);
  });
}

function hooks(fields: CardFields<"agent">, context: CardContext): PlainCard["hooks"] {
  const pairs = (["tool_hooks", "lifecycle_hooks"] as const).flatMap((block) =>
    Object.entries(fields[block] ?? {}).flatMap(([hook, written]) =>
      moduleAt([block, hook], written, context).map((ref) => [hook, ref]),
    ),
  );
  return Object.fromEntries(pairs);
}
