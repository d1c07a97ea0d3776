import { isJsonObject, type JsonObject } from "../../base/json.ts";
import type { CardContext } from "../cards/draft.ts";
import { fromClaudeServer } from "../config/claude-servers.ts";
import { expandVariables } from "../config/variables.ts";
import { fold } from "../files/yaml-document.ts";
import { DISPLAY_FIELDS, IDLE_FIELDS, isSwitches } from "./dialect.ts";
import { NO_CHOICE, usableModel } from "./foreign-model.ts";
import { ALL_TOOLS, builtinToolsOf, namesIn, upstreamToolOf } from "./foreign-tools.ts";

/** The fields of a Claude Code or Copilot file, as those of a card of ours. Fields of ours in it are kept. */
export function fromForeign(data: JsonObject, name: string, context: CardContext): JsonObject {
  const { notices, settings } = context;
  const rest = new Map(Object.entries(data).map(([key, value]) => [fold(key), { key, value }]));
  const take = (field: string): unknown => {
    const value = rest.get(fold(field))?.value;
    rest.delete(fold(field));
    return value ?? undefined;
  };
  for (const field of DISPLAY_FIELDS) take(field);
  for (const item of [...IDLE_FIELDS, "type"]) if (take(item)) notices.push({ code: "ignored_field", item });

  const shownName = take("name");
  const maxTurns = take("maxTurns");
  const skills = listOf(take("skills"), "skills", context);
  const mapped = {
    ...toolFields(take("tools"), take("disallowedTools"), take("mcpServers"), context),
    title: typeof shownName === "string" && shownName.trim() && shownName.trim() !== name ? shownName : undefined,
    description: take("description") || undefined,
    model: modelOf(expand({ model: take("model") }, context).model, context),
    agents: listOf(take("agents"), "agents", context)?.filter((agent) => agent !== "*"),
    skills: skills?.length ? settings.skillFolders.filter((folder) => context.files.isFolder(folder)) : undefined,
    request_params: maxTurns === undefined ? undefined : { max_iterations: maxTurns },
  };
  const ours = Object.fromEntries([...rest.values()].map(({ key, value }) => [key, value]));
  const kept = Object.entries(mapped).filter(([key, value]) => value !== undefined && !rest.has(fold(key)));
  return { ...Object.fromEntries(kept), ...expand(ours, context) };
}

/** Lets the operator's model stand in for a Claude model that has no key. With no such model the call names the key. */
export function softenModel(data: JsonObject, context: CardContext): JsonObject {
  const { flag, configured } = context.settings.models;
  if (!flag && !configured) return data;
  const entries = Object.entries(data).map(([key, value]) => [
    key,
    fold(key) === "model" ? modelOf(value, context) : value,
  ]);
  return Object.fromEntries(entries);
}

function expand(block: JsonObject, { folder, settings, report }: CardContext): JsonObject {
  return folder ? (expandVariables(block, settings.env, report) as JsonObject) : block;
}

function listOf(value: unknown, field: string, { report }: CardContext): string[] | undefined {
  if (value === undefined) return undefined;
  // A comma inside brackets belongs to one item, as in `Bash(git add, git commit)`.
  const items: unknown = typeof value === "string" ? (value.match(/(?:\([^()]*\)|[^,])+/g) ?? []) : value;
  if (Array.isArray(items) && items.every((item) => typeof item === "string")) {
    return items.map((item) => item.trim()).filter(Boolean);
  }
  report.error([field], "invalid_field", `"${field}" must be a list of names.`);
  return [];
}

