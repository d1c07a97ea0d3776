import type {
  ChatModelFunctions,
  GbnfJsonSchema,
  LLamaChatGenerateResponseOptions,
  LlamaChat,
  LlamaContextSequence,
} from "node-llama-cpp";
import { parseJson } from "../../base/json.ts";
import { type ToolCall, textOf } from "../../messages/messages.ts";
import { cutOff, declined, tooLong } from "../failure.ts";
import type { ModelRequest, ToolSpec } from "../model.ts";
import { budgetOf, type ModelOptions } from "../model-options.ts";
import { type Shaping, shapeOutput } from "../output-schema.ts";
import { NO_MEDIA, requireSeen } from "../parts.ts";
import { assistantMessage, toolCall } from "../reply-parts.ts";
import type { BackendReply, ModelBackend, Target } from "../target.ts";
import { toolAdapter } from "../tool-schemas.ts";
import { chatHistory } from "./chat-history.ts";
import { grammarSchema, withoutStandIns } from "./grammar-schema.ts";
import type { LoadedModels } from "./loaded-models.ts";

/** Beside any thoughts. A small model that has lost its way writes until it is stopped, at a few tokens a second. */
const MAX_TOKENS = 2048;
const PROGRESS_MS = 3000;
/** Kept free, so that llama.cpp never drops the start of the conversation to make room. */
const SPARE_TOKENS = 64;

/** A GGUF model that runs in this process. */
export function localBackend(target: Target, loaded: LoadedModels, warn: (message: string) => void): ModelBackend {
  const { options } = target;
  const adaptTools = toolAdapter(warn);
  let chat: LlamaChat | undefined;

  async function answer(request: ModelRequest, sequence: LlamaContextSequence): Promise<BackendReply> {
    requireSeen(request.messages, NO_MEDIA);
    chat ??= await openChat(sequence, options);
    const { system, tools } = shapeOutput(request, options, false);
    const shaping = { system, tools: adaptTools(tools), enforced: request.outputSchema };
    if (request.toolChoice && shaping.tools.length > 0) return forceCall(chat, shaping, request, options);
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
    generate: (request) => loaded.use(target, request, (sequence, signal) => answer({ ...request, signal }, sequence)),
    check: async () => loaded.check(target),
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

/** node-llama-cpp cannot require a call, but it can hold an answer to the shape of one. */
async function forceCall(
  chat: LlamaChat,
  { system, tools }: Shaping,
  request: ModelRequest,
  options: ModelOptions,
): Promise<BackendReply> {
  const listed = tools.map(({ name, description, inputSchema }) => JSON.stringify({ name, description, inputSchema }));
  const demand = `Reply with the first tool call that the task needs, as {"name": ..., "arguments": ...}. The tools:`;
  const shapes = tools.map(({ name, inputSchema }) => ({
    type: "object",
    properties: { name: { const: name }, arguments: grammarSchema(inputSchema) },
  }));
  const prompt = { system: `${system}\n\n${demand}\n${listed.join("\n")}`, tools: [], enforced: undefined };
  const grammar = { oneOf: shapes } as GbnfJsonSchema;
  const { message, usage } = await complete(chat, prompt, { ...request, onDelta: undefined }, options, grammar);
  const { name, arguments: params } = JSON.parse(textOf(message.content));
  return { message: assistantMessage("", [callOf(name, params, tools, request)]), usage };
}

function callOf(name: string, params: unknown, tools: readonly ToolSpec[], { messages }: ModelRequest): ToolCall {
  const schema = tools.find((tool) => tool.name === name)?.inputSchema ?? {};
  const call = toolCall(undefined, name, withoutStandIns(params, schema));
  // The grammar ends a number at 16 digits, which would leave the start of a longer id as a valid other one.
  for (const [digits] of JSON.stringify(call.arguments).matchAll(/(?<=[:,[]-?)\d{16}(?=[,}\]])/g)) {
    const longer = new RegExp(`${digits}\\d`);
    if (messages.some(({ content }) => longer.test(textOf(content))))
      throw declined(`a local model cannot write an integer of more than 16 digits, which ${name} needs`);
  }
  return call;
}

/** Runs `generate`, and says every few seconds how far it is. */
async function withProgress<T>(
  { onProgress }: ModelRequest,
  tokens: { readonly input: number; readonly most: number; written(): number },
  generate: () => Promise<T>,
): Promise<T> {
  const report = (): void => {
    const written = tokens.written();
    onProgress?.(
      written > 1 ? `Generated ${written} of at most ${tokens.most} tokens` : `Reading ${tokens.input} tokens`,
    );
  };
  const timer = setInterval(report, PROGRESS_MS);
  report();
  return generate().finally(() => clearInterval(timer));
}

async function complete(
  chat: LlamaChat,
  shaping: Shaping,
  request: ModelRequest,
  options: ModelOptions,
  callGrammar?: GbnfJsonSchema,
): Promise<BackendReply> {
  const { system, tools } = shaping;
  const enforced = tools.length === 0 ? shaping.enforced : undefined;
  const shape = enforced ? grammarSchema(enforced) : callGrammar;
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
  const written = (): number => chat.sequence.tokenMeter.usedOutputTokens - before;
  const thoughtTokens = options.reasoning ? budgetOf(options.reasoning) : 0;
  const limit = request.maxTokens ?? options.maxTokens ?? MAX_TOKENS + thoughtTokens;
  const most = Math.min(limit, room);
  const settings = {
    ...(shape ? { grammar: await chat.model.llama.createGrammarForJsonSchema<GbnfJsonSchema>(shape) } : { functions }),
    signal: request.signal,
    maxTokens: most,
    contextShift: { size: 1 },
    budgets: { thoughtTokens },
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
  } satisfies LLamaChatGenerateResponseOptions<ChatModelFunctions>;
  const {
    response,
    functionCalls = [],
    metadata,
  } = await withProgress(request, { input: inputTokens, most, written }, () =>
    chat.generateResponse<ChatModelFunctions>(history, settings),
  );
  if (metadata.stopReason === "maxTokens") {
    // With less room than prompt, it is the prompt that has to shrink.
    throw room < Math.min(limit, inputTokens) ? tooLong(`It left ${room} tokens for the reply.`) : cutOff();
  }

  const calls = functionCalls.map(({ functionName, params }) => callOf(functionName, params, tools, request));
  const json = enforced && JSON.stringify(withoutStandIns(parseJson(response), enforced));
  const usage = { inputTokens, outputTokens: written() };
  return { message: assistantMessage(json ?? response.trim(), calls), usage };
}
