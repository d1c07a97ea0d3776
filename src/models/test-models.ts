import { setTimeout as sleep } from "node:timers/promises";
import { AgentServeError, choiceHint } from "../base/errors.ts";
import { type AssistantMessage, type Message, textBlocks, textOf } from "../messages/messages.ts";
import type { ModelRequest } from "./model.ts";
import { readableText } from "./parts.ts";
import { toolCall } from "./reply-parts.ts";
import type { ModelBackend } from "./target.ts";

const CALL_TOOL = "***CALL_TOOL";
const FIXED_RESPONSE = "***FIXED_RESPONSE";
const LOADED = /^HISTORY LOADED \(\d+\) messages$/;
const SLOW_MS = 3000;

/** One model serves every instance, so all that these remember they read from the conversation. */
const TEST_MODELS = new Map<string, (request: ModelRequest) => AssistantMessage | Promise<AssistantMessage>>([
  ["passthrough", ({ messages }) => passthrough(messages)],
  ["playback", ({ messages }) => playback(messages)],
  ["silent", ({ messages }) => passthrough(messages)],
  ["slow", ({ messages, signal }) => sleep(SLOW_MS, undefined, { signal }).then(() => passthrough(messages))],
]);

export function testBackend(name: string): ModelBackend {
  const answer = TEST_MODELS.get(name);
  if (!answer) {
    throw new AgentServeError("model_failed", "There is no such model.", {
      hint: choiceHint(name, [...TEST_MODELS.keys()]),
    });
  }
  return {
    async generate(request) {
      const message = await answer(request);
      const text = textOf(message.content);
      if (text) request.onDelta?.({ type: "text", text });
      return name === "silent" ? { message, usage: { inputTokens: 0, outputTokens: 0 } } : { message };
    },
  };
}

function saying(text: string): AssistantMessage {
  return { role: "assistant", content: textBlocks(text) };
}

function passthrough(messages: readonly Message[]): AssistantMessage {
  const role = messages.at(-1)?.role;
  const trailing = messages.slice(messages.findLastIndex((message) => message.role !== role) + 1);
  const texts = trailing.map((message) => readableText(message.content));
  if (role === "tool") return saying(texts.map((text) => (text.trim() ? text : "<empty>")).join(" "));

  const command = texts.at(-1) ?? "";
  if (command.startsWith(CALL_TOOL)) return calling(command);
  const fixed = messages.findLast(({ role, content }) => role === "user" && textOf(content).startsWith(FIXED_RESPONSE));
  return saying((fixed && textOf(fixed.content).slice(FIXED_RESPONSE.length).trim()) || texts.join("\n"));
}

function calling(command: string): AssistantMessage {
  const [, name, json = ""] = /^\s+(\S+)(.*)$/s.exec(command.slice(CALL_TOOL.length)) ?? [];
  const call = name ? toolCall(undefined, name, json) : undefined;
  if (!call || call.malformed !== undefined) {
    const reason = call ? `The arguments of ${CALL_TOOL} are not a JSON object.` : `${CALL_TOOL} names no tool.`;
    throw new AgentServeError("model_failed", reason, { hint: `Write ${CALL_TOOL} <name> {"key": "value"}.` });
  }
  return { role: "assistant", content: [], toolCalls: [call] };
}

function playback(messages: readonly Message[]): AssistantMessage {
  const loaded = messages.findIndex(({ role, content }) => role === "assistant" && LOADED.test(textOf(content)));
  if (loaded < 0) return saying(`HISTORY LOADED (${messages.length}) messages`);
  const isAssistant = (message: Message): message is AssistantMessage => message.role === "assistant";
  const recorded = messages.slice(0, loaded).filter(isAssistant);
  const played = messages.slice(loaded + 1).filter(isAssistant).length;
  return recorded[played] ?? saying(`MESSAGES EXHAUSTED (list size ${loaded}) (${played - recorded.length} overage)`);
}
