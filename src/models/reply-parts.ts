import { randomUUID } from "node:crypto";
import { excessIn, isJsonObject, parseJson } from "../base/json.ts";
import { holdsLongInteger } from "../messages/call-arguments.ts";
import { type AssistantMessage, type Block, type ToolCall, textBlocks } from "../messages/messages.ts";

export function newCallId(): string {
  return `call_${randomUUID().replaceAll("-", "")}`;
}

/** `given` is JSON text or a parsed value. Nothing at all means no arguments. */
export function toolCall(id: string | null | undefined, name: string, given: unknown): ToolCall {
  const value = typeof given === "string" ? parseJson(given.trim() || "{}") : (given ?? {});
  const call = { id: id || newCallId(), name };
  const excess = excessIn(value);
  if (excess) return { ...call, arguments: {}, malformed: `they are ${excess}` };
  if (isJsonObject(value) && typeof given === "string" && holdsLongInteger(value)) {
    return { ...call, arguments: value, exactJson: given.trim() };
  }
  if (value === null || isJsonObject(value)) return { ...call, arguments: value ?? {} };
  return { ...call, arguments: {}, malformed: typeof given === "string" ? given : JSON.stringify(given) };
}

/** Results find their calls by id, so an id that a provider used twice is replaced. */
export function assistantMessage(
  text: string,
  calls: readonly ToolCall[],
  media: readonly Block[] = [],
): AssistantMessage {
  const content = [...(text ? textBlocks(text) : []), ...media];
  if (calls.length === 0) return { role: "assistant", content };
  const seen = new Set<string>();
  const toolCalls = calls.map((call) => {
    const id = seen.has(call.id) ? newCallId() : call.id;
    seen.add(id);
    return { ...call, id };
  });
  return { role: "assistant", content, toolCalls };
}
