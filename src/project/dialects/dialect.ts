import { basename, dirname, join } from "node:path";
import { isJsonObject, type JsonObject } from "../../base/json.ts";
import { CARD_FIELDS, CARD_SCHEMAS } from "../cards/card-schema.ts";
import { asText, fieldOf, itemsOf } from "../files/fields.ts";
import type { SourceFiles } from "../files/files.ts";
import { fold } from "../files/yaml-document.ts";

/** The agent files of another product. */
export interface Dialect {
  readonly product: string;
  /** Matches its folder of agents, in a path with forward slashes. */
  readonly folder: RegExp;
  /** Whether it looks in that folder's subfolders. */
  readonly isNested?: boolean;
  /** Fields that only it has, so that a file is known wherever it lies. */
  readonly marks: readonly string[];
  /** As `PlainCard.instructionFiles`. */
  readonly instructionFiles: readonly string[];
}

export const CLAUDE_CODE: Dialect = {
  product: "Claude Code",
  folder: /\/\.claude\/agents\//i,
  isNested: true,
  marks: ["color", "permissionMode", "disallowedTools"],
  instructionFiles: [
    "CLAUDE.md|.claude/CLAUDE.md|AGENTS.md",
    ".claude/CLAUDE.md",
    ".claude/rules/**/*.md",
    "CLAUDE.local.md",
  ],
};

const COPILOT: Dialect = {
  product: "Copilot",
  folder: /\/\.(github|copilot)\/(agents|chatmodes)\//i,
  marks: ["argument-hint", "user-invocable", "handoffs"],
  instructionFiles: [".github/copilot-instructions.md", "AGENTS.md", ".github/instructions/**/*.instructions.md"],
};

export const OPENCODE: Dialect = {
  product: "OpenCode",
  folder: /\/\.?opencode\/(agents?|modes?)\//i,
  isNested: true,
  marks: ["permission"],
  instructionFiles: ["AGENTS.md|CLAUDE.md"],
};

const GEMINI_CLI: Dialect = {
  product: "Gemini CLI",
  folder: /\/\.gemini\/(extensions\/[^/]+\/)?agents\//i,
  marks: ["timeout_mins"],
  instructionFiles: ["GEMINI.md"],
};

const CURSOR: Dialect = {
  product: "Cursor",
  folder: /\/\.cursor\/agents\//i,
  marks: ["readonly", "is_background"],
  instructionFiles: ["AGENTS.md", ".cursorrules", ".cursor/rules/**/*.mdc"],
};

export const CODEX: Dialect = {
  product: "Codex",
  folder: /\/\.codex\/agents\//i,
  marks: ["developer_instructions", "sandbox_mode"],
  instructionFiles: ["AGENTS.override.md|AGENTS.md"],
};

export const KIRO: Dialect = {
  product: "Kiro",
  folder: /\/\.kiro\/agents\//i,
  isNested: true,
  marks: ["permissions", "toolsSettings", "excludedTools", "includeMcpJson"],
  instructionFiles: ["AGENTS.md", ".kiro/steering/**/*.md"],
};

/** Those with the plainest marks come first. */
const DIALECTS = [CODEX, OPENCODE, KIRO, CURSOR, GEMINI_CLI, COPILOT, CLAUDE_CODE];

/** Fields that take something away. They hold in any file, a card of ours included. */
export const RESTRICTING_FIELDS = (
  "disallowedTools excludedTools permission permissions permissionMode readonly sandbox_mode toolsSettings " +
  "approval_policy default_permissions isolation"
).split(" ");

/** Fields that say how an editor shows the agent, or what it need not ask about. */
export const DISPLAY_FIELDS = (
  "color argument-hint user-invocable user-invokable target hidden mode metadata display_name nickname_candidates " +
  "welcomeMessage keyboardShortcut"
).split(" ");

/** Fields that tune the product's own way of running an agent, and have no counterpart here. */
export const IDLE_FIELDS = (
  "background is_background effort model_reasoning_effort reasoningEffort model_verbosity textVerbosity variant " +
  "initialPrompt handoffs toolAliases type"
).split(" ");

