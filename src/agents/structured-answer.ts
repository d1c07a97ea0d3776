import { messageOf } from "../base/errors.ts";
import { holdsBigInt, parseExact } from "../base/exact-json.ts";
import { excessIn, type JsonSchema } from "../base/json.ts";
import type { Check } from "../base/json-schema.ts";
import { holdsLongInteger } from "../messages/call-arguments.ts";
import { type UserMessage, userMessage } from "../messages/messages.ts";

export const MOST_REPAIRS = 2;

type Structured = { value: unknown } | { fault: string };

/** The JSON in an answer, which models like to wrap in a code fence, or what is wrong with it. */
export async function readStructured(text: string, check: Check): Promise<Structured> {
  const read = jsonIn(text);
  if (!("value" in read)) return read;
  if (holdsLongInteger(read.value) && holdsBigInt(parseExact(unfenced(text)))) {
    return { fault: "an integer past 2^53 would lose digits, so it must be a string, in a field that takes one" };
  }
  const fault = await check(read.value);
  return fault === undefined ? read : { fault };
}

function unfenced(text: string): string {
  const trimmed = text.trim();
  const fence = /^[[{"]/.test(trimmed) ? -1 : trimmed.indexOf("```");
  return fence < 0 ? trimmed : trimmed.slice(fence + 3, trimmed.lastIndexOf("```")).replace(/^json/i, "");
}

export function jsonIn(text: string): Structured {
  try {
    const value: unknown = JSON.parse(unfenced(text));
    const excess = excessIn(value);
    return excess ? { fault: `it is ${excess}` } : { value };
  } catch (error) {
    return { fault: `it is not JSON (${messageOf(error)})` };
  }
}

export function repairRequest(fault: string, schema: JsonSchema): UserMessage {
  const text = `That answer cannot be used: ${fault}. Reply with nothing but JSON that fits this schema:\n${JSON.stringify(schema)}`;
  return { ...userMessage(text), isRepair: true };
}
