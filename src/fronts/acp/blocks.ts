import type { ContentBlock, SessionUpdate } from "@agentclientprotocol/sdk";
import { AgentServeError } from "../../base/errors.ts";
import type { Block } from "../../messages/messages.ts";
import { plainBlock } from "../../messages/messages.ts";

export function blocksOf(prompt: readonly ContentBlock[]): Block[] {
  const blocks = prompt.filter((block) => block.type !== "text" || block.text !== "").map(plainBlock);
  if (blocks.length === 0) throw new AgentServeError("invalid_input", "The prompt is empty.");
  return blocks;
}

export function saying(text: string): SessionUpdate {
  return { sessionUpdate: "agent_message_chunk", content: { type: "text", text } };
}

/** Editors render markdown, which would garble a file or a log, and fetch any image that it names. */
export function fenced(text: string, language = ""): string {
  const longest = (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = "`".repeat(longest + 1);
  return `${fence}${language}\n${text}\n${fence}`;
}