/** Fields without which the agent is not what its author made. */
export const MISSED_FIELDS = ["hooks", "isolation", "disable-model-invocation", "infer"];

export const FOREIGN_FIELDS = [
  ...[...RESTRICTING_FIELDS, ...DISPLAY_FIELDS, ...IDLE_FIELDS, ...MISSED_FIELDS],
  ...["allowedTools", "web_search", "features"],
  ..."maxTurns maxSteps steps timeout_mins temperature top_p mcpServers includeMcpJson kind disable disabled".split(
    " ",
  ),
];

const SHARED = ["name", "description", "model", "tools", "agents", "skills", "memory"];
const OURS = new Set(CARD_FIELDS.filter((field) => !SHARED.includes(field)).map(fold));
const TYPES = new Set([...Object.keys(CARD_SCHEMAS), "smart"].map(fold));

export function isCopilotFile(source: string): boolean {
  return /\.(agent|chatmode)\.md$/i.test(source);
}

/** The product in whose folder of agents a path lies. */
export function dialectAt(path: string): Dialect | undefined {
  const slashed = `${path.replaceAll("\\", "/")}/`;
  return DIALECTS.find(({ folder }) => folder.test(slashed));
}

/** The root of the Claude Code plugin that a file is an agent of. */
export function pluginOf(source: string, files: SourceFiles): string | undefined {
  const root = /^(.*)[/\\]agents[/\\]/.exec(source)?.[1];
  const isPlugin = root && files.isFolder(join(root, ".claude-plugin"));
  return isPlugin && (basename(dirname(source)) === "agents" || !dialectAt(source)) ? root : undefined;
}

/** The product that a file was written for, by its place or by what it holds. Unset for a card of ours. */
export function dialectOf(source: string, data: JsonObject, files: SourceFiles): Dialect | undefined {
  const keys = Object.keys(data).map(fold);
  const byPlace = dialectAt(source) ?? (isCopilotFile(source) ? COPILOT : undefined);
  if (keys.some((key) => ["servers", "mcpconnect"].includes(key))) return undefined;
  // Collections of such files label their agents with types of their own, such as "developer".
  if (keys.includes("type") && (!byPlace || TYPES.has(fold(asText(fieldOf(data, "type") ?? "agent")))))
    return undefined;
  if (byPlace) return byPlace;

  const tools = fieldOf(data, "tools");
  const model = fieldOf(data, "model");
  const hasToolList = typeof tools === "string" || (Array.isArray(tools) && tools.length > 0) || isSwitches(tools);
  if (!hasToolList && keys.some((key) => OURS.has(key))) return undefined;
  if (/^(subagent|primary|all)$/.test(asText(fieldOf(data, "mode")))) return OPENCODE;
  const marked = DIALECTS.find(({ marks }) => marks.some((mark) => keys.includes(fold(mark))));
  if (marked) return marked;
  if (itemsOf(tools).some((tool) => /^(run_shell_command|grep_search|list_directory)$/.test(tool))) return GEMINI_CLI;
  if (Array.isArray(model) || (typeof model === "string" && /^(GPT-|[A-Z]\w* \w)/.test(model.trim()))) return COPILOT;
  return hasToolList || asText(model) === "inherit" || pluginOf(source, files) ? CLAUDE_CODE : undefined;
}

/** The commonest Claude Code file has nothing that a card of ours could not have. */
export function mayBeClaudes(data: JsonObject): boolean {
  const keys = Object.keys(data).map(fold).sort().join();
  return keys === "description,model,name" && /^(sonnet|opus|haiku|fable)$/.test(asText(fieldOf(data, "model")));
}

export function isSwitches(tools: unknown): tools is Record<string, boolean> {
  const values = isJsonObject(tools) ? Object.values(tools) : [];
  return values.length > 0 && values.every((value) => typeof value === "boolean");
}
