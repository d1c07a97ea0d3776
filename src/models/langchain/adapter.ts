import { AIMessage, type BaseMessage, HumanMessage, SystemMessage, ToolMessage } from "@langchain/core/messages";
import type { JsonObject } from "../../base/json.ts";
import type { AssistantMessage, Message } from "../../messages/messages.ts";
import type { AttemptMeter, Counts, Emit } from "../meter.ts";
import { type Accepts, dataUrl, isMedia, markedText, type Part, partsOf, plainText } from "../parts.ts";
import { ReplyDraft } from "../reply-draft.ts";
import type { CallDelta } from "../wire/chat-calls.ts";
import { EMPTY } from "../wire/wire.ts";

/** What a model gave with a message, and wants back with it. */
export type NativeFields = Pick<AIMessage, "content" | "additional_kwargs" | "response_metadata">;

/** Media in tool results must have been moved out of them, as not every chat model takes it there. */
export function toLangChain(
  system: string,
  messages: readonly Message[],
  accepts: Accepts,
  nativeOf?: (message: AssistantMessage) => NativeFields | undefined,
): BaseMessage[] {
  const history = messages.map((message): BaseMessage => {
    switch (message.role) {
      case "user": {
        const parts = partsOf(message.content, accepts);
        return new HumanMessage({ content: parts.some(isMedia) ? parts.map(blockOf) : parts.join("\n") || EMPTY });
      }
      case "tool": {
        const status = message.isError ? "error" : undefined;
        return new ToolMessage({ content: markedText(message), tool_call_id: message.callId, status });
      }
      default: {
        const calls = (message.toolCalls ?? []).map(({ id, name, arguments: args }) => ({ id, name, args }));
        const content = plainText(message.content) || (calls.length > 0 ? "" : EMPTY);
        // A chat model may change what it is given, and the history is shared.
        return new AIMessage({ content, tool_calls: calls, ...structuredClone(nativeOf?.(message)) });
      }
    }
  });
  return system ? [new SystemMessage(system), ...history] : history;
}

/** These are the forms that chat models of every age take. */
function blockOf(part: Part): { type: string } & JsonObject {
  if (!isMedia(part)) return { type: "text", text: part };
  if (part.mimeType.startsWith("image/")) return { type: "image_url", image_url: { url: dataUrl(part) } };
  const source = {
    source_type: "base64",
    mime_type: part.mimeType.replace("audio/mpeg", "audio/mp3"),
    data: part.data,
  };
  return part.mimeType.startsWith("audio/")
    ? { type: "audio", ...source }
    : { type: "file", ...source, metadata: { filename: "document.pdf" } };
}

interface NativeBlock {
  readonly type?: string;
  readonly text?: string;
  readonly thinking?: string;
  readonly reasoning?: string;
  readonly mimeType?: string;
  readonly data?: unknown;
}

interface NativeCall {
  readonly index?: number;
  readonly id?: string;
  readonly name?: string;
  readonly args?: unknown;
}

interface Endings {
  readonly finish_reason?: string | null;
  readonly finishReason?: string;
  readonly stop_reason?: string | null;
  readonly stopReason?: string;
  readonly done_reason?: string;
  readonly messageStop?: Endings;
  readonly status?: string;
  readonly incomplete_details?: { readonly reason?: string } | null;
}

/** A chunk, or the whole message of a model that does not stream. It may be of another copy of LangChain. */
export interface NativeChunk {
  readonly content: string | readonly NativeBlock[];
  readonly tool_call_chunks?: readonly NativeCall[];
  readonly tool_calls?: readonly NativeCall[];
  readonly invalid_tool_calls?: readonly NativeCall[];
  readonly usage_metadata?: AIMessage["usage_metadata"];
  readonly additional_kwargs?: Endings & {
    readonly reasoning_content?: string;
    readonly refusal?: string | null;
    readonly tool_calls?: readonly CallDelta[];
  };
  readonly response_metadata?: Endings & {
    readonly model_provider?: string;
    readonly usage?: { readonly cache_creation?: { readonly ephemeral_1h_input_tokens?: number } };
  };
}

/** Reads the stream of any LangChain chat model. */
export async function readChunks(
  chunks: AsyncIterable<NativeChunk>,
  emit: Emit,
  meter: AttemptMeter,
): Promise<ReplyDraft> {
  const draft = new ReplyDraft(emit);
  const callIndexes = new Set<number | undefined>();
  let counts: Counts | undefined;
  for await (const chunk of chunks) {
    const { content, additional_kwargs: extra = {}, response_metadata: metadata = {}, usage_metadata: usage } = chunk;
    meter.begun = true;
    emit("thought", extra.reasoning_content);
    for (const block of typeof content === "string" ? [{ type: "text", text: content }] : content) {
      takeBlock(block, draft, emit);
    }
    for (const [at, { index, id, name, args }] of callsIn(chunk).entries()) {
      // The arguments of a tool that the provider runs itself come with no call before them.
      if (id || name) callIndexes.add(index);
      const extra_content = extra.tool_calls?.[at]?.extra_content;
      if (callIndexes.has(index) || index === undefined || extra.tool_calls)
        draft.addCall({ index, id, function: { name, arguments: args }, extra_content });
    }
    draft.refusal += extra.refusal ?? "";
    draft.ending = endingIn(metadata) ?? endingIn(extra) ?? draft.ending;
    if (!usage) continue;
    // Each chunk counts only what is new.
    counts = {
      inputTokens: (counts?.inputTokens ?? 0) + (usage.input_tokens ?? 0),
      outputTokens: (counts?.outputTokens ?? 0) + (usage.output_tokens ?? 0),
      cachedTokens: Math.max(counts?.cachedTokens ?? 0, usage.input_token_details?.cache_read ?? 0),
      cacheWriteTokens: Math.max(counts?.cacheWriteTokens ?? 0, usage.input_token_details?.cache_creation ?? 0),
      hourWriteTokens: metadata.usage?.cache_creation?.ephemeral_1h_input_tokens ?? counts?.hourWriteTokens,
    };
    // Until the end, the count of output may be that of its first token.
    meter.counts = () => ({ ...counts, outputTokens: draft.ending ? counts?.outputTokens : undefined });
  }
  if (counts && draft.ending === undefined && counts.outputTokens) meter.counts = () => counts;
  return draft;
}

function takeBlock(
  { type, text, thinking, reasoning, mimeType, data }: NativeBlock,
  draft: ReplyDraft,
  emit: Emit,
): void {
  if (type === "text" || type === "text_delta") draft.addText(text);
  else if (type === "thinking" || type === "reasoning")
    emit("thought", typeof thinking === "string" ? thinking : reasoning);
  else if ((type === "image" || type === "audio") && mimeType && typeof data === "string")
    draft.media.push({ type, mimeType, data });
}

/** Where there are pieces, `tool_calls` is only a guess at their end, which would complete a call that was cut off. */
function callsIn(chunk: NativeChunk): readonly NativeCall[] {
  if (chunk.tool_call_chunks?.length) return chunk.tool_call_chunks;
  return [...(chunk.tool_calls ?? []), ...(chunk.invalid_tool_calls ?? [])];
}

function endingIn(fields: Endings): string | undefined {
  const { finish_reason, finishReason, stop_reason, stopReason, done_reason, messageStop, status } = fields;
  const given = finish_reason ?? finishReason ?? stop_reason ?? stopReason ?? done_reason ?? messageStop?.stopReason;
  const ending = fields.incomplete_details?.reason ?? given ?? status;
  return typeof ending === "string" && ending ? ending : undefined;
}
