import { isDeepStrictEqual } from "node:util";
import { parseExact } from "../../base/exact-json.ts";
import { isJsonObject } from "../../base/json.ts";
import { splitAt } from "../../base/text.ts";
import type { Block } from "../../messages/messages.ts";

/** Comparing each part with each block would stall on a result of many thousands of both. */
const MOST_COMPARED = 8;
const DEEPEST = 8;

/**
 * What a result's structured data adds to its blocks. Servers send the same thing both ways, bare or wrapped, as
 * `{ result }`, `{ content }` or a list with a block for each item. Undefined if it adds nothing.
 */
export function unshownData(data: unknown, blocks: readonly Block[]): unknown {
  if (blocks.length === 0) return data;
  const bodies = blocks.map(bodyOf);
  const places = new Map(bodies.map((body, at) => [body, at]));
  const values = blocks.map((block) => (block.type === "text" ? jsonIn(block.text) : undefined));

  const isBlock = (value: unknown, at: number): boolean => {
    if (typeof value === "string") return isMostOf(value, bodies[at] ?? "") || value === values[at];
    if (values[at] !== undefined && isDeepStrictEqual(value, values[at])) return true;
    return isJsonObject(value) && value.type === blocks[at]?.type && bodyIn(value) === bodies[at];
  };
  const placeOf = (value: unknown): number =>
    (typeof value === "string" ? places.get(value) : undefined) ??
    blocks.slice(0, MOST_COMPARED).findIndex((_, at) => isBlock(value, at));
  const isShown = (value: unknown): boolean =>
    placeOf(value) >= 0 || (Array.isArray(value) && value.length === blocks.length && value.every(isBlock));

  // A number means little without its name, unless the name is FastMCP's for any value.
  const [only, ...others] = isJsonObject(data) ? Object.entries(data) : [];
  const isWrapper = only && others.length === 0 && (only[0] === "result" || !isScalar(only[1]));
  if (isShown(data) || (isWrapper && isShown(only[1]))) return undefined;

  const withoutRepeats = (value: unknown, depth: number): unknown => {
    if (isScalar(value) || value === "" || depth > DEEPEST) return value;
    if (isShown(value))
      return blocks.length > 1 && placeOf(value) >= 0 ? `[part ${placeOf(value) + 1} above]` : "[as above]";
    if (Array.isArray(value)) return value.map((item) => withoutRepeats(item, depth + 1));
    if (!isJsonObject(value)) return value;
    return Object.fromEntries(Object.entries(value).map(([key, field]) => [key, withoutRepeats(field, depth + 1)]));
  };
  return withoutRepeats(data, 0);
}

function isScalar(value: unknown): boolean {
  return value === null || (typeof value !== "object" && typeof value !== "string");
}

function bodyOf(block: Block): string {
  return String(bodyIn(block));
}

/** The text, base64 or link that a block carries, or an object that looks like one. */
function bodyIn(block: object): unknown {
  const { text, data, resource, uri } = Object(block);
  return text ?? data ?? resource?.text ?? resource?.blob ?? uri;
}

/** The whole of a body, or a long text that has only a heading or the like around it there. */
function isMostOf(text: string, body: string): boolean {
  return text === body || (text.length >= 80 && text.length * 2 > body.length && splitAt(body, text).length > 1);
}

/** The value that a text spells, perhaps with a label or a code fence around it. */
function jsonIn(text: string): unknown {
  const start = text.search(/[[{]/);
  const inner = text.slice(start, Math.max(text.lastIndexOf("}"), text.lastIndexOf("]")) + 1);
  for (const candidate of start < 0 ? [text] : [text, inner]) {
    try {
      const value: unknown = JSON.parse(candidate);
      return /[:,[]\s*-?\d{16}/.test(candidate) ? parseExact(candidate) : value;
    } catch {
      // It is not JSON.
    }
  }
  return undefined;
}
