import { dirname, join } from "node:path";
import { isJsonObject, type JsonObject } from "../../base/json.ts";
import type { BuiltinTool } from "../cards/card.ts";
import type { CardContext, NamedInput, Restrictions } from "../cards/draft.ts";
import { readFrontMatter } from "../cards/front-matter.ts";
import { effectOnTool, matchesPattern } from "../cards/rules.ts";
import { expandVariables } from "../config/variables.ts";
import { asText, fieldOf, itemsOf, withoutUnset } from "../files/fields.ts";
import { resolvePath } from "../files/files.ts";
import { reportThrown } from "../files/problem.ts";
import { fold } from "../files/yaml-document.ts";
import { type AgentServer, agentServers, pluginPlaces } from "./agent-servers.ts";
import {
  CODEX,
  DISPLAY_FIELDS,
  type Dialect,
  IDLE_FIELDS,
  isSwitches,
  KIRO,
  MISSED_FIELDS,
  OPENCODE,
  pluginOf,
  RESTRICTING_FIELDS,
} from "./dialect.ts";
import { modelOf } from "./foreign-model.ts";
import {
  ALL_TOOLS,
  ASKING_TOOLS,
  builtinToolsOf,
  isEditorTool,
  JOB_TOOLS,
  kiroName,
  listOf,
  SKILL_TOOLS,
  splitSpecifier,
  toolsIn,
  upstreamToolOf,
} from "./foreign-tools.ts";
import { restrictionsOf } from "./restrictions.ts";

