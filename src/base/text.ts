/** The first `length` UTF-16 units, or one fewer where that would split a character. */
export function head(text: string, length: number): string {
  const splits = (text.codePointAt(length - 1) ?? 0) > 0xffff;
  return text.slice(0, splits ? length - 1 : length);
}

/** For display. The result is a copy, since a slice would keep all of a huge string alive. */
export function clip(text: string, length: number): string {
  return text.length <= length ? text : structuredClone(`${head(text, length)}…`);
}

/** The first `most` items, and how many are left out. */
export function someOf(items: readonly string[], most: number): string {
  const more = items.length - most;
  return `${items.slice(0, most).join(", ")}${more > 0 ? ` and ${more} more` : ""}`;
}

/** V8 finds a longer text in quadratic time, if the two are repetitive. */
const LONGEST_FOUND_QUICKLY = 250;

/** `text.split(separator)`, in linear time however long the separator is. This is Knuth, Morris and Pratt's search. */
export function splitAt(text: string, separator: string): string[] {
  if (separator.length <= LONGEST_FOUND_QUICKLY) return text.split(separator);
  const borders = new Uint32Array(separator.length);
  const extended = (matched: number, unit: number): number => {
    let length = matched;
    while (length > 0 && separator.charCodeAt(length) !== unit) length = borders[length - 1] ?? 0;
    return separator.charCodeAt(length) === unit ? length + 1 : 0;
  };
  for (let at = 1; at < separator.length; at++) borders[at] = extended(borders[at - 1] ?? 0, separator.charCodeAt(at));
  const parts: string[] = [];
  let from = 0;
  for (let at = 0, matched = 0; at < text.length; at++) {
    matched = extended(matched, text.charCodeAt(at));
    if (matched < separator.length) continue;
    parts.push(text.slice(from, at + 1 - matched));
    [from, matched] = [at + 1, 0];
  }
  return [...parts, text.slice(from)];
}

/** The number of line ends in `text`. */
export function countLines(text: string): number {
  let lines = 0;
  for (let at = text.indexOf("\n"); at >= 0; at = text.indexOf("\n", at + 1)) lines++;
  return lines;
}

// Controls, and characters that take no room or reorder their neighbours. Emoji and some scripts need those left out.
const INVISIBLE = /(?![\t\n]|\u200c|\u200d|\ufe0f|\r\n)[\p{Cc}\p{Default_Ignorable_Code_Point}\u2028\u2029]/gu;

/** Writes out, as JSON would, each character that could hide part of what a person approves. */
export function visibleText(text: string): string {
  const escaped = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.replace(INVISIBLE, (character) => character.split("").map(escaped).join(""));
}
