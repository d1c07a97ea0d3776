import { AgentServeError, choiceHint } from "../base/errors.ts";
import type { RequestParams } from "../project/cards/card.ts";

const EFFORTS = ["minimal", "low", "medium", "high", "xhigh", "max"] as const;

export type Effort = (typeof EFFORTS)[number];

/** A card's `request_params`, and what only a model string can say. */
export interface ModelOptions extends RequestParams {
  /** On, off, an effort, or a budget of tokens. */
  readonly reasoning?: boolean | Effort | number;
  readonly verbosity?: "low" | "medium" | "high";
  readonly structured?: "json" | "tool_use";
  readonly api?: "chat" | "responses";
  readonly context?: number;
  readonly vision?: boolean;
  /** Whether an attached PDF goes as it is, or as its text. */
  readonly pdf?: boolean;
  readonly webSearch?: boolean;
  readonly webFetch?: boolean;
  readonly xSearch?: boolean;
  readonly instant?: boolean;
  readonly taskBudget?: number;
  readonly transport?: string;
  readonly pollPeriod?: number;
}

interface Kind {
  readonly expected: string;
  /** Gives `undefined` for a bad value. */
  read(text: string): unknown;
}

function words(meanings: Readonly<Record<string, unknown>>): Kind {
  const known = new Map(Object.entries(meanings));
  return { expected: [...known.keys()].join(", "), read: (text) => known.get(text) };
}

function oneOf(...choices: readonly string[]): Kind {
  return words(Object.fromEntries(choices.map((choice) => [choice, choice])));
}

function numeric(expected: string, accepts: (value: number) => boolean): Kind {
  const read = (text: string): number | undefined => {
    const value = Number(text.replace(/k$/, "e3").replace(/m$/, "e6"));
    return text !== "" && Number.isFinite(value) && accepts(value) ? value : undefined;
  };
  return { expected, read };
}

function either(first: Kind, second: Kind): Kind {
  return {
    expected: `${first.expected}, or ${second.expected}`,
    read: (text) => first.read(text) ?? second.read(text),
  };
}

const SWITCH = { on: true, off: false, true: true, false: false, 1: true, 0: false };
const BOOLEAN = { ...words(SWITCH), expected: "on or off" };
const NUMBER = numeric("a number", () => true);
const COUNT = numeric("a whole number above 0", (value) => Number.isSafeInteger(value) && value > 0);
const SECONDS = numeric("a number of seconds", (value) => value > 0);

const KINDS: ReadonlyMap<string, Kind> = new Map(
  Object.entries({
    reasoning: either(either(oneOf(...EFFORTS), words({ auto: true, adaptive: true, none: false, ...SWITCH })), COUNT),
    temperature: NUMBER,
    max_tokens: COUNT,
    top_p: NUMBER,
    top_k: numeric("a whole number", Number.isSafeInteger),
    min_p: NUMBER,
    presence_penalty: NUMBER,
    frequency_penalty: NUMBER,
    repetition_penalty: NUMBER,
    verbosity: oneOf("low", "medium", "high"),
    structured: oneOf("json", "tool_use"),
    structured_tool_policy: oneOf("auto", "always", "defer", "no_tools"),
    api: oneOf("chat", "responses"),
    context: COUNT,
    vision: BOOLEAN,
    pdf: BOOLEAN,
    service_tier: oneOf("auto", "default", "fast", "flex", "priority"),
    web_search: BOOLEAN,
    web_fetch: BOOLEAN,
    x_search: BOOLEAN,
    instant: BOOLEAN,
    streaming_timeout: either(SECONDS, words({ none: Number.POSITIVE_INFINITY })),
    task_budget: COUNT,
    transport: oneOf("sse", "ws", "websocket", "auto"),
    poll_period: numeric("a number from 10 to 3600", (value) => value >= 10 && value <= 3600),
  } satisfies Record<string, Kind>),
);

const SYNONYMS = new Map([
  ["temp", "temperature"],
  ["structured_tools", "structured_tool_policy"],
]);

export function snakeCase(name: string): string {
  return name.replace(/(?<=[a-z])[A-Z]/g, "_$&").toLowerCase();
}

/** Reads options as a query string or a config block writes them. The last repeat wins. */
export function parseOptions(pairs: Iterable<readonly [string, unknown]>, place: string): ModelOptions {
  const options: Record<string, unknown> = {};
  for (const [written, given] of pairs) {
    const spelt = snakeCase(written.trim());
    const key = SYNONYMS.get(spelt) ?? spelt;
    const kind = KINDS.get(key);
    if (!kind) {
      const hint = choiceHint(key, [...KINDS.keys()]);
      throw new AgentServeError("no_model", `"${written}" is not a model option.`, { place, hint });
    }
    const value = kind.read(String(given).trim().toLowerCase());
    if (value === undefined) {
      throw new AgentServeError("no_model", `${key} cannot be "${given}".`, { place, hint: `Give ${kind.expected}.` });
    }
    options[key.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase())] = value;
  }
  return options;
}

/** For a provider that takes efforts only. Plain "on" leaves the effort to the model. */
export function effortOf(reasoning: ModelOptions["reasoning"]): Effort | "none" | undefined {
  if (typeof reasoning === "number") return reasoning <= 4096 ? "low" : reasoning <= 16_384 ? "medium" : "high";
  if (typeof reasoning === "boolean") return reasoning ? undefined : "none";
  return reasoning;
}

const BUDGETS = { minimal: 1024, low: 4096, medium: 12_288, high: 24_576, xhigh: 24_576, max: 24_576 };

/** For a provider that takes token budgets only. */
export function budgetOf(reasoning: true | Effort | number): number {
  return typeof reasoning === "number" ? reasoning : BUDGETS[reasoning === true ? "medium" : reasoning];
}
