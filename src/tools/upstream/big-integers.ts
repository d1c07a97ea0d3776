import { randomUUID } from "node:crypto";
import { holdsBigInt, parseExact } from "../../base/exact-json.ts";
import { isJsonObject } from "../../base/json.ts";

/*
 * The SDK reads and writes messages with plain JSON, which rounds an integer past 2^53, such as a 64-bit id. So inside
 * the SDK such an integer travels as a marked string, and the transports trade that for the bare digits.
 */

const MARK = `${randomUUID()}:`;
const MARKED = new RegExp(`"${MARK}(-?\\d+)"`, "g");
const LONG_NUMBER = /[:,[]\s*-?\d{16}/;

/** For the SDK. */
export function marked<T>(value: T): T {
  return holdsBigInt(value) ? JSON.parse(JSON.stringify(value, mark)) : value;
}

function mark(_key: string, value: unknown): unknown {
  return typeof value === "bigint" ? `${MARK}${value}` : value;
}

/** From the SDK. */
export function unmarked(value: unknown): unknown {
  const text = JSON.stringify(value);
  return text?.includes(MARK) ? parseExact(bareDigits(text)) : value;
}

/** A message, or the value of a header, as it leaves. */
export function bareDigits(text: string): string {
  return text.includes(MARK) ? text.replace(MARKED, "$1").replaceAll(MARK, "") : text;
}

/** A message as it arrives. Only a tool's structured data is marked: the SDK checks the types of all else. */
export function markedDigits(text: string): string {
  if (!text.includes('"structuredContent"') || !LONG_NUMBER.test(text)) return text;
  try {
    const message = JSON.parse(text);
    const exact = Object(parseExact(text)).result;
    // A task's result is one level further down.
    const [rounded, whole] = isJsonObject(exact.result)
      ? [message.result.result, exact.result]
      : [message.result, exact];
    rounded.structuredContent = whole.structuredContent;
    return JSON.stringify(message, mark);
  } catch {
    return text;
  }
}
