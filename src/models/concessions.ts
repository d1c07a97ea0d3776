import type { JsonObject } from "../base/json.ts";
import type { Message } from "../messages/messages.ts";
import { type ModelOptions, snakeCase } from "./model-options.ts";
import { isMedia, type Media, NO_MEDIA, partsOf } from "./parts.ts";
import { ProviderError } from "./provider-errors.ts";
import type { Prompt } from "./wire/wire.ts";

/** All that a request is written from. */
interface Terms {
  readonly prompt: Prompt;
  readonly options: ModelOptions;
}

/** What a model is known to refuse. */
interface Lessons {
  readonly fields: readonly string[];
  readonly options: ModelOptions;
  readonly reasonsWithTools: boolean;
}

interface Attempt extends Terms {
  readonly lessons: Lessons;
  readonly body: JsonObject;
  readonly isForcedOff: boolean;
}

interface Concession {
  readonly warning: string;
  /** These two hold for one request. */
  readonly prompt?: Prompt;
  readonly reasoningOff?: boolean;
  readonly lessons?: Partial<Lessons>;
}

type Rule = (said: string, attempt: Attempt) => Concession | undefined;

/** Fields that tune an answer, and that a model or a server may not know. */
const DISPENSABLE = [
  "temperature",
  "top_p",
  "top_k",
  "min_p",
  "presence_penalty",
  "frequency_penalty",
  "repetition_penalty",
  "stop",
  "verbosity",
  "parallel_tool_calls",
  "chat_template_kwargs",
  "stream_options",
  "include",
];

const UNSUPPORTED =
  /unsupported|n.t support|extraneous key|not enabled|deprecated|unknown|unrecogni[sz]ed|not permitted|extra.forbidden|cannot both|when thinking is enabled|only [\d.]+ is allowed/i;
const ABOUT_REPLAY =
  /signature|encrypted.content|thinking.{0,60}cannot be modified|assistant\W+reasoning|'reasoning(_content)?' is unsupported/i;
const ABOUT_REASONING = /reasoning|thinking|\bthink\b|effort/i;
const ABOUT_SCHEMA =
  /response_?format|json_?schema|output_?config(?!\.effort)|union types|optional parameters|text\.format|structured output|grammar|mime type|too complex|too many states/i;
/** All that Gemini says of a schema that is too large. */
const UNEXPLAINED = /request contains an invalid argument/i;
const ABOUT_PDF = /'file'|file content|input_file|\bfile_(id|data)|pdf|\bdocuments?\b/i;
const ABOUT_MEDIA = /image|vision|multi-?modal|audio|\bmedia|pdf|content.{0,40}must be a string/i;

/** Each model takes its own few efforts. After the last step, the model's default applies. */
const NEXT_EFFORT = new Map<ModelOptions["reasoning"], ModelOptions["reasoning"]>([
  [false, "minimal"],
  ["minimal", "low"],
  ["max", "xhigh"],
  ["xhigh", "high"],
  ["medium", "high"],
]);

const withoutField: Rule = (said, { body, lessons }) => {
  const named = (field: string): boolean => body[field] !== undefined && new RegExp(`\\b${field}\\b`).test(said);
  // Beside the template's switch, an effort only says "off" a second time.
  const field =
    (UNSUPPORTED.test(said) && DISPENSABLE.find(named)) ||
    (body.chat_template_kwargs ? ["reasoning_effort"].find(named) : undefined);
  if (!field) return undefined;
  return {
    warning: `The provider refuses ${field}, so it is left out.`,
    lessons: { fields: [...lessons.fields, field] },
  };
};

/** Gemini and Bedrock hold these deeper in the body, and under other names. Gemini does not say which penalty it means. */
const OPTION_NAMES: readonly (readonly [keyof ModelOptions, RegExp])[] = [
  ["temperature", /temperature/i],
  ["topP", /top_?p\b/i],
  ["topK", /top_?k\b/i],
  ["stopSequences", /stop_?sequences/i],
  ["presencePenalty", /presence_?penalty|\bpenalty/i],
  ["frequencyPenalty", /frequency_?penalty|\bpenalty/i],
];

const withoutOption: Rule = (said, { options, lessons }) => {
  const named = OPTION_NAMES.filter(([option, name]) => options[option] !== undefined && name.test(said));
  // Of two that cannot go together, one is enough.
  const refused = named.slice(0, /penalty/i.test(said) ? undefined : 1).map(([option]) => option);
  if (!UNSUPPORTED.test(said) || refused.length === 0) return undefined;
  return {
    warning: `The provider refuses ${refused.map(snakeCase).join(" and ")}, so the request goes without.`,
    lessons: { options: { ...lessons.options, ...Object.fromEntries(refused.map((option) => [option, undefined])) } },
  };
};

/** Signed reasoning is bound to the key, and at Anthropic to all before it: the instruction, tools and history. */
const withoutReplay: Rule = (said, { prompt }) => {
  const replays = (message: Message): boolean => message.role === "assistant" && message.opaque !== undefined;
  if (!ABOUT_REPLAY.test(said) || !prompt.messages.some(replays)) return undefined;
  const messages = prompt.messages.map((message) => (replays(message) ? { ...message, opaque: undefined } : message));
  return {
    warning: "The provider refuses the reasoning of earlier turns, so the history is sent without it.",
    prompt: { ...prompt, messages },
  };
};

