export interface SpendLimit {
  readonly usd: number;
  readonly period: "day" | "month";
}

export const SPEND_LIMIT_HINT = "Write dollars and a period, such as 5/day or 100/month.";

/** Reads `5/day`, or several with commas between. Unset if one of them is no limit. */
export function readSpendLimits(text: string): SpendLimit[] | undefined {
  const found = text
    .split(",")
    .map((part) => /^\$?(\d{1,12}(?:\.\d+)?|\.\d+) ?\/ ?(?:(d|day)|mo|month)$/i.exec(part.trim()));
  if (!found.every((match) => match !== null)) return undefined;
  return found.map(([, usd, day]) => ({ usd: Number(usd), period: day ? "day" : "month" }));
}
