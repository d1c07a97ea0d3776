import { resolve } from "node:path";
import type { ToolCall, ToolCallContent, ToolKind } from "@agentclientprotocol/sdk";
import type { JsonObject } from "../../base/json.ts";
import { clip } from "../../base/text.ts";
import { fenced } from "./blocks.ts";

export interface ShownCall {
  readonly name: string;
  readonly source: string | undefined;
  readonly input: JsonObject;
}

const SUBJECT_CHARS = 200;

/** With the argument that says what the call is about. */
const BUILTINS = new Map<string, readonly [ToolKind, string?]>([
  ["ls", ["read", "path"]],
  ["read_file", ["read", "file_path"]],
  ["write_file", ["edit", "file_path"]],
  ["edit_file", ["edit", "file_path"]],
  ["delete", ["delete", "file_path"]],
  ["glob", ["search", "pattern"]],
  ["grep", ["search", "pattern"]],
  ["search_knowledge", ["search", "query"]],
  ["read_knowledge", ["read"]],
  ["execute", ["execute", "command"]],
  ["write_todos", ["think"]],
]);

const KINDS_BY_SOURCE: Readonly<Record<string, ToolKind>> = { agent: "think", http: "fetch", skill: "read" };

export function builtinSource(name: string): string | undefined {
  return BUILTINS.has(name) ? "builtin" : undefined;
}

/** How an editor shows a call. `folder` is where its paths start, if they are real ones. */
export function toolCallOf(toolCallId: string, call: ShownCall, folder: string | undefined): ToolCall {
  const { name, source = "", input } = call;
  const [kind = KINDS_BY_SOURCE[source] ?? "other", about] = (source === "builtin" && BUILTINS.get(name)) || [];
  const shown = { toolCallId, name, title: name, kind, rawInput: input };
  const subject = about && input[about];
  if (typeof subject !== "string") return shown;
  // A person approves a command by its title, so none of it is left out.
  if (kind === "execute") return { ...shown, title: subject };
  const title = `${name} ${clip(subject, SUBJECT_CHARS)}`;
  if (about !== "file_path" || !folder) return { ...shown, title };
  const path = resolve(folder, subject);
  const { old_string: oldText, new_string: newText = input.content } = input;
  const isEdit = kind === "edit" && typeof newText === "string";
  const diff = isEdit && {
    type: "diff" as const,
    path,
    oldText: typeof oldText === "string" ? oldText : null,
    newText,
  };
  return { ...shown, title, locations: [{ path }], ...(diff && { content: [diff] }) };
}

export function outputOf(text: string): ToolCallContent[] {
  return text ? [{ type: "content", content: { type: "text", text: fenced(text) } }] : [];
}
