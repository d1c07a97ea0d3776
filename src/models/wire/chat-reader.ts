import type { OpenAIClient } from "@langchain/openai";
import type { JsonObject } from "../../base/json.ts";
import type { AssistantMessage } from "../../messages/messages.ts";
import { TransientFailure } from "../failure.ts";
import type { Counts, Emit } from "../meter.ts";
import { ReplyDraft } from "../reply-draft.ts";
import type { Target } from "../target.ts";
import type { CallDelta } from "./chat-calls.ts";
import type { Reader } from "./wire.ts";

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
  /** The format's first way to make a call. */
  readonly function_call?: CallDelta["function"] | null;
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

/** A chunk as OpenAI itself would send it. */
interface PlainChunk {
  readonly choices: readonly [
    {
      readonly delta: {
        readonly role: "assistant";
        readonly content: string;
        readonly reasoning_content: string | undefined;
        readonly tool_calls: readonly CallDelta[] | undefined;
      };
      readonly finish_reason: string | undefined;
    },
  ];
}

/** Brings what the servers of this format send to one spelling, and keeps all that has no place in it. */
export class ChatDialect {
  counts: Counts | undefined;
  readonly #fields: { reasoning_content?: string; reasoning?: string; reasoning_details?: JsonObject[] } = {};
  #refusal = "";
  #isClosed = false;

  /** Gives nothing for `[DONE]`. */
  event(chunk: Chunk | undefined): PlainChunk | undefined {
    if (chunk) return this.#plain(chunk);
    this.#isClosed = true;
    return undefined;
  }

  whole(body: Chunk): PlainChunk {
    if (!body.choices?.length) throw new TransientFailure("The provider's reply holds no message.");
    this.#isClosed = true;
    return this.#plain(body);
  }

  finish(draft: ReplyDraft, { id }: Target): AssistantMessage {
    draft.refusal = this.#refusal;
    const message = draft.finish(this.#isClosed);
    const extras = (message.toolCalls ?? []).map(({ id }, index) => ({ id, content: draft.calls.all[index]?.extra }));
    const kept = { fields: this.#fields, extras: extras.filter((extra) => extra.content) } satisfies Kept;
    return Object.keys(kept.fields).length + kept.extras.length > 0 ? { ...message, opaque: { [id]: kept } } : message;
  }

  #plain({ choices, usage }: Chunk): PlainChunk {
    const choice = choices?.[0];
    const delta = choice?.delta ?? choice?.message ?? {};
    this.#keep(delta);
    this.counts = usageOf(usage ?? choice?.usage) ?? this.counts;
    const pieces: readonly Piece[] =
      typeof delta.content === "string" ? [{ text: delta.content }] : (delta.content ?? []);
    const thoughts =
      delta.reasoning_content || delta.reasoning || textIn(pieces.flatMap(({ thinking }) => thinking ?? []));
    const olderCall = delta.function_call;
    const plain = {
      role: "assistant",
      content: textIn(pieces),
      reasoning_content: thoughts || undefined,
      tool_calls:
        delta.tool_calls ?? (olderCall?.name || olderCall?.arguments ? [{ index: 0, function: olderCall }] : undefined),
    } as const;
    return { choices: [{ delta: plain, finish_reason: choice?.finish_reason || undefined }] };
  }

  #keep(delta: ChatDelta): void {
    const fields = this.#fields;
    for (const name of ["reasoning_content", "reasoning"] as const) {
      if (typeof delta[name] === "string") fields[name] = (fields[name] ?? "") + delta[name];
    }
    for (const detail of delta.reasoning_details ?? []) {
      fields.reasoning_details ??= [];
      addDetail(fields.reasoning_details, detail);
    }
    this.#refusal += delta.refusal ?? "";
  }
}

function textIn(pieces: readonly Piece[]): string {
  return pieces.map(({ text }) => text ?? "").join("");
}

export function chatReader(target: Target, emit: Emit): Reader {
  const dialect = new ChatDialect();
  const draft = new ReplyDraft(emit);
  function take(chunk: PlainChunk | undefined): boolean {
    if (!chunk) return true;
    const [{ delta, finish_reason }] = chunk.choices;
    emit("thought", delta.reasoning_content);
    draft.addText(delta.content);
    for (const call of delta.tool_calls ?? []) draft.addCall(call);
    draft.ending = finish_reason ?? draft.ending;
    return false;
  }
  return {
    event: (chunk) => take(dialect.event(chunk)),
    whole: (body) => take(dialect.whole(body)),
    reply: () => dialect.finish(draft, target),
    counts: () => dialect.counts,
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
