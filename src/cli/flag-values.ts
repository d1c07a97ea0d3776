import { AgentServeError, choiceHint } from "../base/errors.ts";
import { readSpendLimits, SPEND_LIMIT_HINT, type SpendLimit } from "../base/spend-limit.ts";

/** Turns what was typed into a value. `previous` is the value so far, when the flag is repeated. */
export type FlagReader<T> = (typed: string, flag: string, previous: T | undefined) => T;

export function usageError(place: string | undefined, reason: string, hint?: string): AgentServeError {
  return new AgentServeError("usage", reason, { place, hint });
}

export const on: FlagReader<boolean> = () => true;

export const off: FlagReader<boolean> = () => false;

export const times: FlagReader<number> = (_typed, _flag, previous = 0) => previous + 1;

export const text: FlagReader<string> = (typed, flag) => {
  if (typed.trim() === "") throw usageError(flag, "The value is empty.");
  return typed;
};

/** For a flag whose second use would otherwise drop the first without a word. */
export const once: FlagReader<string> = (typed, flag, previous) => {
  if (previous !== undefined) throw usageError(flag, "It can be given only once.");
  return text(typed, flag, undefined);
};

export const each: FlagReader<readonly string[]> = (typed, flag, previous = []) => [
  ...previous,
  text(typed, flag, undefined),
];

export const commaList: FlagReader<readonly string[]> = (typed, flag, previous = []) => [
  ...previous,
  ...typed.split(",").map((item) => text(item, flag, undefined).trim()),
];

export function choose<T extends string>(typed: string, place: string | undefined, choices: readonly T[]): T {
  const chosen = choices.find((choice) => choice === typed.toLowerCase());
  if (chosen === undefined) throw usageError(place, `"${typed}" is not a choice.`, choiceHint(typed, choices));
  return chosen;
}

export function oneOf<const T extends string>(...choices: T[]): FlagReader<T> {
  return (typed, flag) => choose(typed, flag, choices);
}

export function wholeNumber(least: number, most: number = Number.MAX_SAFE_INTEGER): FlagReader<number> {
  const range = most === Number.MAX_SAFE_INTEGER ? `of ${least} or more` : `from ${least} to ${most}`;
  return (typed, flag) => {
    const value = /^\d+$/.test(typed) ? Number(typed) : Number.NaN;
    if (!(value >= least && value <= most)) throw usageError(flag, `"${typed}" is not a whole number ${range}.`);
    return value;
  };
}

const DAY = 86_400;

const UNITS = new Map(
  Object.entries({
    ms: 0.001,
    "s sec second seconds": 1,
    "m min minute minutes": 60,
    "h hour hours": 3600,
    "d day days": DAY,
  }).flatMap(([names, seconds]) => names.split(" ").map((name) => [name, seconds] as const)),
);

function secondsIn(typed: string, bareUnit: string): number {
  const [, amount, unit] = /^(\d*\.?\d+) ?([a-z]*)$/i.exec(typed.slice(0, 40)) ?? [];
  return Number(amount) * (UNITS.get(unit?.toLowerCase() || bareUnit) ?? Number.NaN);
}

/** Gives seconds. The default for `mostDays` is the longest that a Node timer can wait. */
export function duration({ bareUnit = "s", zero = false, mostDays = 24 } = {}): FlagReader<number> {
  return (typed, flag) => {
    const seconds = secondsIn(typed, bareUnit);
    if (Number.isNaN(seconds)) throw usageError(flag, `"${typed}" is not a duration.`, "Write 90s, 15m, 2h or 7d.");
    if (seconds === 0 && !zero) throw usageError(flag, "It must be more than zero.");
    if (seconds > mostDays * DAY) throw usageError(flag, `It can be ${mostDays} days at most.`);
    return seconds;
  };
}

/** A duration before now, or a time as ISO 8601 writes it, which is local unless it names a zone. Gives milliseconds. */
export const pastTime: FlagReader<number> = (typed, flag) => {
  const [, date, time = "00:00"] = /^(\d{4}-\d\d-\d\d)(?:[T ](.+))?$/i.exec(typed.trim()) ?? [];
  const at = date ? Date.parse(`${date}T${time}`) : Date.now() - secondsIn(typed, "none") * 1000;
  if (Number.isNaN(at))
    throw usageError(flag, `"${typed}" is not a time.`, "Write 90m, 7d, 2026-05-01 or 2026-05-01T09:00Z.");
  return Math.max(0, Math.floor(at));
};

export const adminList: FlagReader<readonly string[]> = (typed, flag, previous) => {
  const names = commaList(typed, flag, previous).map((name) => name.replace(/^group:\s*/i, "group:"));
  const unclear = names.find((name) => name === "group:" || name.includes("*"));
  if (unclear) throw usageError(flag, `"${unclear}" names nobody.`, "Write ann, oauth:<subject> or group:<name>.");
  return names;
};

export const spendLimits: FlagReader<readonly SpendLimit[]> = (typed, flag, previous = []) => {
  const limits = readSpendLimits(typed);
  if (!limits) throw usageError(flag, `"${typed}" is not a limit.`, SPEND_LIMIT_HINT);
  return [...previous, ...limits];
};

/** `0.9` or `90%`. A bare number above 1 can only be per cent. */
export const share: FlagReader<number> = (typed, flag) => {
  const [, amount, sign] = /^(\d*\.?\d+) ?(%)?$/.exec(typed) ?? [];
  const value = Number(amount) / (sign || Number(amount) > 1 ? 100 : 1);
  if (!(value <= 1)) throw usageError(flag, `"${typed}" is not a pass rate.`, "Write 0.9 or 90%.");
  return value;
};

export const dollars: FlagReader<number> = (typed, flag) => {
  const value = Number(/^\$?(\d*\.?\d+)$/.exec(typed)?.[1]);
  if (!(value > 0)) throw usageError(flag, `"${typed}" is not an amount of dollars above zero.`, "Write 0.5 or 20.");
  return value;
};

export const rate: FlagReader<{ runs: number; seconds: number }> = (typed, flag) => {
  const [, runs, period = "m"] = /^(\d{1,9})(?:\/(.+))?$/.exec(typed) ?? [];
  const seconds = secondsIn(/^\d/.test(period) ? period : `1${period}`, "s");
  if (!(Number(runs) > 0 && seconds > 0)) {
    throw usageError(flag, `"${typed}" is not a rate.`, "Write 60 (a minute), 5/s, 1000/h or 20/10m.");
  }
  return { runs: Number(runs), seconds };
};
