import type { OpenAIClient } from "@langchain/openai";
import { stringifyExact } from "../../base/exact-json.ts";
import { isJsonObject, type JsonObject } from "../../base/json.ts";
import { exactArguments } from "../../messages/call-arguments.ts";
import type { AssistantMessage, Message } from "../../messages/messages.ts";
import type { RemoteProvider } from "../../project/config/providers.ts";
import { brokenOff, cutOff, declined } from "../failure.ts";
import type { Emit } from "../meter.ts";
import { effortOf } from "../model-options.ts";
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
import { assistantMessage, toolCall } from "../reply-parts.ts";
import type { Target } from "../target.ts";
import {
  EMPTY,
  IMAGE_OR_PDF,
  keepVerbatim,
  legalCallId,
  nonEmpty,
  type Prompt,
  type Reader,
  reading,
  verbatim,
  type Wire,
} from "./wire.ts";

type Input = OpenAIClient.Responses.ResponseInputItem;
type Output = OpenAIClient.Responses.ResponseOutputItem;
type Response = OpenAIClient.Responses.Response;

/** OpenAI's Responses API, with nothing stored at the provider: reasoning travels with the history, encrypted. */
export const responses: Wire = {
  path: () => "/responses",
  modelsPath: "/models",
  accepts: (mimeType) => IMAGE_OR_PDF.test(mimeType),
  schemaWithTools: () => true,
  ask: reading(reader),
  body(prompt: Prompt, target: Target, entry: RemoteProvider): JsonObject {
    const { system, tools, enforced, accepts } = prompt;
    const { options } = target;
    const effort = effortOf(options.reasoning);
    const standard = {
      model: target.name,
      instructions: system || undefined,
      input: withMediaAfterResults(prompt.messages, accepts).flatMap((message) =>
        itemsOf(message, accepts, target, entry),
      ),
      tool_choice: tools.length > 0 ? prompt.toolChoice : undefined,
      parallel_tool_calls: tools.length > 0 ? options.parallelToolCalls : undefined,
      stream: true,
      store: false,
      include: ["reasoning.encrypted_content"],
      reasoning: effort && { effort },
      max_output_tokens: options.maxTokens,
      temperature: options.temperature,
      top_p: options.topP,
    } satisfies OpenAIClient.Responses.ResponseCreateParamsStreaming;
    const format = enforced
      ? { type: "json_schema", name: "answer", schema: enforced, strict: false }
      : formatOf(options.responseFormat);
    return Object.assign(
      standard,
      {
        tools: nonEmpty([
          // Strict is the default here, and it would make every optional field required.
          ...tools.map(({ name, description, inputSchema }) => ({
            type: "function",
            name,
            description,
            parameters: inputSchema,
            strict: false,
          })),
          ...(options.webSearch ? [{ type: "web_search" }] : []),
          ...(options.xSearch ? [{ type: "x_search" }] : []),
        ]),
        text: (format || options.verbosity) && { format, verbosity: options.verbosity },
        service_tier: options.serviceTier === "fast" ? "priority" : options.serviceTier,
      },
      options.metadata,
    );
  },
};

/** A card's `response_format` has the shape of Chat Completions. */
function formatOf(format: JsonObject | undefined): JsonObject | undefined {
  return isJsonObject(format?.json_schema) ? { type: "json_schema", ...format.json_schema } : format;
}

function itemsOf(message: Message, accepts: Accepts, target: Target, entry: RemoteProvider): Input[] {
  switch (message.role) {
    case "user": {
      // OpenAI infers the type of a message. Open Responses and Azure AI Foundry want it said.
      const parts = nonEmpty(partsOf(message.content, accepts)) ?? [EMPTY];
      return [{ type: "message", role: "user", content: parts.map(contentPart) }];
    }
    case "tool":
      return [
        { type: "function_call_output", call_id: legalCallId(message.callId, entry), output: markedText(message) },
      ];
    case "assistant": {
      const text = plainText(message.content);
      const calls = (message.toolCalls ?? []).map(
        (call): Input => ({
          type: "function_call",
          call_id: legalCallId(call.id, entry),
          name: call.name,
          arguments: stringifyExact(exactArguments(call)),
        }),
      );
      const said: Input[] = text ? [{ type: "message", role: "assistant", content: text }] : [];
      return verbatim<Input>(message, target) ?? [...said, ...calls];
    }
  }
}

