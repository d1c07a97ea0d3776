import type { ChatHistoryItem, ChatModelResponse } from "node-llama-cpp";
import type { Message } from "../../messages/messages.ts";
import { markedText, plainText } from "../parts.ts";

/** node-llama-cpp keeps all that follows a user's message in one response, with each result inside its call. */
export function chatHistory(system: string, messages: readonly Message[]): ChatHistoryItem[] {
  const history: ChatHistoryItem[] = system ? [{ type: "system", text: system }] : [];
  const calls = new Map<string, { result: unknown }>();

  function openResponse(): ChatModelResponse["response"] {
    const last = history.at(-1);
    if (last?.type === "model") return last.response;
    const response: ChatModelResponse["response"] = [];
    history.push({ type: "model", response });
    return response;
  }

  for (const message of messages) {
    if (message.role === "user") history.push({ type: "user", text: plainText(message.content) });
    else if (message.role === "tool") Object.assign(calls.get(message.callId) ?? {}, { result: markedText(message) });
    else {
      const response = openResponse();
      if (message.content.length > 0) response.push(plainText(message.content));
      for (const [index, { id, name, arguments: params }] of (message.toolCalls ?? []).entries()) {
        const call = { type: "functionCall" as const, name, params, result: "", startsNewChunk: index === 0 };
        calls.set(id, call);
        response.push(call);
      }
    }
  }
  openResponse();
  return history;
}
