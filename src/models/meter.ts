import { type AssistantMessage, type Message, textOf } from "../messages/messages.ts";
import type { Delta, ModelRequest, Usage } from "./model.ts";

/** A provider's own count. What it has not told, or not yet, is unset. */
export interface Counts extends Partial<Omit<Usage, "costUsd">> {
  /** The cache writes that are kept for an hour, which cost more. */
  hourWriteTokens?: number;
}

const CHARACTERS_IN_TOKEN = 4;

/** What one attempt has used so far. It outlasts the attempt, so that one that fails is counted too. */
export class AttemptMeter {
  /** The provider has taken the request on, and may bill it. */
  begun = false;
  counts: () => Counts | undefined = () => undefined;
  /** Called once the request is on its way, when other work no longer delays it. */
  readonly onSent: () => void;
  #written = 0;

  constructor(onSent: () => void) {
    this.onSent = onSent;
  }

  /** Takes any of the model's output: text, thoughts or a call's arguments. */
  wrote(text: string): void {
    this.begun = true;
    this.#written += text.length;
  }

  /** The provider's count, with estimates for what it lacks. */
  read(request: ModelRequest, reply?: AssistantMessage): Usage & Counts {
    const { inputTokens, outputTokens, cachedTokens, cacheWriteTokens, hourWriteTokens } = this.counts() ?? {};
    return {
      inputTokens: inputTokens ?? estimatedInput(request),
      outputTokens: outputTokens ?? tokensIn(Math.max(this.#written, reply ? lengthOf(reply) : 0)),
      ...(cachedTokens && { cachedTokens }),
      ...(cacheWriteTokens && { cacheWriteTokens }),
      ...(hourWriteTokens && { hourWriteTokens }),
    };
  }
}

/** Takes each piece of a reply as it arrives. */
export type Emit = (type: Delta["type"] | "arguments", text: string | null | undefined) => void;

/** A call's arguments are counted, and shown to no listener. */
export function emitTo({ onDelta }: ModelRequest, meter: AttemptMeter): Emit {
  return (type, text) => {
    if (text && type === "arguments") meter.wrote(text);
    else if (text && type !== "arguments") onDelta?.({ type, text });
  };
}

function estimatedInput({ system, messages }: ModelRequest): number {
  return tokensIn(messages.reduce((sum, message) => sum + lengthOf(message), system.length));
}

function tokensIn(characters: number): number {
  return Math.ceil(characters / CHARACTERS_IN_TOKEN);
}

function lengthOf(message: Message): number {
  const calls = message.role === "assistant" && message.toolCalls ? JSON.stringify(message.toolCalls) : "";
  return textOf(message.content).length + calls.length;
}
