import { clip } from "../base/text.ts";

// Control characters but tab and newline, and those that reorder text.
const UNPRINTABLE = /[^\P{Cc}\t\n]|[\u202a-\u202e\u2066-\u2069]/gu;

/** Text from a model, a caller or an upstream must not move the cursor, or hide what a person approves. */
export function printable(text: string): string {
  return text
    .replaceAll("\r\n", "\n")
    .replace(UNPRINTABLE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

export function oneLine(text: string, most: number = Number.POSITIVE_INFINITY): string {
  return printable(clip(text.replace(/\s+/g, " ").trim(), most));
}
