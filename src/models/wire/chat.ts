import type { OpenAIClient } from "@langchain/openai";
import { stringifyExact } from "../../base/exact-json.ts";
import type { JsonObject } from "../../base/json.ts";
import { exactArguments } from "../../messages/call-arguments.ts";
import { type AssistantMessage, type Message, textBlocks } from "../../messages/messages.ts";
import type { RemoteProvider } from "../../project/config/providers.ts";
import { effortOf, type ModelOptions } from "../model-options.ts";
import {
  type Accepts,
  dataUrl,
  isMedia,
  markedText,
  type Part,
  partsOf,
  plainText,
  withMediaAfterResults,
} from "../parts.ts";
import type { Target } from "../target.ts";
import { functionTool } from "../tool-schemas.ts";
import { chatReader, type Kept } from "./chat-reader.ts";
import { EMPTY, IMAGE_OR_PDF, legalCallId, nonEmpty, type Prompt, reading, UNSIGNED, type Wire } from "./wire.ts";

type ChatMessage = OpenAIClient.ChatCompletionMessageParam;

const AUDIO = /^audio\/(wav|mpeg|mp3)$/;

/** Wherever they are hosted, these models refuse a user's message straight after a tool result. */
const MISTRAL = /mistral|ministral|magistral|devstral|codestral|pixtral/i;

/** OpenAI's Chat Completions, and all who copy it. */
export const chat: Wire = {
  path: () => "/chat/completions",
  modelsPath: "/models",
  accepts: (mimeType) => IMAGE_OR_PDF.test(mimeType) || AUDIO.test(mimeType),
  schemaWithTools: () => true,
  ask: reading(chatReader),
  body(prompt: Prompt, target: Target, entry: RemoteProvider): JsonObject {
    const { system, tools, accepts } = prompt;
    const history = chatHistory(prompt, target).map((message) => chatMessage(message, accepts, target, entry));
    return {
      messages: system ? [{ role: "system", content: system }, ...history] : history,
      tools: nonEmpty(tools.map(functionTool)),
      ...chatFields(prompt, target, entry),
    };
  },
};

export function chatHistory({ messages, accepts }: Prompt, { id }: Target): Message[] {
  const history = withMediaAfterResults(messages, accepts);
  if (!MISTRAL.test(id)) return history;
  const bridge: Message = { role: "assistant", content: textBlocks("I have the results.") };
  return history.flatMap((message, at) =>
    message.role === "user" && history[at - 1]?.role === "tool" ? [bridge, message] : [message],
  );
}

/** All of a request but its messages and tools. */
export function chatFields({ tools, toolChoice, enforced }: Prompt, target: Target, entry: RemoteProvider): JsonObject {
  const { options, provider, name } = target;
  const standard = {
    model: provider === "tensorzero" && !name.includes("::") ? `tensorzero::function_name::${name}` : name,
    tool_choice: tools.length > 0 ? toolChoice : undefined,
    parallel_tool_calls: tools.length > 0 ? options.parallelToolCalls : undefined,
    stream: true,
    stream_options: { include_usage: true },
    max_completion_tokens: entry.openai ? options.maxTokens : undefined,
    max_tokens: entry.openai ? undefined : options.maxTokens,
    temperature: options.temperature,
    top_p: options.topP,
    presence_penalty: options.presencePenalty,
    frequency_penalty: options.frequencyPenalty,
    stop: nonEmpty(options.stopSequences),
    verbosity: options.verbosity,
  } satisfies Omit<OpenAIClient.ChatCompletionCreateParamsStreaming, "messages">;
  return Object.assign(
    standard,
    reasoningFields(options.reasoning, entry),
    {
      response_format: enforced
        ? { type: "json_schema", json_schema: { name: "answer", schema: enforced } }
        : options.responseFormat,
      service_tier: options.serviceTier === "fast" ? "priority" : options.serviceTier,
      top_k: options.topK,
      min_p: options.minP,
      repetition_penalty: options.repetitionPenalty,
    },
    options.metadata,
  );
}

/** Reasoning models think unless told not to, and chat templates disagree on the word for it. */
const NO_THINKING = { chat_template_kwargs: { enable_thinking: false, thinking: false } };

const SWITCHES: Readonly<Record<NonNullable<RemoteProvider["reasoningSwitch"]>, (on: boolean) => JsonObject>> = {
  thinking: (on) => ({ thinking: { type: on ? "enabled" : "disabled" } }),
  enable_thinking: (on) => ({ enable_thinking: on }),
  openrouter: (on) => ({ reasoning: { enabled: on } }),
  template: (on) => (on ? {} : NO_THINKING),
  // Ollama ignores what is meant for the template.
  template_and_effort: (on) => (on ? {} : { ...NO_THINKING, reasoning_effort: "none" }),
};

function reasoningFields(reasoning: ModelOptions["reasoning"], { reasoningSwitch }: RemoteProvider): JsonObject {
  if (typeof reasoning === "boolean" && reasoningSwitch) return SWITCHES[reasoningSwitch](reasoning);
  return { reasoning_effort: effortOf(reasoning) };
}

function chatMessage(message: Message, accepts: Accepts, target: Target, entry: RemoteProvider): ChatMessage {
  switch (message.role) {
    case "user": {
      const parts = partsOf(message.content, accepts);
      return { role: "user", content: parts.some(isMedia) ? parts.map(contentPart) : parts.join("\n") || EMPTY };
    }
    case "assistant":
      return assistantTurn(message, target, entry);
    case "tool":
      return { role: "tool", tool_call_id: legalCallId(message.callId, entry), content: markedText(message) };
  }
}

export function assistantTurn(
  { content, toolCalls, opaque }: AssistantMessage,
  target: Target,
  entry: RemoteProvider,
): ChatMessage {
  const kept = opaque?.[target.id] as Kept | undefined;
  const standIn = target.provider === "googleoai" ? { google: { thought_signature: UNSIGNED } } : undefined;
  const calls = toolCalls?.map((call, index) => ({
    id: legalCallId(call.id, entry),
    type: "function" as const,
    function: { name: call.name, arguments: stringifyExact(exactArguments(call)) },
    extra_content: kept?.extras?.find((extra) => extra.id === call.id)?.content ?? (index === 0 ? standIn : undefined),
  }));
  const text = plainText(content);
  return {
    role: "assistant",
    content: text || (calls?.length ? null : EMPTY),
    tool_calls: nonEmpty(calls),
    ...kept?.fields,
  };
}

function contentPart(part: Part): OpenAIClient.ChatCompletionContentPart {
  if (!isMedia(part)) return { type: "text", text: part };
  if (part.mimeType.startsWith("image/")) return { type: "image_url", image_url: { url: dataUrl(part) } };
  if (!AUDIO.test(part.mimeType)) return { type: "file", file: { filename: "document.pdf", file_data: dataUrl(part) } };
  return {
    type: "input_audio",
    input_audio: { data: part.data, format: part.mimeType === "audio/wav" ? "wav" : "mp3" },
  };
}
