import { existsSync } from "node:fs";
import { relative, resolve, sep } from "node:path";
import type { ToolCallUpdate, ToolKind } from "@agentclientprotocol/sdk/unstable";
import { messageOf } from "../../base/errors.ts";
import type { BuiltinTool, PlainCard } from "../../project/cards/card.ts";
import type { Project } from "../../project/project.ts";
import { boundaryOf } from "../../tools/files/boundary.ts";

/** A refusal, or the tools of ours that the action amounts to, by which `approve` is read. */
export type Ruling = { readonly refusal: string } | { readonly tools: readonly BuiltinTool[] };

const WRITE_FLAG = "--allow-write";

/** The tools that an action of each kind amounts to. Any other kind is refused. */
const KINDS: Partial<Record<ToolKind, { tools: readonly BuiltinTool[]; use?: "read" | "write"; flag?: string }>> = {
  think: { tools: [] },
  read: { tools: ["read_file"], use: "read" },
  search: { tools: ["grep"], use: "read" },
  edit: { tools: ["write_file", "edit_file"], use: "write", flag: WRITE_FLAG },
  delete: { tools: ["delete"], use: "write", flag: WRITE_FLAG },
  move: { tools: ["write_file", "delete"], use: "write", flag: WRITE_FLAG },
  execute: { tools: ["execute"], flag: "--shell" },
  fetch: { tools: ["web_fetch"], flag: "--allow-web" },
};

const PATH_FIELDS = ["file_path", "filePath", "filepath", "notebook_path", "path", "dir_path", "source", "destination"];

/** Engines run the hooks and servers that these name, so to write one is to run a command. */
const ENGINE_SETTINGS = /^(\.(claude|codex|gemini|opencode|mcp\.json)|opencode\.jsonc?)$/i;

/** Judges what an engine asks to do with a tool of its own. */
export async function judge(
  action: ToolCallUpdate,
  card: PlainCard | undefined,
  workspace: string | undefined,
  project: Project,
): Promise<Ruling> {
  const kind = KINDS[action.kind ?? "other"];
  if (!kind) return { refusal: `No grant covers an action of the kind "${action.kind ?? "other"}".` };
  const { tools, use, flag } = kind;
  if (tools.length === 0) return { tools };
  if (!card || workspace === undefined) return { refusal: "This agent has no workspace to act in." };
  const input = Object(action.rawInput);
  const paths = [
    ...(action.locations ?? []).map(({ path }) => path),
    ...(action.content ?? []).flatMap((part) => (part.type === "diff" ? part.path : [])),
    ...PATH_FIELDS.flatMap((field) => (typeof input[field] === "string" && input[field]) || []),
  ];
  const has = (tool: BuiltinTool): boolean => card.engineTools?.includes(tool) === true;
  // Either tool can change a file that is there, so one will do unless the card denies the other.
  const hasStandIn = (tool: BuiltinTool): boolean => {
    if (action.kind !== "edit" || card.withheld.includes(tool)) return false;
    if (tool === "edit_file") return has("write_file");
    return has("edit_file") && paths.length > 0 && paths.every((path) => existsSync(resolve(workspace, path)));
  };
  const lacking = tools.find((tool) => !has(tool) && !hasStandIn(tool));
  if (lacking) {
    const needs = flag ? `${flag}, and a card that allows ${lacking}` : `a card that allows ${lacking}`;
    return { refusal: `It needs ${needs}.` };
  }
  if (action.kind === "execute" && card.commandRules.length > 0) {
    if (typeof input.command !== "string") return { refusal: "The card has rules for commands, and none was named." };
    const { effect, reason } = (await import("../../tools/shell/judge-command.ts")).judgeCommand(
      input.command,
      card.commandRules,
    );
    if (effect === "deny") return { refusal: `The card's rules forbid it: ${reason}.` };
  }
  if (!use) return { tools };

  try {
    const boundary = await boundaryOf(workspace, project);
    for (const path of new Set(paths)) {
      const names = relative(boundary.root, await boundary.locate(path, use)).split(sep);
      if (use === "write" && names.some((name) => ENGINE_SETTINGS.test(name)))
        return { refusal: `${path} is read-only: no agent may change the settings of an engine.` };
    }
    return { tools };
  } catch (error) {
    return { refusal: messageOf(error) };
  }
}