/** Another product's file, with the fields of a card of ours. Fields of ours in it are kept. */
export async function fromForeign(input: NamedInput, dialect: Dialect, context: CardContext): Promise<NamedInput> {
  const { data, name, source = "" } = input;
  const { notices, report, files, folder } = context;
  const rest = new Map(Object.entries(data).map(([key, value]) => [fold(key), { key, value }]));
  /** The value under the first of these names that has one. */
  const take = (...fields: string[]): unknown => {
    const values = fields.map((field) => rest.get(fold(field))?.value);
    for (const field of fields) rest.delete(fold(field));
    return values.find((value) => value !== undefined && value !== null);
  };
  const shownName = take("display_name") ?? fieldOf(data, "name");
  for (const item of IDLE_FIELDS) if (take(item)) notices.push({ code: "ignored_field", item });
  for (const item of MISSED_FIELDS) {
    const value = take(item);
    const isSet = item === "infer" ? value === false : isJsonObject(value) ? Object.keys(value).length > 0 : !!value;
    if (isSet) notices.push({ code: "missed_field", item });
  }
  take("name", "disable", "disabled", "web_search", "features", ...DISPLAY_FIELDS, ...RESTRICTING_FIELDS);
  // Other products use the word for settings of their own.
  const memory = take("memory");
  const isOurMemory = /^(true|false|user|project|local|shared)$/i.test(asText(memory));
  if (memory && !isOurMemory) notices.push({ code: "missed_field", item: "memory" });
  if (asText(take("kind")) === "remote") {
    report.error(["kind"], "invalid_field", "This is a remote agent.", 'Write a card with "type: a2a" and its "url".');
  }

  const plugin = folder && pluginOf(source, files);
  // Such as `.claude`, which need not lie in the workspace.
  const root = plugin || (folder && /^(.*)[/\\]agents?[/\\]/.exec(source)?.[1]);
  const inKiro =
    take("includeMcpJson", "useLegacyMcpJson") === true && root ? [join(root, "settings", "mcp.json")] : [];
  const inPlugin = plugin ? await pluginPlaces(plugin, context) : { serverFiles: [], skillFolders: [] };
  const servers = await agentServers(take("mcpServers"), [...inKiro, ...inPlugin.serverFiles], plugin, context);
  // Kiro's only spares a question. Elsewhere it is the name that skills and commands have for `tools`.
  const allowed = take("allowedTools");
  const listed = listedTools(take("tools") ?? (dialect === KIRO ? undefined : allowed), dialect, context);
  const resources = dialect === KIRO ? [take("resources") ?? []].flat().map(asText) : [];

  const named = take("skills");
  const preloaded = isJsonObject(named) ? [] : (listOf(named, "skills", report) ?? []);
  const mayReadSkills = !listed || listed.some((tool) => tool === "*" || SKILL_TOOLS.test(splitSpecifier(tool).name));
  const hasSkills = mayReadSkills || preloaded.length > 0 || resources.some((one) => one.startsWith("skill://"));
  const ownSkills = root ? [join(root, "skills"), ...inPlugin.skillFolders] : [];
  const skillFolders = [...new Set([...context.settings.skillFolders, ...ownSkills])].filter(
    (path) => hasSkills && files.isFolder(path),
  );
  const prompt = await promptOf(take("developer_instructions", "prompt", "system"), context);
  const body = [prompt, input.body?.trim(), ...(await skillTexts(preloaded, skillFolders, context))]
    .filter(Boolean)
    .join("\n\n");

  const known = [...new Set([...servers.keys(), ...context.settings.serverProblems.keys()])];
  const restrictions = restrictionsOf(data, dialect, known, context);
  const minutes = take("timeout_mins");
  const mapped = {
    ...toolFields(listed, servers, restrictions.toolRules, context),
    title: typeof shownName === "string" && shownName.trim() && shownName.trim() !== name ? shownName : undefined,
    description: take("description") || undefined,
    model: modelOf(expand({ model: take("model") }, context).model, context),
    agents: listOf(take("agents"), "agents", report)?.filter((agent) => agent !== "*"),
    skills: skillFolders.length > 0 ? skillFolders : undefined,
    memory: isOurMemory ? memory : undefined,
    project_instructions: true,
    budget: minutes === undefined ? undefined : { seconds: Number(minutes) * 60 },
    request_params: withoutUnset({
      max_iterations: take("maxTurns", "steps", "maxSteps"),
      temperature: take("temperature"),
      top_p: take("top_p"),
    }),
  };
  const ours = expand(Object.fromEntries([...rest.values()].map(({ key, value }) => [key, value])), context);
  const fields = new Map<string, [string, unknown]>(
    Object.entries(withoutUnset(mapped)).map(([key, value]) => [fold(key), [key, value]]),
  );
  for (const [key, value] of Object.entries(ours)) {
    const under = fields.get(fold(key))?.[1];
    fields.set(fold(key), [key, isJsonObject(under) && isJsonObject(value) ? { ...under, ...value } : value]);
  }
  const guarded = itemsOf(fieldOf(ours, "approve")).flatMap(
    (entry) => (entry !== "*" && builtinToolsOf(entry)) || entry,
  );
  if (guarded.length > 0) fields.set("approve", ["approve", guarded]);
  const attached = resources.flatMap((resource) => /^file:\/\/(?:\.\/)?(.+)/.exec(resource)?.[1] ?? []);
  for (const resource of resources.filter((one) => !/^(file|skill):\/\//.test(one))) {
    notices.push({ code: "missed_field", item: `resources (${resource.slice(0, 40)})` });
  }
  return {
    ...input,
    data: Object.fromEntries(fields.values()),
    body:
      body === input.body?.trim() && !plugin
        ? input.body
        : body.replaceAll("${CLAUDE_PLUGIN_ROOT}", (text) => plugin || text),
    foreign: { product: dialect.product, instructionFiles: [...dialect.instructionFiles, ...attached] },
    restrictions,
  };
}

/** A card of ours on which somebody has written another product's restrictions. */
export function withRestrictions(input: NamedInput, context: CardContext): NamedInput {
  const isTheirs = ([key]: [string, unknown]): boolean => RESTRICTING_FIELDS.some((field) => fold(field) === fold(key));
  const entries = Object.entries(input.data);
  // `hooks` also stays, to be warned of: it may be a slip for `tool_hooks`.
  const theirs = { ...Object.fromEntries(entries.filter(isTheirs)), hooks: fieldOf(input.data, "hooks") };
  return {
    ...input,
    data: Object.fromEntries(entries.filter((entry) => !isTheirs(entry))),
    restrictions: restrictionsOf(theirs, undefined, [...context.settings.serverProblems.keys()], context),
  };
}

function expand(block: JsonObject, { folder, settings, report }: CardContext): JsonObject {
  return folder ? (expandVariables(block, settings.env, report) as JsonObject) : block;
}

/** Codex, Kiro and OpenCode have the prompt in a field, and the last two may name a file there. */
async function promptOf(value: unknown, { folder, files, settings, report }: CardContext): Promise<string | undefined> {
  if (value === undefined) return undefined;
  const [, kiro, openCode] = /^(?:file:\/\/(.+)|\{file:(.+)\})$/.exec(asText(value)) ?? [];
  const path = kiro ?? openCode;
  if (!path || !folder) return asText(value).replace(/\r\n?/g, "\n");
  const places = [folder, dirname(folder), settings.workspace].map((from) => resolvePath(from, path));
  try {
    return await files.text(
      places.find((place) => files.isFile(place)) ?? resolvePath(folder, path),
      settings.cardLimit,
    );
  } catch (thrown) {
    reportThrown(report, ["prompt"], "missing_file", thrown, path);
    return undefined;
  }
}

/** Claude Code starts an agent with the whole text of the skills that it names. */
async function skillTexts(
  names: readonly string[],
  folders: readonly string[],
  context: CardContext,
): Promise<string[]> {
  const { files, settings, notices, report } = context;
  const paths = (names.length > 0 ? folders : []).flatMap((folder) => files.listIfReadable(folder, /^[^.]/));
  const skillFiles = paths.flatMap((path) => files.listIfReadable(path, /^skill\.md$/i)).reverse();
  const texts: string[] = [];
  for (const written of names) {
    const name = written.replace(/^.*:/, "").toLowerCase();
    const isInFolder = (file: string): boolean => dirname(file).toLowerCase().split(/[/\\]/).at(-1) === name;
    let found: string | undefined;
    for (const file of skillFiles.some(isInFolder) ? skillFiles.filter(isInFolder) : skillFiles) {
      const text = await files
        .text(file, settings.cardLimit)
        .catch(
          (thrown: unknown) =>
            void reportThrown({ ...report, error: report.warn }, ["skills"], "unreadable", thrown, file),
        );
      const parts = text ? readFrontMatter(text) : undefined;
      const { yaml = "", body = text } = parts && "yaml" in parts ? parts : {};
      const isNamed = /^name: *["']?([^"'\n]+)/m.exec(yaml)?.[1]?.trim().toLowerCase() === name;
      if (body && (isInFolder(file) || isNamed))
        found ??= `<skill name="${name}" folder="${dirname(file)}">\n${body.trim()}\n</skill>`;
    }
    if (found) texts.push(found);
    else notices.push({ code: "missing_skills", item: written });
  }
  return texts;
}

/** Unset for a file that has every tool. */
function listedTools(tools: unknown, dialect: Dialect, { report }: CardContext): string[] | undefined {
  // Codex's are the settings of a few, and it has all the others.
  if (dialect === CODEX && isJsonObject(tools)) return undefined;
  if (!isSwitches(tools))
    return toolsIn(tools, "tools", report)?.map((name) => (dialect === KIRO ? kiroName(name) : name));
  const on = Object.keys(tools).filter((name) => tools[name]);
  // OpenCode has all that is not switched off.
  if (dialect === OPENCODE) return ["*", ...on.filter((name) => name !== "*")];
  return on.length > 0 ? on : undefined;
}

function toolFields(
  listed: readonly string[] | undefined,
  own: ReadonlyMap<string, AgentServer>,
  rules: Restrictions["toolRules"],
  context: CardContext,
): JsonObject {
  const { settings, notices } = context;
  const known = [...new Set([...own.keys(), ...settings.serverProblems.keys()])];
  const hasAll = !listed || listed.includes("*");
  const builtin = new Set<BuiltinTool>(hasAll ? ALL_TOOLS : []);
  const wanted = new Map<string, string[]>();
  const commands: string[] = [];
  let [asksUser, runsAnything] = [false, hasAll];

  for (const item of listed ?? []) {
    const { name, patterns } = splitSpecifier(item);
    const tools = builtinToolsOf(name);
    if (tools?.includes("execute")) {
      commands.push(...(patterns ?? []));
      runsAnything ||= !patterns && !JOB_TOOLS.test(name);
    } else if (tools && patterns && !tools.includes("task")) {
      // `Read(src/**)` allows some files only. We cannot hold it to those.
      for (const tool of tools) notices.push({ code: "unapplied_restriction", item, tool });
      continue;
    }
    // OpenCode writes `server_tool`.
    const prefix = known.find((one) => name.startsWith(`${one}_`) || name === `${one}*`);
    const found = upstreamToolOf(name, known);
    const { server, glob } =
      known.includes(found.server) || !prefix ? found : { server: prefix, glob: name.slice(prefix.length + 1) || "*" };
    const servers = known.filter((one) => matchesPattern(server, one));
    if (tools) for (const tool of tools) builtin.add(tool);
    else if (ASKING_TOOLS.test(name)) asksUser = true;
    else if (servers.length > 0) for (const one of servers) wanted.set(one, [...(wanted.get(one) ?? []), glob]);
    else if (!SKILL_TOOLS.test(name) && server !== "*")
      notices.push({ code: isEditorTool(name) ? "editor_tools" : "unavailable_tools", item });
  }

  const globs = new Map(wanted);
  for (const [name, { tools, isShared }] of own) {
    const asked = wanted.get(name) ?? (hasAll || !isShared ? ["*"] : undefined);
    // Where the file narrows a server twice, a tool must be in both lists.
    const inBoth = (one: readonly string[], other: readonly string[]): string[] =>
      one.filter((tool) => other.some((glob) => matchesPattern(glob, tool)));
    if (asked) globs.set(name, [...new Set([...inBoth(asked, tools), ...inBoth(tools, asked)])]);
  }
  for (const [name, allowed] of globs) {
    const { needs = [], isUsable = true } = own.get(name) ?? {};
    for (const item of needs) notices.push({ code: "server_needs", item, ...(!isUsable && { tool: name }) });
    if (!isUsable) {
      if (needs.length === 0) notices.push({ code: "unavailable_tools", item: name });
      globs.delete(name);
      continue;
    }
    // Whether a tool only reads is known once it is listed, when the rules are applied again.
    const isDenied = (tool: string): boolean => effectOnTool(rules, `${name}__${tool}`, true) === "deny";
    globs.set(
      name,
      allowed.filter((tool) => tool.includes("*") || !isDenied(tool)),
    );
  }
  const blockOf = (name: string): unknown => own.get(name)?.block;
  return {
    builtin_tools: [...builtin],
    shell_allow: builtin.has("execute") && !runsAnything ? commands : undefined,
    filesystem: "workspace",
    human_input: asksUser,
    servers: [...globs.keys()].filter((name) => !blockOf(name)),
    mcp_connect: Object.fromEntries([...globs.keys()].filter(blockOf).map((name) => [name, blockOf(name)])),
    tools: Object.fromEntries([...globs].filter(([, allowed]) => !allowed.includes("*"))),
  };
}