function contentPart(part: Part): OpenAIClient.Responses.ResponseInputContent {
  if (!isMedia(part)) return { type: "input_text", text: part };
  if (part.mimeType.startsWith("image/")) return { type: "input_image", image_url: dataUrl(part), detail: "auto" };
  return { type: "input_file", filename: "document.pdf", file_data: dataUrl(part) };
}

function reader(target: Target, emit: Emit, { max_output_tokens: limit }: JsonObject): Reader {
  const items: Output[] = [];
  let response: Response | undefined;
  return {
    event(event: OpenAIClient.Responses.ResponseStreamEvent | undefined) {
      switch (event?.type) {
        case "response.output_text.delta":
          emit("text", event.delta);
          break;
        case "response.reasoning_text.delta":
        case "response.reasoning_summary_text.delta":
          emit("thought", event.delta);
          break;
        case "response.function_call_arguments.delta":
          emit("arguments", event.delta);
          break;
        case "response.output_item.done":
          items.push(event.item);
          break;
        case "response.completed":
        case "response.incomplete":
          response = event.response;
      }
      return !event || response !== undefined;
    },
    whole(body: Response) {
      if (!body.output) return;
      response = body;
      emit("text", textIn(body.output));
    },
    reply() {
      if (!response) throw brokenOff();
      // llama.cpp calls a reply complete at the limit too, and has no field to say otherwise.
      if (limit && response.usage?.output_tokens === limit && response.incomplete_details === undefined) throw cutOff();
      return received(response, nonEmpty(response.output) ?? items, target);
    },
    counts: () => ({
      inputTokens: response?.usage?.input_tokens,
      outputTokens: response?.usage?.output_tokens,
      cachedTokens: response?.usage?.input_tokens_details?.cached_tokens,
      cacheWriteTokens: response?.usage?.input_tokens_details?.cache_write_tokens,
    }),
  };
}

function contentIn(output: readonly Output[]): OpenAIClient.Responses.ResponseOutputMessage["content"] {
  const messages = output.filter((item) => item.type === "message");
  const final = messages.filter((item) => item.phase === "final_answer");
  return (nonEmpty(final) ?? messages).flatMap((item) => item.content);
}

function textIn(output: readonly Output[]): string {
  return contentIn(output)
    .map((part) => (part.type === "output_text" ? part.text : ""))
    .join("");
}

function received(
  { status, incomplete_details }: Response,
  output: readonly Output[],
  target: Target,
): AssistantMessage {
  if (status === "incomplete") {
    throw incomplete_details?.reason === "content_filter" ? declined("a content filter stopped it") : cutOff();
  }
  if (status && status !== "completed") throw brokenOff();
  const refusal = contentIn(output).find((part) => part.type === "refusal");
  if (refusal) throw declined(refusal.refusal.replace(/\.$/, ""));

  const calls = output.filter((item) => item.type === "function_call");
  const message = assistantMessage(
    textIn(output),
    calls.map((call) => toolCall(call.call_id, call.name, call.arguments)),
  );
  // With neither, a reasoning item is only a reference to something that was not stored.
  const replayable = output.some(
    (item) => item.type === "reasoning" && (item.encrypted_content || item.content?.length),
  );
  if (message.content.length === 0 && !message.toolCalls) return message;
  if (replayable) return keepVerbatim(message, target, output);
  const hasPhases = output.some((item) => item.type === "message" && item.phase);
  return hasPhases ? keepVerbatim(message, target, output.flatMap(withoutReferences)) : message;
}

/** A model that is not shown the `phase` of its messages takes its commentary for an answer, and stops early. */
function withoutReferences(item: Output): Input[] {
  if (item.type === "function_call") return [{ ...item, id: undefined }];
  return item.type === "message"
    ? [{ type: "message", role: "assistant", content: textIn([item]), phase: item.phase }]
    : [];
}