/** DeepSeek and Moonshot think only on top of their own thoughts, which another model's turn does not have. */
const withoutThinking: Rule = (said, { options }) => {
  if (!/must be passed back|reasoning_content is missing/i.test(said) || options.reasoning === false) return undefined;
  return {
    warning: "The provider cannot reason over turns that have no reasoning, so it is off for such a history.",
    reasoningOff: true,
  };
};

const withoutSchema: Rule = (said, { prompt }) => {
  if (!prompt.enforced || !(ABOUT_SCHEMA.test(said) || UNEXPLAINED.test(said))) return undefined;
  return {
    warning: "The provider refuses to enforce the output schema, so the instruction alone asks for it.",
    prompt: { ...prompt, enforced: undefined },
  };
};

const withOtherReasoning: Rule = (said, { options: { reasoning }, lessons, isForcedOff }) => {
  if (/function tools with reasoning_effort/i.test(said)) {
    const warning = "Chat Completions refuses reasoning beside tools, so it is off. responses.<model> has both.";
    return lessons.reasonsWithTools ? { warning, lessons: { reasonsWithTools: false } } : undefined;
  }
  if (reasoning === undefined || !ABOUT_REASONING.test(said)) return undefined;
  // Off was itself a concession, so there is no step from it.
  if (reasoning === false && isForcedOff) return undefined;
  const next = NEXT_EFFORT.get(reasoning);
  return {
    warning: `The provider refuses the reasoning that was asked for, so it is ${next ?? "left to the model"}.`,
    lessons: { options: { ...lessons.options, reasoning: next } },
  };
};

function mediaIn({ messages, accepts }: Prompt): Media[] {
  return messages.flatMap(({ content }) => partsOf(content, accepts).filter(isMedia));
}

const PDF = "application/pdf";

const withoutPdf: Rule = (said, { prompt }) => {
  if (!ABOUT_PDF.test(said) || !mediaIn(prompt).some(({ mimeType }) => mimeType === PDF)) return undefined;
  return {
    warning: "The provider refuses this media, a PDF, so its text or a note is sent in its place.",
    prompt: { ...prompt, accepts: (mimeType) => mimeType !== PDF && prompt.accepts(mimeType) },
  };
};

const withoutMedia: Rule = (said, { prompt }) => {
  if (!ABOUT_MEDIA.test(said) || mediaIn(prompt).length === 0) return undefined;
  return {
    warning: "The provider refuses media, so notes are sent in its place. Add ?vision=off to send them at once.",
    prompt: { ...prompt, accepts: NO_MEDIA },
  };
};

const FOR_INVALID = [
  withoutField,
  withoutOption,
  withoutThinking,
  withoutReplay,
  withoutSchema,
  withOtherReasoning,
  withoutPdf,
  withoutMedia,
];

/** llama.cpp and Ollama answer 500 to an image for a text model, and OpenRouter 404. */
const RULES = new Map<number | undefined, readonly Rule[]>([
  [400, FOR_INVALID],
  [422, FOR_INVALID],
  [404, [withoutPdf, withoutMedia]],
  [500, [withoutPdf, withoutMedia]],
]);

/**
 * No table can say what every model behind every server takes. When one refuses something that an answer can do
 * without, the request goes again without it, and the operator is told. Only settings are remembered, and only once a
 * request without them has worked: one caller's corrupt image must not blind the model for the rest.
 */
export class Concessions {
  #lessons: Lessons = { fields: [], options: {}, reasonsWithTools: true };
  readonly #warn: (message: string) => void;

  constructor(warn: (message: string) => void) {
    this.#warn = warn;
  }

  /** A refusal that matches `final` is thrown as it is. */
  async negotiate<T>(
    wanted: Terms,
    write: (terms: Terms) => { readonly body: JsonObject; send(): Promise<T> },
    final?: RegExp,
  ): Promise<T> {
    const known = this.#lessons;
    const warnings = new Map<unknown, string>();
    let lessons = known;
    let { prompt } = wanted;
    let reasoningOff = false;
    for (;;) {
      const isForcedOff = reasoningOff || (!lessons.reasonsWithTools && prompt.tools.length > 0);
      const options = { ...wanted.options, ...lessons.options, ...(isForcedOff && { reasoning: false }) };
      const { body, send } = write({ prompt, options });
      for (const field of lessons.fields) body[field] = undefined;
      try {
        const reply = await send();
        if (lessons !== known) this.#lessons = lessons;
        for (const warning of warnings.values()) this.#warn(warning);
        return reply;
      } catch (error) {
        if (error instanceof ProviderError && final?.test(error.message)) throw error;
        const [rule, concession] = concede(error, { prompt, options, lessons, body, isForcedOff });
        warnings.set(rule === withOtherReasoning ? rule : concession, concession.warning);
        prompt = concession.prompt ?? prompt;
        reasoningOff ||= concession.reasoningOff === true;
        if (concession.lessons) lessons = { ...lessons, ...concession.lessons };
      }
    }
  }
}

/** Throws `error` if nothing can be given up for it. */
function concede(error: unknown, attempt: Attempt): [Rule, Concession] {
  if (!(error instanceof ProviderError)) throw error;
  // The words may speak of thinking or a schema too, but it is the choice that has to go, in `RequestForms`.
  if (attempt.prompt.toolChoice && /tool_?choice/i.test(error.message)) throw error;
  for (const rule of RULES.get(error.status) ?? []) {
    const concession = rule(error.message, attempt);
    if (concession) return [rule, concession];
  }
  throw error;
}
