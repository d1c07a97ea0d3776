import { CARD_FIELDS } from "../cards/card-schema.ts";
import { fold, parseYaml, type YamlDocument, type YamlFault } from "../files/yaml-document.ts";
import { FOREIGN_FIELDS } from "./dialect.ts";

const KNOWN = new Set([...CARD_FIELDS, ...FOREIGN_FIELDS].map(fold));
const PROSE = new Set(["description", "name", "title", "argument-hint", "instruction", "model"].map(fold));
const KEY = /^([\w$-]+):(?:[ \t]|$)/;
/** Lines of a worked example, which look like fields. */
const SPEAKER = /^([A-Z]|user$|assistant$)/;

/**
 * Reads YAML, and also the prose that people leave unquoted in it: with `: ` or `#42` inside, or running on over
 * unindented lines. Only prose is mended, and never so that it swallows a field. Lines keep their numbers.
 */
export function parseLooseYaml(text: string, firstLine: number, maxDepth?: number): YamlDocument | YamlFault {
  const strict = parseYaml(text, firstLine, maxDepth);
  const isValid = "data" in strict;
  if (isValid ? !isCut(text) : strict.code === "limit_reached") return strict;
  const mend = (lines: string[]): string[] => (isValid && !isCut(lines.join("\n")) ? lines : quoteProse(lines));
  const mended = entriesOf(text).flatMap(mend).join("\n");
  return mended === text ? strict : parseYaml(mended, firstLine, maxDepth);
}

/** Whether valid YAML may have lost the end of a description: to a comment, or to what it takes for more fields. */
function isCut(text: string): boolean {
  return /\S[ \t]+#\S|^(user|assistant):/m.test(text);
}

/** The lines of each top-level field. */
function entriesOf(text: string): string[][] {
  const entries: string[][] = [[]];
  let description: string | undefined;
  let runsOn = false;
  for (const line of text.split("\n")) {
    const key = KEY.exec(line)?.[1];
    // "Type: bug" in an example is prose, unless this file writes its fields with capitals.
    const isKnown = key && KNOWN.has(fold(key)) && !(runsOn && description === "description" && /^[A-Z]/.test(key));
    if (key && (isKnown || !description || !(runsOn || SPEAKER.test(key)))) {
      entries.push([]);
      description = fold(key) === "description" ? key : undefined;
      runsOn = false;
    } else if (/^[^\s#]/.test(line)) {
      runsOn = true;
    }
    entries.at(-1)?.push(line);
  }
  return entries;
}

function quoteProse(lines: string[]): string[] {
  const [first = "", ...rest] = lines;
  const key = KEY.exec(first)?.[1];
  if (/^tools: +\* *$/.test(first)) return ['tools: "*"', ...rest];
  if (!key || !PROSE.has(fold(key))) return lines;
  const start = first.slice(key.length + 1).trim();
  const more = rest.slice(0, rest.findLastIndex((line) => /^\s*[^\s#]/.test(line)) + 1);
  const value = [start, ...more].join("\n").trim();
  const alone = parseYaml(lines.join("\n"));
  const isCutShort = /^[^"'|>[{#&*]/.test(start) && / #\S/.test(start) && fold(key) === "description";
  if ("data" in alone && Object.keys(alone.data).length === 1 && !isCutShort) return lines;
  const isUnclosed = /^(\[[^\]]*|\{[^}]*|"[^"]*|'[^']*)$/.test(value);
  const mayRunOn = fold(key) === "description" && !more.some(looksLikeField);
  if (isUnclosed || /^[|>]/.test(start) || (more.length > 0 && !mayRunOn)) return lines;
  const unquoted = /^(["']).*\1$/s.test(value) ? value.slice(1, -1) : value;
  return [`${key}: ${JSON.stringify(unquoted)}`, ...rest.map(() => "")];
}

/** A field with the wrong indentation, or without its colon or the space after it. */
function looksLikeField(line: string): boolean {
  const [, word = "", after = ""] = /^([a-z][\w-]*)(.*)/.exec(line.trim()) ?? [];
  return KNOWN.has(fold(word)) && /^( ?[:=]| \S+$)/.test(after);
}
