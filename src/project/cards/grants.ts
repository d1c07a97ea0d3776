import { mkdirSync } from "node:fs";
import { choiceHint, messageOf } from "../../base/errors.ts";
import { fieldOf } from "../files/fields.ts";
import { resolvePath } from "../files/files.ts";
import { fold } from "../files/yaml-document.ts";
import { BUILTIN_TOOLS, type BuiltinTool, type PlainCard, WEB_TOOLS } from "./card.ts";
import type { CardFields } from "./card-schema.ts";
import type { CardContext, NamedInput, Restrictions } from "./draft.ts";
import { withheldIn } from "./notices.ts";

const WRITES: readonly BuiltinTool[] = ["write_file", "edit_file", "delete"];
const FILE_TOOLS: readonly BuiltinTool[] = ["ls", "read_file", ...WRITES, "glob", "grep"];
const DEEP: readonly BuiltinTool[] = [...FILE_TOOLS, "task"];

export interface ToolWishes {
  /** The prompt asks for subagents. */
  readonly subagents: boolean;
  /** The card lists all that it may have, so a flag allows a tool but adds none. */
  readonly isComplete: boolean;
  readonly restrictions: Restrictions | undefined;
}

/** The built-in tools that the card asks for and the operator allows. */
export function grantTools(
  fields: CardFields<"agent">,
  asked: ToolWishes,
  context: CardContext,
): Pick<PlainCard, "builtinTools" | "filesystem" | "memory" | "cwd" | "withheld"> {
  const { options } = context.settings;
  const filesystem = fields.filesystem ?? "scratch";
  const hasShell =
    options.shell !== false && fields.shell !== false && !!(options.shell || options.sandbox || fields.shell);
  const mayWrite = filesystem === "scratch" || hasShell || options.allowWrite;
  const mayDelegate = options.subagents !== false && fields.subagents !== false;

  const wanted = new Set(fields.builtin_tools.flatMap((name, at) => toolsNamed(name, at, context)));
  if (fields.shell || fields.shell_allow || (hasShell && !asked.isComplete)) wanted.add("execute");
  if (fields.subagents || fields.subagent_model || asked.subagents || options.subagents || options.subagentModel)
    wanted.add("task");
  if (!mayDelegate) wanted.delete("task");
  if ((options.shell === false && !asked.isComplete) || fields.shell_allow?.length === 0) wanted.delete("execute");
  const denied = asked.restrictions?.denied.filter((tool) => wanted.delete(tool)) ?? [];
  const needingSandbox = options.sandbox ? [] : (asked.restrictions?.needingSandbox ?? []);
  if (needingSandbox[0] && wanted.delete("execute")) {
    context.notices.push({ code: "needs_sandbox", item: needingSandbox[0], tool: "execute" });
  }

  for (const item of options.allowWeb ? [] : WEB_TOOLS) {
    if (wanted.delete(item)) context.notices.push({ code: "withheld_web", item });
  }

  const isAllowed = (tool: BuiltinTool): boolean =>
    tool === "execute" ? hasShell : !WRITES.includes(tool) || !!mayWrite;
  const tools = BUILTIN_TOOLS.filter((tool) => wanted.has(tool));
  for (const item of tools) if (!isAllowed(item)) context.notices.push({ code: "withheld_tools", item });
  const builtinTools = tools.filter(isAllowed);
  const cwd = fields.cwd && resolvePath(context.settings.workspace, fields.cwd);
  if (cwd && builtinTools.includes("execute")) ensureFolder(cwd, context);
  // It stays as written, as a relative one starts at whichever workspace a run has.
  return {
    builtinTools,
    filesystem,
    memory: memoryOf(fields.memory, [...builtinTools, ...(asked.restrictions?.denied ?? [])]),
    cwd: fields.cwd,
    withheld: [...new Set([...denied, ...withheldIn(context.notices)])],
  };
}

/** A card that names its tools holds an engine to those. Otherwise the engine's own are as free as the flags make them. */
export function grantToEngine(
  fields: CardFields<"agent">,
  granted: readonly BuiltinTool[],
  { data, foreign, restrictions }: NamedInput,
  { settings: { options } }: CardContext,
): BuiltinTool[] {
  const isListed = !!foreign || fields.builtin_tools.length > 0 || Array.isArray(fieldOf(data, "builtin_tools"));
  const inWorkspace = (fields.filesystem ?? (isListed ? "scratch" : "workspace")) === "workspace";
  const isFree = (tool: BuiltinTool): boolean => {
    if (WRITES.includes(tool)) return !!options.allowWrite || granted.includes("execute");
    return FILE_TOOLS.includes(tool) || (WEB_TOOLS.some((name) => name === tool) && !!options.allowWeb);
  };
  return BUILTIN_TOOLS.filter((tool) => {
    if (restrictions?.denied.includes(tool) || (FILE_TOOLS.includes(tool) && !inWorkspace)) return false;
    // Its own commands would run outside the sandbox. It still has the card's `execute`.
    if (tool === "execute" && options.sandbox) return false;
    return granted.includes(tool) || (!isListed && isFree(tool));
  });
}

function memoryOf(field: CardFields<"agent">["memory"], settled: readonly BuiltinTool[]): PlainCard["memory"] {
  if (!field) return undefined;
  const scope = field === true ? "user" : field === "local" ? "project" : field;
  return { scope, tools: FILE_TOOLS.filter((tool) => !settled.includes(tool)) };
}

function toolsNamed(name: string, at: number, { report }: CardContext): readonly BuiltinTool[] {
  const tools = fold(name) === "deep" ? DEEP : BUILTIN_TOOLS.filter((tool) => fold(tool) === fold(name));
  if (tools.length === 0) {
    const hint = choiceHint(name, [...BUILTIN_TOOLS, "deep"]);
    report.error(["builtin_tools", at], "invalid_field", `There is no built-in tool "${name}".`, hint);
  }
  return tools;
}

function ensureFolder(cwd: string, { settings, files, report }: CardContext): void {
  if (files.isFolder(cwd)) return;
  if (settings.missingShellCwd !== "create") {
    const say = settings.missingShellCwd === "error" ? report.error : report.warn;
    say(
      ["cwd"],
      "missing_cwd",
      `The shell's folder ${cwd} does not exist.`,
      "Make it, or pass --missing-shell-cwd create.",
    );
    return;
  }
  try {
    mkdirSync(cwd, { recursive: true });
  } catch (thrown) {
    report.error(["cwd"], "missing_cwd", `The shell's folder ${cwd} cannot be made (${messageOf(thrown)}).`);
  }
}
