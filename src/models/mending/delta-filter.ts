import type { Delta, ModelRequest } from "../model.ts";
import { CALL_MARK } from "./text-calls.ts";
import { MOST_THOUGHTS, THOUGHT_TAGS } from "./thoughts.ts";

const CLOSING_TAGS = THOUGHT_TAGS.map(([, close]) => close);
/** The end of a piece, if the next one could make a tag of it. */
const PART_OF_TAG = /[<[◁][^\s>\]▷]{0,30}$/;
const OPENS_AS_DATA = /^\s*([{[<◁]|`(`|$))/;
const CALL_KEY = /["'](name|function|tool\w*)["']\s*:|^\s*\[\w+\(/;
/** Enough of a reply's start to tell a call from other data. */
const OPENING_CHARACTERS = 48;
const LONGEST_TAG = 32;

/**
 * Keeps thoughts and calls that are written as text out of the stream of the answer. Plain text passes at once. What
 * is doubtful waits for the whole reply, which alone decides.
 */
export class DeltaFilter {
  readonly #request: ModelRequest;
  #state: "opening" | "thought" | "text" | "held";
  #pending = "";
  #shown = "";
  #thoughts = 0;
  /** Blank lines after the thoughts are no part of the answer. */
  #trims = false;

  constructor(request: ModelRequest, startsInThought: boolean) {
    this.#request = request;
    this.#state = startsInThought ? "thought" : request.toolChoice ? "held" : "opening";
  }

  readonly take = (delta: Delta): void => {
    if (delta.type !== "text") this.#request.onDelta?.(delta);
    else if (this.#state !== "held") {
      this.#pending += delta.text;
      this.#advance();
    }
  };

  readonly restart = (reason: string): void => {
    this.#pending = "";
    this.#shown = "";
    this.#state = "held";
    this.#request.onRetry?.(reason);
  };

  /** Sends what the stream lacks of the reply's final text, or takes back what it should not have had. */
  end(text: string, hasCalls: boolean): void {
    // The agent will turn this answer down.
    if (this.#request.toolChoice && !hasCalls) return;
    const shown = this.#shown.trim();
    const start = text.length - text.trimStart().length;
    if (text.startsWith(this.#shown)) this.#emit("text", text.slice(this.#shown.length));
    else if (text.startsWith(shown, start)) this.#emit("text", text.slice(start + shown.length));
    else {
      this.#request.onRetry?.("The text so far was not the model's answer.");
      this.#emit("text", text);
    }
  }

  #advance(): void {
    if (this.#state === "opening") this.#open();
    if (this.#state === "thought") this.#think();
    if (this.#state !== "text") return;
    const pending = this.#pending;
    const marks = [
      ...CLOSING_TAGS.map((tag) => pending.indexOf(tag)),
      this.#request.tools.length > 0 ? pending.search(CALL_MARK) : -1,
    ].filter((at) => at >= 0);
    if (marks.length > 0) this.#state = "held";
    this.#pass("text", marks.length > 0 ? Math.min(...marks) : this.#wholeLength());
  }

  #open(): void {
    const start = this.#pending.trimStart();
    const open = THOUGHT_TAGS.find(([tag]) => start.startsWith(tag))?.[0];
    const mayCall = this.#request.tools.length > 0 && OPENS_AS_DATA.test(start);
    if (open) {
      this.#pending = start.slice(open.length);
      this.#state = "thought";
    } else if (mayCall && CALL_KEY.test(start.slice(0, OPENING_CHARACTERS))) this.#state = "held";
    else if (this.#pending.length >= OPENING_CHARACTERS) this.#state = "text";
    else if (!mayCall && !THOUGHT_TAGS.some(([tag]) => tag.startsWith(start))) this.#state = "text";
  }

  #think(): void {
    const close = CLOSING_TAGS.find((tag) => this.#pending.includes(tag));
    this.#pass("thought", close ? this.#pending.indexOf(close) : this.#wholeLength());
    if (!close) return;
    this.#pending = this.#pending.slice(close.length);
    const isHeld = this.#request.toolChoice || close === "<|end|>" || ++this.#thoughts > MOST_THOUGHTS;
    this.#state = isHeld ? "held" : "opening";
    this.#trims = true;
    this.#advance();
  }

  #wholeLength(): number {
    const part = PART_OF_TAG.exec(this.#pending.slice(-LONGEST_TAG))?.[0] ?? "";
    return this.#pending.length - part.length;
  }

  #pass(type: Delta["type"], length: number): void {
    const text = this.#pending.slice(0, length);
    this.#pending = this.#pending.slice(length);
    this.#emit(type, this.#trims && !this.#shown ? text.trimStart() : text);
  }

  #emit(type: Delta["type"], text: string): void {
    if (type === "text") this.#shown += text;
    if (text) this.#request.onDelta?.({ type, text });
  }
}
