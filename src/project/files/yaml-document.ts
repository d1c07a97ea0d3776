import { isAlias, isMap, isNode, isScalar, isSeq, LineCounter, type Node, parseDocument, Scalar } from "yaml";
import { messageOf } from "../../base/errors.ts";
import { isJsonObject, type JsonObject } from "../../base/json.ts";
import type { Path } from "./problem.ts";

export interface YamlDocument {
  readonly data: JsonObject;
  /** The line of the value, or of the nearest block around it that is there. */
  lineOf(path: Path): number;
  has(path: Path): boolean;
  /** A scalar as it was typed: `1.10`, not 1.1. */
  written(path: Path): string | undefined;
}

export interface YamlFault {
  readonly line: number;
  readonly code: "invalid_yaml" | "limit_reached";
  readonly message: string;
  readonly hint?: string;
}

const MOST_ALIASES = 1000;
/** Brackets that quoted text may leave open. */
const STRAY_BRACKETS = 1000;

const HINTS: Readonly<Record<string, string>> = {
  BLOCK_AS_IMPLICIT_KEY: 'Put quotes around a value that holds ": ", and check the indentation.',
  TAB_AS_INDENT: "Indent with spaces.",
  MULTIPLE_DOCS: 'Remove the "---" line.',
  BAD_DQ_ESCAPE: "Put a value with backslashes in single quotes.",
};

const NO_BREAK_SPACE = [
  "This line has a no-break space, as text copied from a page may.",
  "Type a plain space.",
] as const;

/** What comes along with text from a page or a chat, and makes the parser's own message a riddle. */
const PASTED = [
  [/^ *(?:[\w-]+:|-)?\u00a0/m, ...NO_BREAK_SPACE],
  [/^```/m, "This line is a markdown code fence.", "Remove it."],
  [/^\/\//m, 'A comment cannot start with "//".', "Remove it."],
] as const;

/** A field's name without its letter case and separators, so that `maxTokens` is `max_tokens`. */
export function fold(key: PropertyKey): string {
  return String(key).toLowerCase().replace(/[-_]/g, "");
}

/** Reads a mapping. `firstLine` is the line of the file on which `text` starts. */
export function parseYaml(text: string, firstLine = 1, maxDepth = 64): YamlDocument | YamlFault {
  const lineCounter = new LineCounter();
  const lineAt = (offset = 0): number => Math.max(lineCounter.linePos(offset).line, 1) + firstLine - 1;
  const tooDeep = (line: number): YamlFault => ({
    line,
    code: "limit_reached",
    message: `Values are nested more than ${maxDepth} deep.`,
    hint: "Flatten them, or raise limits.card_depth.",
  });
  const invalid = (line: number, message: string, hint?: string): YamlFault => ({
    line,
    code: "invalid_yaml",
    message,
    hint,
  });
  if (openBrackets(text) > maxDepth + STRAY_BRACKETS) return tooDeep(firstLine);
  try {
    // The library's own check for repeated keys takes quadratic time.
    const options = { lineCounter, merge: true, uniqueKeys: false, prettyErrors: false, logLevel: "error" } as const;
    const document = parseDocument(text, options);
    const [error] = document.errors;
    if (error?.code === "RESOURCE_EXHAUSTION") return tooDeep(firstLine);
    if (error) {
      const line = lineAt(Math.min(error.pos[0], text.trimEnd().length));
      const pasted = PASTED.find(([pattern]) => pattern.test(text));
      if (pasted) return invalid(lineAt(text.search(pasted[0])), pasted[1], pasted[2]);
      const reason = error.code === "MULTIPLE_DOCS" ? "it holds more than one document" : error.message.slice(0, 120);
      return invalid(line, `This is not valid YAML: ${reason}.`, HINTS[error.code] ?? "Check quotes and indentation.");
    }
    const fault = findFault(document.contents);
    if (fault) return invalid(lineAt(fault.node.range?.[0]), fault.message, fault.hint);
    const data: unknown = document.toJS() ?? {};
    if (!isJsonObject(data)) return invalid(firstLine, 'Expected "field: value" lines.', "A space follows the colon.");
    if (isDeeper(data, maxDepth)) return tooDeep(firstLine);
    return {
      data,
      lineOf: (path) => lineAt(follow(document.contents, path).offset),
      has: (path) => follow(document.contents, path).node !== undefined,
      written(path) {
        const { node } = follow(document.contents, path);
        return isScalar(node) && node.type === Scalar.PLAIN ? node.source : undefined;
      },
    };
  } catch (thrown) {
    if (thrown instanceof RangeError) return tooDeep(firstLine);
    return invalid(
      firstLine,
      `This YAML cannot be used: ${messageOf(thrown)}.`,
      "Write the values out, with no alias.",
    );
  }
}

/** The most that are open at once. It refuses the worst nesting in a fraction of the time that parsing takes. */
function openBrackets(text: string): number {
  let [open, most] = [0, 0];
  for (const [bracket] of text.matchAll(/[[\]{}]/g)) {
    open = "[{".includes(bracket) ? open + 1 : Math.max(open - 1, 0);
    most = Math.max(most, open);
  }
  return most;
}

function findFault(root: unknown): { node: Node; message: string; hint: string } | undefined {
  const pending = [root];
  let aliases = 0;
  for (const node of pending) {
    if (isAlias(node) && ++aliases > MOST_ALIASES) {
      return { node, message: `There are more than ${MOST_ALIASES} aliases.`, hint: "Write the values out." };
    }
    if (isSeq(node)) for (const item of node.items) pending.push(item);
    if (!isMap(node)) continue;
    const seen = new Set<unknown>();
    for (const { key, value } of node.items) {
      if (isMap(key) || isSeq(key)) {
        return { node: key, message: "A field's name must be text.", hint: 'Quote a value that starts with "{{".' };
      }
      if (isScalar(key) && String(key.value).startsWith("\u00a0")) {
        return { node: key, message: NO_BREAK_SPACE[0], hint: NO_BREAK_SPACE[1] };
      }
      if (isScalar(key) && seen.has(key.value)) {
        return { node: key, message: `"${String(key.value)}" is set twice.`, hint: "Keep one of them." };
      }
      if (isScalar(key)) seen.add(key.value);
      pending.push(value);
    }
  }
  return undefined;
}

function isDeeper(value: unknown, depth: number): boolean {
  if (typeof value !== "object" || value === null) return false;
  return depth === 0 || Object.values(value).some((inner) => isDeeper(inner, depth - 1));
}

function follow(root: unknown, path: Path): { node: unknown; offset: number | undefined } {
  let node = root;
  let offset: number | undefined;
  for (const step of path) {
    const keyOf = ({ key }: { key: unknown }): string => String(isScalar(key) ? key.value : "");
    const pairs = isMap(node) ? node.items : [];
    const pair = pairs.find((item) => keyOf(item) === step) ?? pairs.find((item) => fold(keyOf(item)) === fold(step));
    node = isSeq(node) ? node.items[Number(step)] : pair?.value;
    const start = pair?.key ?? node;
    if (!isNode(start)) return { node: undefined, offset };
    offset = start.range?.[0];
  }
  return { node, offset };
}
