import { text as readAll } from "node:stream/consumers";
import { messageOf } from "../../base/errors.ts";
import { isJsonObject } from "../../base/json.ts";
import type { RunRequest } from "../../harness/harness.ts";
import { textBlocks } from "../../messages/messages.ts";
import { usageError } from "../flag-values.ts";

/** Gives nothing when there is nothing to send and a person to chat with. */
export async function readInput(
  words: readonly string[],
  json: string | undefined,
): Promise<RunRequest["input"] | undefined> {
  if (json !== undefined) {
    if (words.length > 0) throw usageError("--input", "It cannot be used with a message.");
    return { arguments: parseArguments(json === "-" ? await readAll(process.stdin) : json) };
  }
  if (words.length === 0 && process.stdin.isTTY) return undefined;
  const piped = words.length === 0 || words.at(-1) === "-";
  const typed = (piped ? words.slice(0, -1) : words).join(" ");
  const message = piped ? `${typed}\n\n${await readAll(process.stdin)}`.trim() : typed;
  if (!message.trim()) throw usageError(undefined, "There is no message.", "Give one, or --input, or pipe it in.");
  return { content: textBlocks(message) };
}

function parseArguments(json: string): Record<string, unknown> {
  let value: unknown;
  try {
    value = JSON.parse(json);
  } catch (error) {
    throw usageError("--input", `This is not JSON: ${messageOf(error)}.`);
  }
  if (!isJsonObject(value)) throw usageError("--input", "It must be a JSON object.");
  return value;
}
