import { StringDecoder } from "node:string_decoder";
import type { JsonObject } from "../../base/json.ts";
import { exactArguments } from "../../messages/call-arguments.ts";
import type { Message } from "../../messages/messages.ts";
import { effortOf } from "../model-options.ts";
import { isMedia, markedText, partsOf, plainText } from "../parts.ts";
import { newCallId } from "../reply-parts.ts";
import type { Target } from "../target.ts";
import { functionTool } from "../tool-schemas.ts";
import { chatHistory } from "./chat.ts";
import { chatReader, type Kept } from "./chat-reader.ts";
import { EMPTY, nonEmpty, type Prompt, reading, type Wire } from "./wire.ts";

interface Line {
  readonly message?: {
    readonly content?: string;
    readonly thinking?: string;
    readonly tool_calls?: readonly { readonly id?: string; readonly function?: JsonObject }[];
  };
  readonly done?: boolean;
  readonly done_reason?: string;
  readonly prompt_eval_count?: number;
  readonly eval_count?: number;
}

/** Ollama's own API, beside its `/v1`. Only this one takes a window, which is the target's `context`. */
export const ollama: Wire = {
  path: () => "/../api/chat",
  modelsPath: "/models",
  accepts: (mimeType) => /^image\/(png|jpeg|webp)$/.test(mimeType),
  schemaWithTools: () => false,
  framing: {
    contentType: /ndjson/i,
    open(onData) {
      const decoder = new StringDecoder();
      let rest = "";
      return (chunk) => {
        const lines = (chunk ? decoder.write(chunk) : "\n").split("\n");
        lines[0] = rest + lines[0];
        rest = lines.pop() ?? "";
        for (const line of lines) onData(line.trim());
      };
    },
  },
  ask: reading((target, emit) => {
    const reader = chatReader(target, emit);
    return {
      ...reader,
      event(line: Line = {}) {
        reader.event(asChunk(line));
        return line.done === true;
      },
      whole: (body) => reader.whole(asChunk(body)),
    };
  }),
  body(prompt, target) {
    const { system, tools, enforced } = prompt;
    const { name, options } = target;
    const history = chatHistory(prompt, target).map((message) => ollamaMessage(message, prompt, target));
    const effort = effortOf(options.reasoning);
    const format = Object(options.responseFormat);
    return {
      model: name,
      messages: system ? [{ role: "system", content: system }, ...history] : history,
      tools: nonEmpty(tools.map(functionTool)),
      format: enforced ?? format.json_schema?.schema ?? (format.type === "json_object" ? "json" : undefined),
      think: typeof options.reasoning === "boolean" ? options.reasoning : effort !== "none" && effort,
      stream: true,
      // Otherwise it drops the start of a prompt that does not fit, and of one that the reply outgrows.
      truncate: false,
      shift: false,
      ...options.metadata,
      options: {
        num_ctx: options.context,
        num_predict: options.maxTokens,
        temperature: options.temperature,
        top_p: options.topP,
        top_k: options.topK,
        min_p: options.minP,
        presence_penalty: options.presencePenalty,
        frequency_penalty: options.frequencyPenalty,
        repeat_penalty: options.repetitionPenalty,
        stop: nonEmpty(options.stopSequences),
        seed: options.metadata?.seed,
        ...Object(options.metadata?.options),
      },
    };
  },
};

function ollamaMessage(message: Message, { accepts }: Prompt, { id }: Target): JsonObject {
  switch (message.role) {
    case "user": {
      const parts = partsOf(message.content, accepts);
      const images = nonEmpty(parts.filter(isMedia).map(({ data }) => data));
      return { role: "user", content: parts.filter((part) => !isMedia(part)).join("\n") || EMPTY, images };
    }
    case "assistant":
      return {
        role: "assistant",
        content: plainText(message.content),
        thinking: (message.opaque?.[id] as Kept | undefined)?.fields?.reasoning,
        tool_calls: message.toolCalls?.map((call) => ({
          id: call.id,
          function: { name: call.name, arguments: exactArguments(call) },
        })),
      };
    case "tool":
      return { role: "tool", tool_name: message.name, tool_call_id: message.callId, content: markedText(message) };
  }
}

/** The line as Chat Completions would have it. Each call comes whole, and older versions give it no id. */
function asChunk({ message = {}, done, done_reason = "stop", prompt_eval_count, eval_count }: Line): object {
  const tool_calls = message.tool_calls?.map((call) => ({ id: call.id || newCallId(), function: call.function }));
  const delta = { content: message.content, reasoning: message.thinking, tool_calls };
  return {
    choices: [{ delta, finish_reason: done ? done_reason : undefined }],
    usage: { prompt_tokens: prompt_eval_count, completion_tokens: eval_count },
  };
}
