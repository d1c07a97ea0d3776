import { isJsonObject, type JsonObject } from "../../base/json.ts";
import { isBlock } from "../../messages/messages.ts";
import type { ToolResult } from "../tool.ts";
import { refusal, textResult } from "../tool-parts.ts";

/** What a user's function returned, as a tool's result. */
export function resultOf(value: unknown): ToolResult {
  if (typeof value === "string") return textResult(value);
  if (typeof value === "number") return textResult(String(value));
  if (value === undefined) return textResult("Done.");
  if (isJsonObject(value) && Array.isArray(value.content) && value.content.every(isBlock)) {
    const { content, structuredContent, isError, _meta, ...others } = value;
    if (Object.keys(others).length === 0) return { content, structuredContent, isError: isError === true };
  }
  return textResult(JSON.stringify(value, plain) ?? String(value));
}

export async function fileResult(file: File): Promise<ToolResult> {
  const blob = Buffer.from(await file.arrayBuffer()).toString("base64");
  const uri = `file:///${encodeURIComponent(file.name)}`;
  return { content: [{ type: "resource", resource: { uri, ...(file.type && { mimeType: file.type }), blob } }] };
}

/** `JSON.stringify` would write these as `{}`, or as a number for each byte. */
const NOT_DATA = /^(Promise|Response|Blob|File|ReadableStream|ArrayBuffer|Uint8Array|(Async)?Generator|\w+ Iterator)$/;

/** `JSON.stringify` throws on a bigint, and writes the others as `null` or `{}`. */
function plain(this: JsonObject, key: string, value: unknown): unknown {
  const kind = Object(this[key])[Symbol.toStringTag];
  if (NOT_DATA.test(kind)) {
    const hint = "Its code must await or read that, and return text, plain data or one File.";
    throw refusal(`The tool ran, but its result holds a value of type ${kind}, which has no JSON form.`, hint);
  }
  if (typeof value === "bigint" || (typeof value === "number" && !Number.isFinite(value))) return String(value);
  if (value instanceof Map) return Object.fromEntries(value);
  if (value instanceof Error) return { error: value.message };
  return value instanceof Set ? [...value] : value;
}
