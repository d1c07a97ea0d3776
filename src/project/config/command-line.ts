import { AgentServeError } from "../../base/errors.ts";

/**
 * Splits a command line by a POSIX shell's quoting, with nothing expanded. On Windows a backslash is part of a
 * path, so it escapes nothing there.
 */
export function splitCommandLine(line: string, platform: string = process.platform): string[] {
  const words: string[] = [];
  let word: string | undefined;
  let quote: string | undefined;
  for (let at = 0; at < line.length; at++) {
    const character = line.charAt(at);
    const next = line.charAt(at + 1);
    const escapable = quote === undefined ? next !== "" : quote === '"' && (next === '"' || next === "\\");
    if (character === "\\" && escapable && platform !== "win32") {
      word = (word ?? "") + next;
      at++;
    } else if (character === quote) {
      quote = undefined;
    } else if (!quote && (character === '"' || character === "'")) {
      quote = character;
      word ??= "";
    } else if (!quote && /\s/.test(character)) {
      if (word !== undefined) words.push(word);
      word = undefined;
    } else {
      word = (word ?? "") + character;
    }
  }
  if (quote) throw new AgentServeError("invalid_input", `The command line has a ${quote} that is never closed.`);
  return word === undefined ? words : [...words, word];
}
