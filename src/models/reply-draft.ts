import { parseJson } from "../base/json.ts";
import type { AssistantMessage, Block } from "../messages/messages.ts";
import { brokenOff, cutOff, declined, TransientFailure, tooLong } from "./failure.ts";
import type { Emit } from "./meter.ts";
import { assistantMessage, toolCall } from "./reply-parts.ts";
import { type CallDelta, CallDrafts } from "./wire/chat-calls.ts";

/** Providers' words for a reply that is no answer, in lower case. */
const BAD_ENDINGS: readonly (readonly [RegExp, (ending: string) => Error])[] = [
  [/^(length|max_tokens|max_output_tokens|incomplete)$/, () => cutOff()],
  [/^(model_length|model_context_window_exceeded)$/, () => tooLong("")],
  [
    /^(content_filter(ed)?|sensitive|safety|recitation|blocklist|prohibited_content|spii|guardrail_intervened)$/,
    () => declined("a content filter stopped it"),
  ],
  [/^refusal$/, () => declined("it refused")],
  [/^pause_turn$/, () => declined("it paused, and was not continued")],
  [
    /^(error|failed|abort|network_error|insufficient_system_resource)$/,
    () => new TransientFailure("The provider stopped in the middle of the reply."),
  ],
  [
    /^malformed_|^unexpected_tool_call$/,
    (ending) => new TransientFailure(`The model's reply was unsound (${ending}).`),
  ],
];

/** A reply that arrives as pieces of text and of calls, and a word for how it ended. */
export class ReplyDraft {
  readonly calls = new CallDrafts();
  readonly media: Block[] = [];
  ending: string | undefined;
  refusal = "";
  #text = "";
  readonly #emit: Emit;

  constructor(emit: Emit) {
    this.#emit = emit;
  }

  addText(piece: string | null | undefined): void {
    this.#text += piece ?? "";
    this.#emit("text", piece);
  }

  addCall(piece: CallDelta): void {
    this.calls.add(piece);
    if (typeof piece.function?.arguments === "string") this.#emit("arguments", piece.function.arguments);
  }

  /** Throws unless the reply is whole. One with no ending is, if its stream was closed in good order and it is sound. */
  finish(isClosed: boolean): AssistantMessage {
    const ending = this.ending?.toLowerCase() ?? "";
    const failure = BAD_ENDINGS.find(([words]) => words.test(ending))?.[1];
    if (failure) throw failure(ending);
    if (this.refusal) throw declined(this.refusal.replace(/\.$/, ""));
    const calls = this.calls.all.map(({ id, name, json, wasParsed }) =>
      toolCall(id, name, (wasParsed && parseJson(json)) || json),
    );
    const isSound = (this.#text !== "" || calls.length > 0) && calls.every((call) => call.malformed === undefined);
    if (!ending && !(isClosed && isSound)) throw brokenOff();
    return assistantMessage(this.#text, calls, this.media);
  }
}
