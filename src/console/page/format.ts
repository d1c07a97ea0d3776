import type { Json } from "./api.ts";

type StepUsage = NonNullable<Json<"Step">["usage"]>;

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const WHOLE = new Intl.NumberFormat("en");
const CENTS = new Intl.NumberFormat("en", { style: "currency", currency: "USD" });
const FRACTIONS = new Intl.NumberFormat("en", { style: "currency", currency: "USD", maximumSignificantDigits: 2 });
const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const DATE_AND_TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

export function numberText(count: number): string {
  return WHOLE.format(count);
}

export function countText(count: number, noun: string): string {
  return `${numberText(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function tokensText(count: number): string {
  return `${COMPACT.format(count).replace("K", "k")} ${count === 1 ? "token" : "tokens"}`;
}

export function usageText(usage: Pick<StepUsage, "input_tokens" | "output_tokens">): string {
  return tokensText(usage.input_tokens + usage.output_tokens);
}

/** One model call may cost far less than a cent. */
export function costText(usd: number): string {
  return (usd > 0 && usd < 0.1 ? FRACTIONS : CENTS).format(usd);
}

export function durationText(milliseconds: number): string {
  if (milliseconds < 1000) return `${Math.round(milliseconds)} ms`;
  const seconds = Math.round(milliseconds / 1000);
  if (seconds < 60) return `${(milliseconds / 1000).toFixed(1)} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes} min ${seconds % 60} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export function spanText(from: string, to: string): string {
  return durationText(Date.parse(to) - Date.parse(from));
}

export function timeText(time: string): string {
  const date = new Date(time);
  return (date.toDateString() === new Date().toDateString() ? TIME : DATE_AND_TIME).format(date);
}

export function sizeText(bytes: number): string {
  if (bytes < 1000) return countText(bytes, "byte");
  return bytes < 1e6 ? `${(bytes / 1e3).toFixed(1)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

export function jsonText(value: unknown): string {
  return JSON.stringify(value, null, 2);
}
