import type { SessionUpdate } from "@agentclientprotocol/sdk";
import { clip } from "../../base/text.ts";
import { type Message, textOf } from "../../messages/messages.ts";
import { builtinSource, outputOf, toolCallOf } from "./tool-calls.ts";

const OUTPUT_CHARS = 2000;

/** An agent's history, as the updates that would have shown it. */
export function* replayOf(
  history: readonly Message[],
  agent: string,
  folder: string | undefined,
): Generator<SessionUpdate> {
  // Some providers number the calls of each reply from the start.
  let reply = 0;
  for (const message of history) {
    if (message.role === "tool") {
      yield {
        sessionUpdate: "tool_call_update",
        toolCallId: `${agent}:${reply}:${message.callId}`,
        status: message.isError ? "failed" : "completed",
        content: outputOf(clip(textOf(message.content), OUTPUT_CHARS)),
      };
      continue;
    }
    const sessionUpdate = message.role === "user" ? "user_message_chunk" : "agent_message_chunk";
    for (const content of message.content) yield { sessionUpdate, content };
    if (message.role === "user") continue;
    reply++;
    for (const { id, name, arguments: input } of message.toolCalls ?? []) {
      const call = { name, source: builtinSource(name), input };
      yield { sessionUpdate: "tool_call", ...toolCallOf(`${agent}:${reply}:${id}`, call, folder) };
    }
  }
}
