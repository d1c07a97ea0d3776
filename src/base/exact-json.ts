import { parse, stringify } from "lossless-json";

/** Like `JSON.parse`, but an integer whose digits a number would change is a bigint. */
export function parseExact(text: string): unknown {
  return parse(text, null, { parseNumber, onDuplicateKey: ({ newValue }) => newValue });
}

function parseNumber(digits: string): number | bigint {
  const number = Number(digits);
  return /^-?\d{16,400}$/.test(digits) && String(number) !== digits ? BigInt(digits) : number;
}

/** Like `JSON.stringify`, but a bigint is written as its digits. */
export function stringifyExact(value: unknown): string {
  try {
    return JSON.stringify(value);
  } catch {
    return stringify(value) as string;
  }
}

export function holdsBigInt(value: unknown): boolean {
  return typeof value === "object" && value !== null
    ? Object.values(value).some(holdsBigInt)
    : typeof value === "bigint";
}
