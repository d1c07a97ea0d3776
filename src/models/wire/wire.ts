import { hashOf } from "../../base/digest.ts";
import type { JsonObject } from "../../base/json.ts";
import { type AssistantMessage, type Message, textOf } from "../../messages/messages.ts";
import type { RemoteProvider } from "../../project/config/providers.ts";
import type { AttemptMeter, Counts, Emit } from "../meter.ts";
import type { Shaping } from "../output-schema.ts";
import type { Accepts } from "../parts.ts";
import type { Target } from "../target.ts";
import type { Framing } from "../transport.ts";

export interface Prompt extends Shaping {
  readonly messages: readonly Message[];
  readonly accepts: Accepts;
}

/** Takes a reply, which a server may stream or send whole whatever it was asked. */
interface Receiver {
  /** Takes an event, or `undefined` for `[DONE]`. True if it was the last. */
  event(event: object | undefined): boolean;
  whole(body: object): void;
}

/** Sends one request. It throws a `Refusal` for an error in any form. */
export type Post = (body: JsonObject, receiver: Receiver) => Promise<void>;

/** Gathers one reply. */
export interface Reader extends Receiver {
  /** If the provider paused the reply to `first`, the request that continues it. This reader takes that one too. */
  sequel?(first: JsonObject): JsonObject | undefined;
  /** Throws unless the reply is complete. */
  reply(): AssistantMessage;
  /** What the provider has counted so far. */
  counts(): Counts | undefined;
}

interface Sending {
  readonly body: JsonObject;
  readonly prompt: Prompt;
  readonly target: Target;
  readonly entry: RemoteProvider;
  readonly post: Post;
  readonly emit: Emit;
  readonly meter: AttemptMeter;
}

/** One provider format: all that differs between them. Sending, retries and errors are shared. */
export interface Wire {
  path(target: Target): string;
  /** Unset: its models are listed elsewhere. */
  readonly modelsPath: string | undefined;
  headers?(target: Target): Record<string, string>;
  readonly framing?: Framing;
  readonly accepts: Accepts;
  /** The names that a tool's fields may have. */
  readonly fieldNames?: RegExp;
  schemaWithTools(target: Target): boolean;
  /** Why a setting that this format has is left out for this target. */
  omission?(target: Target): string | undefined;
  /** Fields that are `undefined` are not sent. */
  body(prompt: Prompt, target: Target, entry: RemoteProvider): JsonObject;
  /** Sends the body, and reads the reply. */
  ask(sending: Sending): Promise<AssistantMessage>;
}

/** The `ask` of a format that has a reader. */
export function reading(open: (target: Target, emit: Emit, body: JsonObject) => Reader): Wire["ask"] {
  return async ({ body, target, post, emit, meter }) => {
    const reader = open(target, emit, body);
    meter.counts = reader.counts;
    for (let next: JsonObject | undefined = body; next; next = reader.sequel?.(body)) await post(next, reader);
    return reader.reply();
  };
}

export const IMAGE_OR_PDF = /^(image\/(png|jpeg|gif|webp)|application\/pdf)$/;

/** Google's documented stand-in for the signature of a call that Gemini did not make. */
export const UNSIGNED = "skip_thought_signature_validator";

/** Stands for a message with nothing in it, which many providers refuse. */
export const EMPTY = "(empty)";

export function nonEmpty<T>(list: readonly T[] | undefined): T[] | undefined {
  return list?.length ? [...list] : undefined;
}

/** A history can hold the calls of another provider, whose ids this one may refuse. */
export function legalCallId(id: string, { callIds }: RemoteProvider): string {
  return callIds?.test(id) === false ? digest(id).slice(0, 9) : id;
}

/** Keeps a reply's own pieces, for a format that wants signed reasoning back in its place among them. */
export function keepVerbatim(message: AssistantMessage, { id }: Target, pieces: readonly object[]): AssistantMessage {
  return { ...message, opaque: { [id]: { pieces, seal: sealOf(message) } } };
}

/** Those pieces, unless another model wrote the message or a hook has changed it since. */
export function verbatim<Piece>(message: AssistantMessage, { id }: Target): Piece[] | undefined {
  const kept = message.opaque?.[id] as { pieces: Piece[]; seal: string } | undefined;
  return kept && kept.seal === sealOf(message) ? kept.pieces : undefined;
}

function sealOf({ content, toolCalls = [] }: AssistantMessage): string {
  return digest([textOf(content), ...toolCalls.map((call) => call.id)].join("\n")).slice(0, 16);
}

function digest(text: string): string {
  return hashOf(text, "hex");
}
