import { BUILTIN_TOOLS, type BuiltinTool } from "../cards/card.ts";
import { fold } from "../files/yaml-document.ts";

const SEARCH: readonly BuiltinTool[] = ["ls", "read_file", "glob", "grep"];
const EDIT: readonly BuiltinTool[] = ["write_file", "edit_file"];

/** What a file gets that lists no tools, before the operator's flags have their say. */
export const ALL_TOOLS: readonly BuiltinTool[] = [...SEARCH, ...EDIT, "execute"];

const TABLE: readonly (readonly [names: string, tools: readonly BuiltinTool[]])[] = [
  ["Read readFile view NotebookRead", ["read_file"]],
  ["LS list listDirectory", ["ls"]],
  ["Glob fileSearch", ["glob"]],
  ["Grep textSearch usages", ["grep"]],
  ["search codebase", SEARCH],
  ["Write create createFile createDirectory new", ["write_file"]],
  ["Edit MultiEdit NotebookEdit patch", ["edit_file"]],
  ["editFiles", EDIT],
  ["Bash PowerShell shell terminal runCommands runInTerminal terminalCommand runTasks runTask runTests", ["execute"]],
  ["BashOutput KillShell KillBash getTerminalOutput awaitTerminal createAndRunTask", ["execute"]],
  ["Task Agent runSubagent custom-agent", ["task"]],
  ["TodoWrite todo todos TaskCreate TaskUpdate TaskList TaskGet", ["write_todos"]],
];

const BY_NAME = new Map([
  ...BUILTIN_TOOLS.map((tool) => [fold(tool), [tool]] as const),
  ...TABLE.flatMap(([names, tools]) => names.split(" ").map((name) => [fold(name), tools] as const)),
]);

/** Copilot's own sets of tools. Any other word before a slash is a server. */
const TOOL_SETS = /^(read|search|edit|execute|agent|runCommands|runTasks)\//;

export function builtinToolsOf(name: string): readonly BuiltinTool[] | undefined {
  if (name === "*") return ALL_TOOLS;
  // Copilot's set, which is more than Claude Code's `Edit`.
  if (name === "edit") return EDIT;
  if (name.endsWith("/*") && TOOL_SETS.test(name)) return builtinToolsOf(name.slice(0, -2));
  return BY_NAME.get(fold(name.replace(TOOL_SETS, "")));
}

/** Reads `mcp__server__tool`, `server/tool`, and a server's name alone. */
export function upstreamToolOf(name: string): { server: string; glob: string } {
  const [server = "", ...tool] = name.startsWith("mcp__") ? name.slice(5).split("__") : name.split("/");
  return { server, glob: tool.join("__") || "*" };
}

/** Some files part their tools with spaces. A space may also be inside a server's name, or `Bash(git add)`. */
export function namesIn(item: string): string[] {
  if (/^all( tools)?$/i.test(item)) return ["*"];
  const words = item.match(/(?:\([^()]*\)|\S)+/g) ?? [];
  return words.some((word) => word.startsWith("mcp__") || builtinToolsOf(word)) && !item.includes("/") ? words : [item];
}
