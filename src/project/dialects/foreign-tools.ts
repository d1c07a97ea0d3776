import { BUILTIN_TOOLS, type BuiltinTool } from "../cards/card.ts";
import type { Report } from "../files/problem.ts";
import { fold } from "../files/yaml-document.ts";

const SEARCH: readonly BuiltinTool[] = ["ls", "read_file", "glob", "grep"];
const EDIT: readonly BuiltinTool[] = ["write_file", "edit_file"];
const WEB: readonly BuiltinTool[] = ["web_fetch", "web_search"];

/** What a file gets that lists no tools, before the operator's flags have their say. */
export const ALL_TOOLS: readonly BuiltinTool[] = [...SEARCH, ...EDIT, "execute", ...WEB];

/** These only look after a command that another tool has started. */
export const JOB_TOOLS = /^(execute\/)?(BashOutput|KillShell|KillBash|getTerminalOutput|awaitTerminal|getTaskOutput)$/;

const TABLE: readonly (readonly [names: string, tools: readonly BuiltinTool[]])[] = [
  ["Read readFile view NotebookRead read_many_files", ["read_file"]],
  ["LS list listDirectory", ["ls"]],
  ["Glob fileSearch findTestFiles", ["glob"]],
  ["Grep textSearch usages grep_search search_file_content", ["grep"]],
  ["search codebase fs_read", SEARCH],
  ["Write create createFile createDirectory new", ["write_file"]],
  ["Edit MultiEdit NotebookEdit patch apply_patch replace", ["edit_file"]],
  ["editFiles fs_write", EDIT],
  ["filesystem", [...SEARCH, ...EDIT]],
  ["Bash PowerShell shell terminal runCommands runInTerminal terminalCommand runTasks runTask runTests", ["execute"]],
  ["run_shell_command ShellTool execute_bash execute_cmd createAndRunTask", ["execute"]],
  ["BashOutput KillShell KillBash getTerminalOutput awaitTerminal getTaskOutput", ["execute"]],
  ["fetch", ["web_fetch"]],
  ["google_web_search", ["web_search"]],
  ["web", WEB],
  ["Task Agent runSubagent custom-agent subagent use_subagent", ["task"]],
  ["TodoWrite TodoRead todo todos todo_list TaskCreate TaskUpdate TaskList TaskGet", ["write_todos"]],
];

const BY_NAME = new Map([
  ...BUILTIN_TOOLS.map((tool) => [fold(tool), [tool]] as const),
  ...TABLE.flatMap(([names, tools]) => names.split(" ").map((name) => [fold(name), tools] as const)),
]);

/** Copilot's own sets of tools. Any other word before a slash is a server. */
const TOOL_SETS = /^(read|search|edit|execute|agent|web|vscode|runCommands|runTasks|@builtin)\//;

/** They show or drive VS Code's window. Copilot runs the same file without them in a terminal or in the cloud. */
const EDITOR_TOOLS = new Set(
  (
    "changes problems searchResults terminalLastCommand terminalSelection testFailure openSimpleBrowser githubRepo " +
    "extensions installExtension vscodeAPI vscode runCommand newWorkspace getProjectSetupInfo runNotebooks"
  )
    .split(" ")
    .map(fold),
);

export const ASKING_TOOLS = /^(AskUserQuestion|(vscode\/)?askQuestions|ask_user|question)$/i;
export const SKILL_TOOLS = /^(skill|activate_skill)$/i;

export function builtinToolsOf(name: string): readonly BuiltinTool[] | undefined {
  if (name === "*" || name === "@builtin") return ALL_TOOLS;
  // Copilot's and OpenCode's is more than Claude Code's `Edit`.
  if (name === "edit") return EDIT;
  if (name.endsWith("/*") && TOOL_SETS.test(name)) return builtinToolsOf(name.slice(0, -2));
  return BY_NAME.get(fold(name.replace(TOOL_SETS, "")));
}

/** Kiro has one tool for all reading, and one for all writing. */
export function kiroName(name: string): string {
  return name.replace(/^(read|write)$/, "fs_$1");
}

export function isEditorTool(name: string): boolean {
  return EDITOR_TOOLS.has(fold(name.replace(TOOL_SETS, "")));
}

/** Reads `mcp__server__tool`, `mcp_server_tool`, `server/tool`, `@server/tool`, and a server's name alone. */
export function upstreamToolOf(name: string, servers: readonly string[]): { server: string; glob: string } {
  if (name === "@mcp" || name === "mcp_*") return { server: "*", glob: "*" };
  const split = (parts: readonly string[], joint: string): { server: string; glob: string } => ({
    server: parts[0] ?? "",
    glob: parts.slice(1).join(joint) || "*",
  });
  if (name.startsWith("mcp__")) {
    const found = split(name.slice(5).split("__"), "__");
    // Claude Code calls a plugin's server `plugin_<plugin>_<server>`.
    const inPlugin =
      found.server.startsWith("plugin_") && longest(servers.filter((one) => found.server.endsWith(`_${one}`)));
    return inPlugin && !servers.includes(found.server) ? { ...found, server: inPlugin } : found;
  }
  const server = longest(servers.filter((one) => name.startsWith(`mcp_${one}_`)));
  if (server) return { server, glob: name.slice(server.length + 5) };
  return split(name.replace(/^@/, "").split("/"), "/");
}

function longest(names: readonly string[]): string | undefined {
  return names.toSorted((one, other) => other.length - one.length)[0];
}

/** `Bash(git add, git commit)` is the tool `Bash`, held to two patterns. */
export function splitSpecifier(item: string): { name: string; patterns?: string[] } {
  const [, name = item, inside] = /^([^()]+)\((.*)\)$/s.exec(item) ?? [];
  if (inside === undefined || /^\s*:?\*?\s*$/.test(inside)) return { name: name.trim() };
  // Gemini CLI's are the starts of commands.
  const ending = /^(run_shell_command|ShellTool)$/.test(name) ? " *" : "";
  const patterns = (inside.match(/(?:"[^"]*"|'[^']*'|[^,])+/g) ?? []).map((pattern) => pattern.trim() + ending);
  return { name: name.trim(), patterns };
}

/** A list, or text with commas. A comma inside brackets belongs to one item. */
export function listOf(value: unknown, field: string, report: Report): string[] | undefined {
  if (value === undefined) return undefined;
  const items: unknown = typeof value === "string" ? (value.match(/(?:\([^()]*\)|[^,])+/g) ?? []) : value;
  if (!Array.isArray(items) || items.some((item) => typeof item !== "string")) {
    report.error([field], "invalid_field", `"${field}" must be a list of names.`);
    return [];
  }
  // YAML parts `[Bash(git add, git commit)]` at the comma too.
  const whole: string[] = [];
  for (const item of items) whole.push(/\([^)]*$/.test(whole.at(-1) ?? "") ? `${whole.pop()}, ${item}` : item);
  return whole.map((item) => item.trim().replace(/^[“”‘’"']|[“”‘’"']$/g, "")).filter(Boolean);
}

/** Some files part their tools with spaces. A space may also be inside a server's name, or `Bash(git add)`. */
export function toolsIn(value: unknown, field: string, report: Report): string[] | undefined {
  return listOf(value, field, report)?.flatMap((item) => {
    if (/^all( tools)?$/i.test(item)) return ["*"];
    const words = item.match(/(?:\([^()]*\)|\S)+/g) ?? [];
    const isTool = (word: string): boolean => word.startsWith("mcp__") || !!builtinToolsOf(splitSpecifier(word).name);
    return words.some(isTool) && !item.replace(/\([^()]*\)/g, "").includes("/") ? words : [item];
  });
}
