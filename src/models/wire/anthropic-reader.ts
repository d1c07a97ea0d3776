import { parseJson } from "../../base/json.ts";
import { brokenOff, cutOff, declined, TransientFailure, tooLong } from "../failure.ts";
import type { Emit } from "../meter.ts";
import { assistantMessage, toolCall } from "../reply-parts.ts";
import type { Target } from "../target.ts";
import { keepVerbatim, type Reader } from "./wire.ts";

interface ContentBlock {
  readonly type: string;
  readonly id?: string;
  readonly name?: string;
  text?: string;
  thinking?: string;
  signature?: string;
  input?: unknown;
}

type Tokens = Partial<
  Record<"input_tokens" | "output_tokens" | "cache_read_input_tokens" | "cache_creation_input_tokens", number | null>
> & { readonly cache_creation?: { readonly ephemeral_1h_input_tokens?: number } };

interface WholeMessage {
  readonly content?: ContentBlock[];
  readonly stop_reason?: string | null;
  readonly usage?: Tokens;
}

interface StreamEvent {
  readonly type?: string;
  readonly index?: number;
  readonly message?: WholeMessage;
  readonly content_block?: ContentBlock;
  readonly delta?: Partial<Record<"text" | "thinking" | "signature" | "partial_json" | "stop_reason", string>>;
  readonly usage?: Tokens;
}

const GOOD_ENDINGS = new Set(["end_turn", "tool_use", "stop_sequence"]);

const BAD_ENDINGS = new Map<string, () => Error>([
  ["max_tokens", cutOff],
  ["model_context_window_exceeded", () => tooLong("")],
  ["refusal", () => declined("it refused")],
  ["pause_turn", () => declined("its web searches took too many steps")],
  ["schema_enforcement_failed", () => new TransientFailure("The model's reply broke the output schema.")],
]);

/** Anthropic pauses a turn that runs its own tools for long. */
const MOST_PAUSES = 5;

export function anthropicReader(target: Target, emit: Emit): Reader {
  const blocks = new Map<number | undefined, ContentBlock>();
  const inputs = new Map<ContentBlock, string>();
  const all: ContentBlock[] = [];
  /** One for each response, as a paused reply has several. */
  const spent: Tokens[] = [{}];
  let pauses = 0;
  let ending: string | null | undefined;

  function count(usage: Tokens | undefined): void {
    Object.assign(
      spent.at(-1) ?? {},
      Object.fromEntries(Object.entries(usage ?? {}).filter(([, value]) => value !== null)),
    );
  }

  function extend(block: ContentBlock, delta: NonNullable<StreamEvent["delta"]>): void {
    for (const field of ["text", "thinking", "signature"] as const) {
      if (delta[field]) block[field] = (block[field] ?? "") + delta[field];
    }
    if (delta.partial_json) inputs.set(block, (inputs.get(block) ?? "") + delta.partial_json);
    emit("arguments", delta.partial_json);
    emit("text", delta.text);
    emit("thought", delta.thinking);
  }

  /** Adds the response just read to the reply, and gives the blocks that may go back. */
  function gather(): ContentBlock[] {
    for (const [block, json] of inputs) block.input = parseJson(json) ?? {};
    all.push(...blocks.values());
    blocks.clear();
    return all.filter((block) => block.type !== "text" || block.text?.trim());
  }

  return {
    event({ type, index, message, content_block, delta, usage }: StreamEvent = {}) {
      const block = blocks.get(index);
      if (content_block) blocks.set(index, content_block);
      else if (block && delta) extend(block, delta);
      ending = delta?.stop_reason ?? ending;
      if (message || usage) count(message?.usage ?? usage);
      return type === "message_stop";
    },
    whole({ content = [], stop_reason, usage }: WholeMessage) {
      for (const [index, block] of content.entries()) {
        blocks.set(index, block);
        emit("text", block.text);
      }
      ending = stop_reason;
      count(usage);
    },
    sequel(first) {
      if (ending !== "pause_turn" || ++pauses > MOST_PAUSES) return undefined;
      ending = undefined;
      spent.push({});
      return { ...first, messages: [first.messages, { role: "assistant", content: gather() }].flat() };
    },
    reply() {
      if (!ending) throw brokenOff();
      if (!GOOD_ENDINGS.has(ending)) throw BAD_ENDINGS.get(ending)?.() ?? declined(`it stopped with "${ending}"`);
      const pieces = gather();
      const uses = all.filter((block) => block.type === "tool_use");
      const message = assistantMessage(
        all.map((block) => block.text ?? "").join(""),
        uses.map((block) => toolCall(block.id, block.name ?? "", inputs.get(block) ?? block.input)),
      );
      const special = pieces.some((block) => block.type !== "text" && block.type !== "tool_use");
      return special && (message.content.length > 0 || message.toolCalls)
        ? keepVerbatim(message, target, pieces)
        : message;
    },
    counts() {
      if (spent[0]?.input_tokens === undefined) return undefined;
      const sum = (pick: (tokens: Tokens) => number | null | undefined): number =>
        spent.reduce((total, tokens) => total + (pick(tokens) ?? 0), 0);
      const cachedTokens = sum((tokens) => tokens.cache_read_input_tokens);
      const cacheWriteTokens = sum((tokens) => tokens.cache_creation_input_tokens);
      const isHourly = target.settings.cache_ttl === "1h";
      return {
        inputTokens: sum((tokens) => tokens.input_tokens) + cachedTokens + cacheWriteTokens,
        // Until the last event, the count of output is that of its first token.
        outputTokens: ending ? sum((tokens) => tokens.output_tokens) : undefined,
        cachedTokens,
        cacheWriteTokens,
        hourWriteTokens: sum(
          (tokens) =>
            tokens.cache_creation?.ephemeral_1h_input_tokens ?? (isHourly ? tokens.cache_creation_input_tokens : 0),
        ),
      };
    },
  };
}
