import { basename, dirname, join } from "node:path";
import { isJsonObject, type JsonObject } from "../../base/json.ts";
import { CARD_FIELDS, CARD_SCHEMAS } from "../cards/card-schema.ts";
import { asText, fieldOf } from "../files/fields.ts";
import type { SourceFiles } from "../files/files.ts";
import { fold } from "../files/yaml-document.ts";

/** Fields that only say how an editor shows the agent. */
export const DISPLAY_FIELDS = "color argument-hint user-invocable user-invokable target hidden mode metadata".split(
  " ",
);

/** Fields that change behaviour in Claude Code or Copilot, and have no counterpart here. */
export const IDLE_FIELDS =
  "permissionMode hooks memory background effort isolation initialPrompt handoffs disable-model-invocation infer".split(
    " ",
  );

export const FOREIGN_FIELDS = [...DISPLAY_FIELDS, ...IDLE_FIELDS, "disallowedTools", "maxTurns", "mcpServers"];

const SHARED = ["name", "description", "model", "tools", "agents", "skills"];
const OURS = new Set(CARD_FIELDS.filter((field) => !SHARED.includes(field)).map(fold));
const TYPES = new Set([...Object.keys(CARD_SCHEMAS), "smart"].map(fold));
// Somebody who writes one of the others on a card of ours has guessed at a field, and is told so.
const TELLING = new Set(
  ["color", "argument-hint", "user-invocable", "permissionMode", "disallowedTools", "handoffs"].map(fold),
);

export function isForeignFile(source: string): boolean {
  return /\.(agent|chatmode)\.md$/i.test(source);
}

/** Whether a card was written for Claude Code or Copilot, by its place or by what it holds. */
export function isForeign(source: string, data: JsonObject, files: SourceFiles): boolean {
  const keys = Object.keys(data).map(fold);
  const tools = fieldOf(data, "tools");
  const model = fieldOf(data, "model");
  const hasToolList = typeof tools === "string" || (Array.isArray(tools) && tools.length > 0) || isSwitches(tools);
  const isInPlace = isForeignFile(source) || /[/\\]\.(claude|github)[/\\]agents[/\\]/i.test(source);
  if (keys.some((key) => ["servers", "mcpconnect"].includes(key))) return false;
  // Collections of such files label their agents with types of their own, such as "developer".
  const type = fieldOf(data, "type");
  if (keys.includes("type") && (!isInPlace || TYPES.has(fold(asText(type ?? "agent"))))) return false;
  if (isInPlace || hasToolList) return true;
  if (keys.some((key) => OURS.has(key))) return false;
  if (keys.some((key) => TELLING.has(key))) return true;
  if (Array.isArray(model) || (typeof model === "string" && /^(inherit$|GPT-|[A-Z]\w* \w)/.test(model.trim())))
    return true;
  const folder = dirname(source);
  return basename(folder) === "agents" && files.isFolder(join(folder, "..", ".claude-plugin"));
}

/** The commonest Claude Code file has nothing that a card of ours could not have. */
export function mayBeForeign(data: JsonObject): boolean {
  const keys = Object.keys(data).map(fold).sort().join();
  return keys === "description,model,name" && /^(sonnet|opus|haiku|fable)$/.test(asText(fieldOf(data, "model")));
}

export function isSwitches(tools: unknown): tools is Record<string, boolean> {
  const values = isJsonObject(tools) ? Object.values(tools) : [];
  return values.length > 0 && values.every((value) => typeof value === "boolean");
}
