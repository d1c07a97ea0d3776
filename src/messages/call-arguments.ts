import { parseExact } from "../base/exact-json.ts";
import { isJsonObject, type JsonObject } from "../base/json.ts";
import type { ToolCall } from "./messages.ts";

/** A call's arguments, with a bigint wherever a number would change the digits that the model wrote. */
export function exactArguments({ arguments: given, exactJson }: ToolCall): JsonObject {
  return exactJson === undefined ? given : (withDigits(given, parseExact(exactJson)) as JsonObject);
}

/** A hook or a default may have changed the arguments since, so only a number that still matches is replaced. */
function withDigits(value: unknown, exact: unknown): unknown {
  if (typeof exact === "bigint") return Number(exact) === value ? exact : value;
  if (typeof exact !== "object" || exact === null) return value;
  if (Array.isArray(value)) return value.map((item, index) => withDigits(item, Object(exact)[index]));
  if (!isJsonObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, withDigits(item, Object(exact)[key])]));
}

/** Whether a provider handed over the call already parsed, with an integer too long to have come through whole. */
export function lostDigits(call: ToolCall): boolean {
  return call.exactJson === undefined && holdsLongInteger(call.arguments);
}

export function holdsLongInteger(value: unknown): boolean {
  if (typeof value === "object" && value !== null) return Object.values(value).some(holdsLongInteger);
  // A short mantissa, as in 6.02e23, is a quantity that was never written out in full.
  return Number.isInteger(value) && !Number.isSafeInteger(value) && !/^-?[\d.]{1,14}e/.test(String(value));
}

/** Whether parsed JSON has an integer with so many significant digits that parsing has most likely rounded it. */
export function holdsRoundedInteger(value: unknown): boolean {
  if (typeof value === "object" && value !== null) return Object.values(value).some(holdsRoundedInteger);
  return holdsLongInteger(value) && /^-?\d{14}\d*[1-9]0*$/.test(String(value));
}
