import { distance } from "fastest-levenshtein";
import Papa from "papaparse";
import { isJsonObject, type JsonObject, type JsonSchema, parseJson, propertiesOf } from "../base/json.ts";
import { countLines } from "../base/text.ts";
import type { Report } from "../project/files/problem.ts";
import { TYPE_NAMES } from "./suite-schema.ts";

/** A test as a YAML file would have it. */
export interface Row {
  readonly line: number;
  readonly fields: unknown;
}

export const TABLE = /\.(csv|tsv|jsonl)$/i;

/** One test for each row or line. `inputSchema` is the agent's, and says which cells are not text. */
export function readTable(path: string, text: string, inputSchema: JsonSchema | undefined, report: Report): Row[] {
  const properties = propertiesOf(inputSchema);
  if (/\.jsonl$/i.test(path)) {
    return text.split("\n").flatMap((json, at) => {
      if (!json.trim()) return [];
      const row = parseJson(json);
      if (!isJsonObject(row)) report.error(at + 1, "invalid_field", "This line is not a JSON object.");
      if (!isJsonObject(row)) return [];
      const isWholeTest = ["assert", "turns", "input", "vars"].some((field) => field in row && !(field in properties));
      return { line: at + 1, fields: isWholeTest ? row : fromColumns(Object.entries(row), properties) };
    });
  }

  const rows: Row[] = [];
  let header: string[] | undefined;
  let [line, offset] = [1, 0];
  Papa.parse<string[]>(text, {
    newline: "\n",
    skipEmptyLines: "greedy",
    step({ data: cells, errors, meta }) {
      const written = text.slice(offset, meta.cursor);
      const at = line + countLines(/^[\s,;]*\n/.exec(written)?.[0] ?? "");
      [line, offset] = [line + countLines(written), meta.cursor];
      const names = header;
      const quoting = errors.find(({ type }) => type === "Quotes");
      if (quoting) report.error(at, "invalid_field", `This row cannot be read: ${quoting.message}.`);
      else if (!names) header = cells.map((name) => name.trim());
      else if (cells.some((cell, column) => cell.trim() && !names[column])) {
        report.error(
          at,
          "invalid_field",
          "This row has a cell with no heading.",
          "Put quotes around a cell with a comma.",
        );
      } else {
        const filled = cells.flatMap((cell, column) => (cell.trim() ? [[names[column] ?? "", cell] as const] : []));
        rows.push({ line: at, fields: fromColumns(filled, properties) });
      }
    },
  });
  return rows;
}

/** promptfoo's columns: `__expected`, `__expected2` and so on, `__description` and `__threshold`. The rest is input. */
function fromColumns(cells: readonly (readonly [string, unknown])[], properties: JsonObject): JsonObject {
  const [test, input, assert]: [JsonObject, JsonObject, JsonObject[]] = [{}, {}, []];
  for (const [heading, cell] of cells) {
    const name = heading.toLowerCase();
    const property =
      heading in properties ? heading : Object.keys(properties).find((one) => one.toLowerCase() === name);
    if (property !== undefined) {
      const { type = "string" } = Object(properties[property]);
      const isText = typeof cell !== "string" || [type].flat().includes("string");
      input[property] = isText ? cell : (parseJson(type === "boolean" ? cell.toLowerCase() : cell) ?? cell);
    } else if (/^(__)?expected ?\d*$/.test(name))
      assert.push(assertionIn(typeof cell === "string" ? cell : JSON.stringify(cell)));
    else if (/^(__)?(description|threshold)$|^message$|^__/.test(name))
      test[name.replace(/^__(?=description|threshold)/, "")] = cell;
    else input[heading] = cell;
  }
  return { ...test, ...(Object.keys(input).length > 0 && !("message" in test) && { input }), assert };
}

const SHORT_NAMES: Readonly<Record<string, string>> = { grade: "llm-rubric", fn: "javascript" };

/** `type: value`, `type(threshold)`, or a text that the answer must equal. */
function assertionIn(cell: string): JsonObject {
  const [, written = "", threshold, rest] =
    /^\s*((?:not-)?(?:trajectory:)?[a-z-]+)(?:\(([\d.]+)\))?(?::(.*)|\s*)$/is.exec(cell) ?? [];
  const type = SHORT_NAMES[written.toLowerCase()] ?? written.toLowerCase();
  const isBare = rest === undefined && threshold === undefined;
  const isType = TYPE_NAMES.includes(type) && (!isBare || type.endsWith("-json"));
  // A slip in a type's name is an error, and not a text to compare with.
  const isSlip = !isBare && TYPE_NAMES.some((name) => name.length > 5 && distance(name, type) <= 2);
  if (!isType && !isSlip) return { type: "equals", value: cell };
  const text = rest?.trim() || undefined;
  const isData = /json|^(not-)?trajectory:/.test(type);
  const list = /-(all|any)$|tool-(used|sequence)$/.test(type) ? text?.split(",").map((item) => item.trim()) : undefined;
  return { type, threshold, value: (isData && text ? parseJson(text) : undefined) ?? list ?? text };
}
