import { parseJson } from "../../base/json.ts";

/** Longer text is not mended. */
export const MOST_CHARACTERS = 1_000_000;
const MOST_DEPTH = 100;

const TOKEN =
  /\s*("[^"\\]*(?:\\.[^"\\]*)*"|'[^'\\]*(?:\\.[^'\\]*)*'|-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?|[\p{L}_$][\p{L}\d_$-]*|[{}[\]():=,])/suy;
const PYTHON_WORDS = new Map([
  ["True", "true"],
  ["False", "false"],
  ["None", "null"],
]);
const MARKS = new Map([
  ["(", "{"],
  [")", "}"],
  ["=", ":"],
]);

/**
 * Reads the object, list or `(name=value)` list at `start`, as JavaScript or Python would write it, and gives it as
 * strict JSON. It only respells, and never completes: repair libraries close an open string or bracket, and a call
 * that was cut short would then run with half of its text.
 */
export function readLooseJson(text: string, start = 0): { json: string; end: number } | undefined {
  const tokens: string[] = [];
  let depth = 0;
  TOKEN.lastIndex = start;
  do {
    const written = TOKEN.exec(text)?.[1];
    if (written === undefined || depth > MOST_DEPTH) return undefined;
    const token = MARKS.get(written) ?? written;
    const previous = tokens.at(-1) ?? "";
    if (token === "{" || token === "[") depth++;
    else if (token === "}" || token === "]") {
      depth--;
      if (previous === ",") tokens.pop();
    } else if (depth === 0) return undefined;
    else if (token === ":" && /^[\p{L}_$]/u.test(previous)) tokens[tokens.length - 1] = `"${previous}"`;
    tokens.push(/^["']/.test(token) ? strictString(token) : token);
  } while (depth > 0);
  // The spaces keep two numbers with no comma between them from becoming one.
  const json = tokens.map((token) => PYTHON_WORDS.get(token) ?? token).join(" ");
  return parseJson(json) === undefined ? undefined : { json, end: TOKEN.lastIndex };
}

function strictString(quoted: string): string {
  const inner = quoted.slice(1, -1).replace(/\\.|["\n\r\t]/gs, (found) => {
    if (found === "\\'") return "'";
    return found.length === 2 ? found : JSON.stringify(found).slice(1, -1);
  });
  return `"${inner}"`;
}
