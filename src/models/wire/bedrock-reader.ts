import { EventStreamCodec } from "@smithy/core/event-streams";
import { type JsonObject, parseJson } from "../../base/json.ts";
import { brokenOff, TransientFailure } from "../failure.ts";
import type { Emit } from "../meter.ts";
import { ReplyDraft } from "../reply-draft.ts";
import type { Target } from "../target.ts";
import type { Framing } from "../transport.ts";
import { keepVerbatim, type Reader } from "./wire.ts";

const codec = new EventStreamCodec(
  (bytes) => Buffer.from(bytes).toString(),
  (text) => Buffer.from(text),
);

/** AWS's binary frames, each of which begins with its length. A frame's data is `{ <its type>: <its payload> }`. */
export const FRAMES: Framing = {
  contentType: /vnd\.amazon\.eventstream/i,
  open(onData) {
    let rest: Buffer = Buffer.alloc(0);
    return (chunk) => {
      if (!chunk) {
        if (rest.length > 0) throw brokenOff();
        return;
      }
      rest = rest.length > 0 ? Buffer.concat([rest, chunk]) : chunk;
      while (rest.length >= 4 && rest.length >= rest.readUInt32BE()) {
        const length = rest.readUInt32BE();
        onData(JSON.stringify(eventIn(rest.subarray(0, length))));
        rest = rest.subarray(length);
      }
    };
  },
};

function eventIn(frame: Buffer): JsonObject {
  let decoded: ReturnType<typeof codec.decode>;
  try {
    decoded = codec.decode(frame);
  } catch {
    throw new TransientFailure("The provider sent a damaged frame.");
  }
  const header = (name: string): unknown => decoded.headers[`:${name}`]?.value;
  const payload = Object(parseJson(Buffer.from(decoded.body).toString()));
  if (header("message-type") === "event") return { [String(header("event-type"))]: payload };
  const type = header("exception-type") ?? header("error-code");
  return { error: { type, message: payload.message ?? header("error-message") } };
}

interface ConverseUsage {
  readonly inputTokens: number;
  readonly outputTokens: number;
  readonly cacheReadInputTokens?: number;
  readonly cacheWriteInputTokens?: number;
  readonly cacheDetails?: readonly { readonly ttl: string; readonly inputTokens: number }[];
}

interface ToolUse {
  readonly toolUseId?: string;
  readonly name?: string;
  readonly input?: unknown;
}

interface Reasoning {
  text?: string;
  signature?: string;
  redactedContent?: string;
}

interface ConverseBlock {
  readonly text?: string;
  readonly toolUse?: ToolUse;
  readonly reasoningContent?: Reasoning & { readonly reasoningText?: Reasoning };
}

interface ConverseEvent {
  readonly contentBlockStart?: { readonly contentBlockIndex: number; readonly start?: ConverseBlock };
  readonly contentBlockDelta?: { readonly contentBlockIndex: number; readonly delta?: ConverseBlock };
  readonly messageStop?: { readonly stopReason?: string };
  readonly metadata?: { readonly usage?: ConverseUsage };
}

interface ConverseReply {
  readonly output?: { readonly message?: { readonly content?: readonly ConverseBlock[] } };
  readonly stopReason?: string;
  readonly usage?: ConverseUsage;
}

export function bedrockReader(target: Target, emit: Emit): Reader {
  const draft = new ReplyDraft(emit);
  const thoughts = new Map<number, Reasoning>();
  let usage: ConverseUsage | undefined;

  function take(index: number, { text, toolUse, reasoningContent }: ConverseBlock = {}): void {
    draft.addText(text);
    if (toolUse)
      draft.addCall({ index, id: toolUse.toolUseId, function: { name: toolUse.name, arguments: toolUse.input } });
    if (!reasoningContent) return;
    const piece = reasoningContent.reasoningText ?? reasoningContent;
    const thought = thoughts.get(index) ?? {};
    thoughts.set(index, thought);
    for (const field of ["text", "signature", "redactedContent"] as const) {
      if (piece[field]) thought[field] = (thought[field] ?? "") + piece[field];
    }
    emit("thought", piece.text);
  }

  return {
    event({ contentBlockStart: start, contentBlockDelta: delta, messageStop, metadata }: ConverseEvent = {}) {
      if (start) take(start.contentBlockIndex, start.start);
      if (delta) take(delta.contentBlockIndex, delta.delta);
      draft.ending = messageStop?.stopReason ?? draft.ending;
      usage = metadata?.usage ?? usage;
      return draft.ending !== undefined && usage !== undefined;
    },
    whole(body: ConverseReply) {
      for (const [index, block] of (body.output?.message?.content ?? []).entries()) take(index, block);
      draft.ending = body.stopReason;
      usage = body.usage;
    },
    reply() {
      const message = draft.finish(false);
      // Models that do not sign their reasoning refuse to take it back.
      const signed = [...thoughts.values()].flatMap(({ text = "", signature, redactedContent }): JsonObject[] => {
        if (redactedContent) return [{ reasoningContent: { redactedContent } }];
        return signature ? [{ reasoningContent: { reasoningText: { text, signature } } }] : [];
      });
      const isEmpty = message.content.length === 0 && !message.toolCalls;
      return signed.length === 0 || isEmpty ? message : keepVerbatim(message, target, signed);
    },
    counts() {
      if (!usage) return undefined;
      const { inputTokens, outputTokens, cacheReadInputTokens = 0, cacheWriteInputTokens = 0, cacheDetails } = usage;
      const assumed = target.settings.cache_ttl === "1h" ? cacheWriteInputTokens : 0;
      return {
        inputTokens: inputTokens + cacheReadInputTokens + cacheWriteInputTokens,
        outputTokens,
        cachedTokens: cacheReadInputTokens,
        cacheWriteTokens: cacheWriteInputTokens,
        hourWriteTokens: cacheDetails ? cacheDetails.find(({ ttl }) => ttl === "1h")?.inputTokens : assumed,
      };
    },
  };
}
