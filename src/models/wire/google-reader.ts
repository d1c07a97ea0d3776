import type { JsonObject } from "../../base/json.ts";
import type { Block } from "../../messages/messages.ts";
import { brokenOff, cutOff, declined, TransientFailure } from "../failure.ts";
import type { Emit } from "../meter.ts";
import type { Media } from "../parts.ts";
import { assistantMessage, toolCall } from "../reply-parts.ts";
import type { Target } from "../target.ts";
import { keepVerbatim, type Reader } from "./wire.ts";

export interface GooglePart {
  text?: string;
  readonly thought?: boolean;
  readonly thoughtSignature?: string | undefined;
  readonly inlineData?: Media;
  readonly functionCall?: { readonly id?: string; readonly name: string; readonly args?: JsonObject };
  readonly functionResponse?: JsonObject;
}

interface Chunk {
  readonly candidates?: readonly {
    readonly content?: { readonly parts?: GooglePart[] };
    readonly finishReason?: string;
  }[];
  readonly promptFeedback?: { readonly blockReason?: string };
  readonly usageMetadata?: Partial<
    Record<`${"prompt" | "candidates" | "thoughts" | "cachedContent"}TokenCount`, number>
  >;
}

/** Gemini wants a letter or an underscore first. The prefix has a dot, which none of our names has. */
const PREFIX = "tool.";

export function googleName(name: string): string {
  return /^[a-zA-Z_]/.test(name) ? name : PREFIX + name;
}

export function googleReader(target: Target, emit: Emit): Reader {
  const parts: GooglePart[] = [];
  let ending: string | undefined;
  let counts: Chunk["usageMetadata"];

  function take({ candidates, promptFeedback, usageMetadata }: Chunk): void {
    counts = usageMetadata ?? counts;
    const blocked = promptFeedback?.blockReason;
    if (blocked && !blocked.endsWith("_UNSPECIFIED")) throw declined(`the request was blocked (${blocked})`);
    for (const part of candidates?.[0]?.content?.parts ?? []) {
      emit(part.thought ? "thought" : "text", part.text);
      const last = parts.at(-1);
      // A signed part has to go back as it came, so only unsigned text is joined.
      if (last && isPlainText(last) && isPlainText(part)) last.text = `${last.text}${part.text}`;
      else if (part.thoughtSignature || (!part.thought && part.text !== "")) parts.push(part);
    }
    ending = candidates?.[0]?.finishReason ?? ending;
  }

  return {
    event(chunk) {
      if (chunk) take(chunk);
      return !chunk;
    },
    whole(body) {
      for (const chunk of [body].flat()) take(chunk);
    },
    reply() {
      if (!ending) throw brokenOff();
      if (ending === "MAX_TOKENS" || ending === "CONTINUATION") throw cutOff();
      if (ending === "MALFORMED_FUNCTION_CALL" || ending === "UNEXPECTED_TOOL_CALL")
        throw new TransientFailure("The model wrote a malformed tool call.");
      if (ending === "MALFORMED_RESPONSE") throw new TransientFailure("The model wrote a malformed reply.");
      if (ending !== "STOP") throw declined(`it stopped with "${ending}"`);
      const said = parts.filter((part) => !part.thought);
      const message = assistantMessage(
        said.map((part) => part.text ?? "").join(""),
        said.flatMap(({ functionCall: call }) =>
          call ? [toolCall(call.id, call.name.replace(PREFIX, ""), call.args)] : [],
        ),
        said.flatMap(({ inlineData }) => (inlineData ? [mediaBlock(inlineData)] : [])),
      );
      return parts.some((part) => part.thoughtSignature) ? keepVerbatim(message, target, parts) : message;
    },
    counts() {
      if (!counts) return undefined;
      const written = (counts.candidatesTokenCount ?? 0) + (counts.thoughtsTokenCount ?? 0);
      return {
        inputTokens: counts.promptTokenCount,
        // Chunks before the last may count the prompt alone.
        outputTokens: written || ending ? written : undefined,
        cachedTokens: counts.cachedContentTokenCount,
      };
    },
  };
}

function isPlainText(part: GooglePart): boolean {
  return part.text !== undefined && !part.thought && !part.thoughtSignature;
}

function mediaBlock({ mimeType, data }: Media): Block {
  return { type: mimeType.startsWith("audio/") ? "audio" : "image", mimeType, data };
}
