import type { ChatModelFunctions, GbnfJsonSchema, LlamaChat, LlamaContextSequence } from "node-llama-cpp";
import { parseJson } from "../../base/json.ts";
import { textOf } from "../../messages/messages.ts";
import { cutOff, tooLong } from "../failure.ts";
import type { ModelRequest } from "../model.ts";
import { budgetOf, type ModelOptions } from "../model-options.ts";
import { type Shaping, shapeOutput } from "../output-schema.ts";
import { NO_MEDIA, requireSeen } from "../parts.ts";
import { assistantMessage, toolCall } from "../reply-parts.ts";
import type { Backend, Reply, Target } from "../target.ts";
import { toolAdapter } from "../tool-schemas.ts";
import { chatHistory } from "./chat-history.ts";
import type { Engines } from "./engines.ts";
import { grammarSchema, withoutStandIns } from "./grammar-schema.ts";

const MAX_TOKENS = 4096;
/** Kept free, so that llama.cpp never drops the start of the conversation to make room. */
const SPARE_TOKENS = 64;

/** A GGUF model that runs in this process. */
export function localBackend(target: Target, engines: Engines, warn: (message: string) => void): Backend {
  const { options } = target;
  const adaptTools = toolAdapter(warn);
  let chat: LlamaChat | undefined;

  async function answer(request: ModelRequest, sequence: LlamaContextSequence): Promise<Reply> {
    requireSeen(request.messages, NO_MEDIA);
    chat ??= await openChat(sequence, options);
    const { system, tools } = shapeOutput(request, options, false);
    const shaping = { system, tools: adaptTools(tools), enforced: request.outputSchema };
    const reply = await complete(chat, shaping, request, options);
    const { content, toolCalls } = reply.message;
    if (!shaping.enforced || shaping.tools.length === 0 || toolCalls || parseJson(textOf(content)) !== undefined)
      return reply;

    // A grammar excludes tools, so it comes into play once the model is done with them.
    request.onRetry?.("Writing the answer as JSON.");
    const { message, usage } = await complete(chat, { ...shaping, tools: [] }, request, options);
    return { message, usage: { ...usage, outputTokens: usage.outputTokens + reply.usage.outputTokens } };
  }

  return {
    generate: (request) => engines.use(target, request, (sequence, signal) => answer({ ...request, signal }, sequence)),
    check: async () => engines.check(target),
  };
}

async function openChat(contextSequence: LlamaContextSequence, { reasoning }: ModelOptions): Promise<LlamaChat> {
  const { LlamaChat, resolveChatWrapper } = await import("node-llama-cpp");
  const customWrapperSettings = { qwen: { thoughts: reasoning ? "auto" : "discourage" } } as const;
  return new LlamaChat({
    contextSequence,
    chatWrapper: resolveChatWrapper(contextSequence.model, { customWrapperSettings }),
  });
}

async function complete(
  chat: LlamaChat,
  shaping: Shaping,
  request: ModelRequest,
  options: ModelOptions,
): Promise<Reply> {
  const { system, tools } = shaping;
  const enforced = tools.length === 0 ? shaping.enforced : undefined;
  const history = chatHistory(system, request.messages);
  const functions: ChatModelFunctions = Object.fromEntries(
    tools.map(({ name, description, inputSchema }) => [name, { description, params: grammarSchema(inputSchema) }]),
  );
  const { contextText } = chat.chatWrapper.generateContextState({
    chatHistory: history,
    availableFunctions: functions,
  });
  const inputTokens = contextText.tokenize(chat.model.tokenizer).length;
  const room = chat.sequence.contextSize - inputTokens - SPARE_TOKENS;
  if (room < SPARE_TOKENS) throw tooLong(`It has ${inputTokens} tokens, and the window ${chat.sequence.contextSize}.`);

  const before = chat.sequence.tokenMeter.usedOutputTokens;
  const {
    response,
    functionCalls = [],
    metadata,
  } = await chat.generateResponse<ChatModelFunctions>(history, {
    ...(enforced
      ? { grammar: await chat.model.llama.createGrammarForJsonSchema<GbnfJsonSchema>(grammarSchema(enforced)) }
      : { functions }),
    signal: request.signal,
    maxTokens: Math.min(request.maxTokens ?? options.maxTokens ?? MAX_TOKENS, room),
    contextShift: { size: 1 },
    budgets: { thoughtTokens: options.reasoning ? budgetOf(options.reasoning) : 0 },
    temperature: options.temperature,
    topP: options.topP,
    topK: options.topK,
    minP: options.minP,
    repeatPenalty: {
      penalty: options.repetitionPenalty ?? 1,
      presencePenalty: options.presencePenalty,
      frequencyPenalty: options.frequencyPenalty,
    },
    customStopTriggers: options.stopSequences,
    onResponseChunk: ({ type, text }) => text && request.onDelta?.({ type: type ? "thought" : "text", text }),
  });
  if (metadata.stopReason === "maxTokens") throw cutOff();

  const calls = functionCalls.map(({ functionName, params }) => {
    const schema = tools.find((tool) => tool.name === functionName)?.inputSchema ?? {};
    return toolCall(undefined, functionName, withoutStandIns(params, schema));
  });
  const json = enforced && JSON.stringify(withoutStandIns(parseJson(response), enforced));
  const usage = { inputTokens, outputTokens: chat.sequence.tokenMeter.usedOutputTokens - before };
  return { message: assistantMessage(json ?? response.trim(), calls), usage };
}
