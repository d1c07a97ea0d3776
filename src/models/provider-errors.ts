import type { IncomingHttpHeaders } from "node:http";
import { AgentServeError } from "../base/errors.ts";
import { parseJson } from "../base/json.ts";
import { TransientFailure, tooLong } from "./failure.ts";

/** An error as the provider sent it: an HTTP status with its body, or an event of a stream. */
export class ProviderError extends Error {
  readonly status: number | undefined;
  readonly headers: IncomingHttpHeaders;

  constructor(body: string, status?: number, headers: IncomingHttpHeaders = {}) {
    super(body.slice(0, 20_000));
    this.status = status;
    this.headers = headers;
  }
}

/** Each server has its own words for a request that does not fit the context window. */
const OVERFLOW = new RegExp(
  [
    /context[ _-]?(length|window|size|limit|overflow)/,
    /(exceed|overflow|(long|larg|great)er than|not fit|out of).{0,40}\b(context\b(?! deadline)|n_ctx|max(imum)?[ _](model|seq(uence)?)[ _]len)/,
    /(prompt|input|conversation|messages?|history)( is| are| was)? too (long|large)|too large for model/,
    /(prompt|input)[ _](token count|tokens?|length).{0,60}(exceed|(long|larg|great)er than)/,
    /maximum (prompt|(allowed )?input) (length|tokens)|too many (input |prompt )?tokens|reduce the length/,
    /\b(input|prompt|request|total tokens)( \d+)? exceeds.{0,40}(tokens|max(imum)? length)|more than max tokens/,
    /(token limit|(sequence|prompt|input) length) exceeded|message you submitted was too long|too many total text bytes/,
    /exceeded model token limit|range of input length|tokens_limit_reached|max_num_tokens/,
    /`inputs`( tokens \+ `max_new_tokens`)? must (be <=|have less than)/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "i",
);
/** A limit on tokens in a minute or a day can be worded like an overflow, and come under any status. */
const THROTTLED = /throttl|please wait before|rate limit|per (minute|hour|day|month)|daily|monthly/i;
const OUT_OF_CREDIT = /insufficient_quota|insufficient balance/i;
/** Gemini's answer to this asks for a wait of seconds, though nothing will change until the next day. */
const DAILY_QUOTA = /PerDay|per[ _-]day|daily|per 86400s/i;
const NO_WORKSPACE = /anthropic-workspace-id/i;
const PASSING_STATUSES = [408, 409, 429];
const CALLER_FAULT =
  /invalid_(request|prompt|api_key|argument)|authentication_error|permission_error|not_found_error|validationException|accessDeniedException/i;
/** Groq checks what the model wrote, and reports a slip as a bad request. */
const MODEL_SLIP = /"(tool_use_failed|output_parse_failed|json_validate_failed)"/;
const LONGEST_QUOTE = 600;

/** `hide` takes secrets out of the provider's words, and `hints` says what to do for a status. */
export function explainRefusal(
  refusal: ProviderError,
  hide: (text: string) => string,
  hints: Readonly<Record<number, string | undefined>>,
): Error {
  const { message: body, status, headers } = refusal;
  const said = hide(messageIn(body)).replace(/\s+/g, " ").trim().slice(0, LONGEST_QUOTE).replace(/\.$/, "");
  const reason = `The provider ${status ? `answered ${status}` : "reported an error"}${said ? `: ${said}` : ""}.`;
  if (MODEL_SLIP.test(body)) return new TransientFailure(reason);
  if (status === 413 || (status !== 429 && OVERFLOW.test(body) && !THROTTLED.test(body))) return tooLong(reason);

  if ((status ?? 429) === 429 && DAILY_QUOTA.test(body)) {
    const hint = "The quota for the day is spent. Raise it, or give the card fallback_models.";
    return new AgentServeError("model_failed", reason, { hint });
  }
  const usual = status === undefined ? !CALLER_FAULT.test(body) : PASSING_STATUSES.includes(status) || status >= 500;
  const advice = headers["x-should-retry"];
  if ((advice === "true" || (usual && advice !== "false")) && !OUT_OF_CREDIT.test(body)) {
    return new TransientFailure(reason, askedWait(headers, body));
  }
  const moved = headers.location && "Redirects are not followed: set the base URL to the final address.";
  const workspace = NO_WORKSPACE.test(body)
    ? 'This key must be told its workspace. Set ANTHROPIC_CUSTOM_HEADERS to "anthropic-workspace-id: <id>", add that header to anthropic.default_headers, or use a key of one workspace.'
    : undefined;
  return new AgentServeError("model_failed", reason, { hint: workspace ?? hints[status ?? 0] ?? moved });
}

function messageIn(body: string): string {
  const [parsed] = [parseJson(body)].flat();
  const { error, message, detail, response } = Object(parsed);
  const found = [error?.metadata?.raw, error?.message, response?.error?.message, message, error, detail];
  return found.find((text) => typeof text === "string" && text) ?? body.replace(/<[^<>]*>/g, " ");
}

const UNITS: Readonly<Record<string, number>> = { ms: 0.001, s: 1, m: 60, h: 3600 };

/** Seconds, by whichever means the provider used to say so. */
function askedWait(headers: IncomingHttpHeaders, body: string): number | undefined {
  const header = (name: string): string => String(headers[name] || Number.NaN);
  const spent = ["requests", "tokens"].filter((limit) => header(`x-ratelimit-remaining-${limit}`) === "0");
  const waits = [
    Number(header("retry-after-ms")) / 1000,
    Number(header("retry-after")),
    Math.max(0, (Date.parse(header("retry-after")) - Date.now()) / 1000),
    duration(/"retryDelay":\s*"([\d.]+s)"/.exec(body)?.[1]),
    Math.max(...spent.map((limit) => duration(header(`x-ratelimit-reset-${limit}`)))),
  ];
  return waits.find((seconds) => seconds >= 0);
}

/** Reads `1m30s` or `250ms`. */
function duration(text = ""): number {
  const terms = [...text.slice(0, 40).matchAll(/([\d.]+)(ms|s|m|h)/g)];
  return terms.length > 0
    ? terms.reduce((sum, [, amount, unit = ""]) => sum + Number(amount) * (UNITS[unit] ?? 0), 0)
    : Number.NaN;
}