function modelOf(value: unknown, context: CardContext): string | undefined {
  const listed = listOf(typeof value === "string" ? value.split("|") : value, "model", context) ?? [];
  const choices = listed
    .map((choice) => choice.replace(/^["']|["']$/g, ""))
    .filter((choice) => !NO_CHOICE.test(choice));
  const model = choices.map((choice) => usableModel(choice, context.settings)).find(Boolean);
  if (!model && choices[0] && !context.settings.models.forced)
    context.notices.push({ code: "unavailable_model", item: choices[0] });
  return model;
}

function toolFields(tools: unknown, disallowed: unknown, declared: unknown, context: CardContext): JsonObject {
  const { settings, notices } = context;
  const switched = (on: boolean): string[] =>
    isSwitches(tools) ? Object.keys(tools).filter((name) => tools[name] === on) : [];
  const listed = isSwitches(tools)
    ? switched(true).length > 0
      ? switched(true)
      : undefined
    : listOf(tools, "tools", context)?.flatMap(namesIn);
  const denied = [...switched(false), ...(listOf(disallowed, "disallowedTools", context)?.flatMap(namesIn) ?? [])].map(
    (name) => name.replace(/\(.*/s, ""),
  );
  const { own, globs } = declaredServers(declared, context);
  const builtin = new Set(listed ? [] : ALL_TOOLS);
  const narrowed = new Map<string, string[]>();
  let asksUser = false;

  for (const item of listed ?? []) {
    // `Bash(git:*)` allows some commands only. We cannot hold it to those, so it is not granted.
    const mapped = builtinToolsOf(item.replace(/^(Task|Agent)\(.*/s, "$1"));
    const { server, glob } = upstreamToolOf(item);
    if (mapped) for (const tool of mapped) builtin.add(tool);
    else if (/^(AskUserQuestion|vscode\/askQuestions)$/.test(item)) asksUser = true;
    else if (globs.has(server) || settings.serverProblems.has(server))
      narrowed.set(server, [...(narrowed.get(server) ?? []), glob]);
    else notices.push({ code: "unavailable_tools", item });
  }
  for (const [server, wanted] of narrowed) if (!globs.has(server) || !wanted.includes("*")) globs.set(server, wanted);
  for (const item of denied) {
    for (const tool of builtinToolsOf(item) ?? []) builtin.delete(tool);
    const { server, glob } = upstreamToolOf(item);
    const [isServer, isTool] = [matcherOf(server), matcherOf(glob)];
    for (const [name, allowed] of globs) {
      if (isServer(name))
        globs.set(
          name,
          allowed.filter((tool) => !isTool(tool) && !tool.includes("*")),
        );
    }
  }
  return {
    builtin_tools: [...builtin],
    filesystem: "workspace",
    human_input: asksUser,
    servers: [...globs.keys()].filter((server) => !Object.hasOwn(own, server)),
    mcp_connect: own,
    tools: Object.fromEntries([...globs].filter(([, allowed]) => !allowed.includes("*"))),
  };
}

/** Takes out more than the glob does if it has several stars, which is the safe mistake. */
function matcherOf(glob: string): (name: string) => boolean {
  const [start = "", ...rest] = glob.split("*");
  return (name) => (rest.length === 0 ? name === glob : name.startsWith(start) && name.endsWith(rest.at(-1) ?? ""));
}

/** The servers that the file defines or names, and the tools that it allows of each. */
function declaredServers(declared: unknown, context: CardContext): { own: JsonObject; globs: Map<string, string[]> } {
  const own = new Map<string, unknown>();
  const globs = new Map<string, string[]>();
  for (const entry of [declared ?? []].flat()) {
    if (typeof entry === "string" && context.settings.serverProblems.has(entry)) globs.set(entry, ["*"]);
    else if (typeof entry === "string") context.notices.push({ code: "unavailable_tools", item: entry });
    for (const [name, block] of Object.entries(isJsonObject(entry) ? entry : {})) {
      const { tools, description: _, ...server } = isJsonObject(block) ? block : {};
      const written = JSON.stringify(fromClaudeServer(server))
        .replace(/\$\{\{ *(?:secrets|vars?|env)\.(\w+) *\}\}|\$\{env:(\w+)\}|\$([A-Z_][A-Z\d_]*)/g, "$${$1$2$3}")
        .replace(/:"(COPILOT_MCP_\w+)"/g, ':"$${$1}"');
      const { mcpServers } = expand({ mcpServers: JSON.parse(written) }, context);
      // A file is often shared with its address still to be filled in, and its author's tool starts without the server.
      if (isJsonObject(mcpServers) && typeof mcpServers.url === "string" && !URL.canParse(mcpServers.url)) {
        context.notices.push({ code: "unavailable_tools", item: name });
        continue;
      }
      own.set(name, mcpServers);
      globs.set(name, listOf(tools, "mcpServers", context) ?? ["*"]);
    }
  }
  return { own: Object.fromEntries(own), globs };
}
