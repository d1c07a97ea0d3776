import type { Message } from "../messages/messages.ts";
import type { ToolSpec } from "../models/model.ts";

/** Estimates only: a tokenizer for each provider would cost more than the precision is worth. */
export const CHARS_PER_TOKEN = 4;

const TOKENS_PER_MEDIUM = 1500;

export function toolTokens({ name, description, inputSchema }: ToolSpec): number {
  return Math.ceil((name.length + description.length + JSON.stringify(inputSchema).length) / CHARS_PER_TOKEN);
}

export function messageTokens(message: Message): number {
  let chars = message.role === "assistant" && message.toolCalls ? JSON.stringify(message.toolCalls).length : 0;
  let media = 0;
  for (const block of message.content) {
    if (block.type === "text") chars += block.text.length;
    else if (block.type === "resource" && "text" in block.resource) chars += block.resource.text.length;
    else if (block.type === "resource" && block.extracted) chars += block.extracted.length;
    else if (block.type !== "resource_link") media++;
  }
  return chars / CHARS_PER_TOKEN + media * TOKENS_PER_MEDIUM;
}
