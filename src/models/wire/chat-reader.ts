import type { OpenAIClient } from "@langchain/openai";
import type { JsonObject } from "../../base/json.ts";
import { brokenOff, cutOff, declined, TransientFailure, tooLong } from "../failure.ts";
import type { Counts } from "../meter.ts";
import { assistantMessage, toolCall } from "../reply-parts.ts";
import type { Target } from "../target.ts";
import { type CallDelta, CallDrafts } from "./chat-calls.ts";
import type { Emit, Reader } from "./wire.ts";

/** What goes back with the message, under the names that it came with. */
export interface Kept {
  readonly fields?: JsonObject;
  readonly extras?: readonly { readonly id: string; readonly content: unknown }[];
}

interface Piece {
  readonly text?: string;
  readonly thinking?: readonly Piece[];
}

interface ChatDelta {
  readonly content?: string | readonly Piece[] | null;
  readonly refusal?: string | null;
  readonly reasoning_content?: string | null;
  readonly reasoning?: string | null;
  readonly reasoning_details?: readonly JsonObject[] | null;
  readonly tool_calls?: readonly CallDelta[] | null;
}

type ChatUsage = OpenAIClient.CompletionUsage & {
  readonly prompt_cache_hit_tokens?: number;
  readonly cache_creation_input_tokens?: number;
};

interface Chunk {
  readonly choices?: readonly {
    delta?: ChatDelta;
    message?: ChatDelta;
    finish_reason?: string | null;
    usage?: ChatUsage;
  }[];
  readonly usage?: ChatUsage | null;
}

const interrupted = (): Error => new TransientFailure("The provider stopped in the middle of the reply.");

const BAD_ENDINGS = new Map<string, () => Error>([
  ["length", cutOff],
  ["max_tokens", cutOff],
  ["model_length", () => tooLong("")],
  ["model_context_window_exceeded", () => tooLong("")],
  ["content_filter", () => declined("a content filter stopped it")],
  ["sensitive", () => declined("a content filter stopped it")],
  ["error", interrupted],
  ["abort", interrupted],
  ["network_error", interrupted],
  ["insufficient_system_resource", interrupted],
]);

export function chatReader(target: Target, emit: Emit): Reader {
  const drafts = new CallDrafts();
  const fields: { reasoning_content?: string; reasoning?: string; reasoning_details?: JsonObject[] } = {};
  let text = "";
  let refusal = "";
  let ending: string | undefined;
  let done = false;
  let usage: Counts | undefined;

  function takeText(piece: string): void {
    text += piece;
    emit("text", piece);
  }

  function takeDelta(delta: ChatDelta): void {
    for (const name of ["reasoning_content", "reasoning"] as const) {
      if (typeof delta[name] === "string") fields[name] = (fields[name] ?? "") + delta[name];
    }
    emit("thought", delta.reasoning_content || delta.reasoning);
    for (const detail of delta.reasoning_details ?? []) {
      fields.reasoning_details ??= [];
      addDetail(fields.reasoning_details, detail);
    }
    for (const piece of typeof delta.content === "string" ? [{ text: delta.content }] : (delta.content ?? [])) {
      if (piece.text) takeText(piece.text);
      else if ("thinking" in piece) emit("thought", piece.thinking?.map((thought) => thought.text).join(""));
    }
    refusal += delta.refusal ?? "";
    for (const call of delta.tool_calls ?? []) {
      drafts.add(call);
      if (typeof call.function?.arguments === "string") emit("arguments", call.function.arguments);
    }
  }

  function take(chunk: Chunk): void {
    const choice = chunk.choices?.[0];
    takeDelta(choice?.delta ?? choice?.message ?? {});
    ending = choice?.finish_reason || ending;
    usage = usageOf(chunk.usage ?? choice?.usage) ?? usage;
  }

  return {
    event(chunk) {
      if (chunk) take(chunk);
      else done = true;
      return done;
    },
    whole(body: Chunk) {
      if (!body.choices?.length) throw new TransientFailure("The provider's reply holds no message.");
      take(body);
      done = true;
    },
    reply() {
      const failure = BAD_ENDINGS.get(ending?.toLowerCase() ?? "");
      if (failure) throw failure();
      if (refusal) throw declined(refusal.replace(/\.$/, ""));
      const calls = drafts.all.map((draft) => toolCall(draft.id, draft.name, draft.json));
      const sound = (text !== "" || calls.length > 0) && calls.every((call) => call.malformed === undefined);
      if (!ending && !(done && sound)) throw brokenOff();

      const message = assistantMessage(text, calls);
      const extras = (message.toolCalls ?? []).map(({ id }, index) => ({ id, content: drafts.all[index]?.extra }));
      const kept = { fields, extras: extras.filter((extra) => extra.content) } satisfies Kept;
      if (Object.keys(fields).length + kept.extras.length > 0) message.opaque = { [target.id]: kept };
      return message;
    },
    counts: () => usage,
  };
}

/** OpenRouter streams each detail in pieces, and wants it back whole. */
function addDetail(details: JsonObject[], detail: JsonObject): void {
  const last = details.at(-1);
  const field = { "reasoning.text": "text", "reasoning.summary": "summary" }[String(detail.type)];
  if (!field || !last || last.type !== detail.type || last.index !== detail.index) details.push({ ...detail });
  else
    Object.assign(last, {
      signature: detail.signature || last.signature,
      [field]: `${last[field] ?? ""}${detail[field] ?? ""}`,
    });
}

function usageOf(usage: ChatUsage | null | undefined): Counts | undefined {
  if (typeof usage?.prompt_tokens !== "number") return undefined;
  return {
    inputTokens: usage.prompt_tokens,
    outputTokens: usage.completion_tokens ?? 0,
    cachedTokens: usage.prompt_tokens_details?.cached_tokens ?? usage.prompt_cache_hit_tokens,
    cacheWriteTokens: usage.prompt_tokens_details?.cache_write_tokens ?? usage.cache_creation_input_tokens,
  };
}
