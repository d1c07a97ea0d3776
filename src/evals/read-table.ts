import { distance } from "fastest-levenshtein";
import Papa from "papaparse";
import { inputSchemaOf } from "../agents/agent-input.ts";
import { choiceHint } from "../base/errors.ts";
import { isJsonObject, type JsonObject, parseJson, propertiesOf } from "../base/json.ts";
import { countLines } from "../base/text.ts";
import type { AgentCard } from "../project/cards/card.ts";
import type { Report } from "../project/files/problem.ts";
import { TYPE_NAMES, testSchema } from "./suite-schema.ts";

/** A test as a YAML file would have it. */
export interface TestRow {
  readonly line: number;
  readonly fields: unknown;
}

export const TABLE = /\.(csv|tsv|jsonl)$/i;

/** A line of JSONL with one of these is a whole test. The rest of a test's fields are also columns. */
const TEST_FIELDS = Object.keys(testSchema.shape).filter((field) => !/^(message|description|threshold)$/.test(field));

type Cells = readonly (readonly [heading: string, cell: unknown])[];

/** One test for each row or line. The input schema of `card` says which cells are not text. */
export function readTable(path: string, text: string, card: AgentCard | undefined, report: Report): TestRow[] {
  const properties = propertiesOf(card && inputSchemaOf(card));
  const fieldsOf = columnReader(card, properties, report);
  if (/\.jsonl$/i.test(path)) {
    return text.split("\n").flatMap((json, at) => {
      if (!json.trim()) return [];
      const row = parseJson(json);
      if (!isJsonObject(row)) report.error(at + 1, "invalid_field", "This line is not a JSON object.");
      if (!isJsonObject(row)) return [];
      const isWholeTest = TEST_FIELDS.some((field) => field in row && !(field in properties));
      return { line: at + 1, fields: isWholeTest ? row : fieldsOf(Object.entries(row), at + 1) };
    });
  }

  const rows: TestRow[] = [];
  // Excel's line that names the separator.
  const table = text.replace(/^sep=.(?=\n)/i, "");
  let header: string[] | undefined;
  let [line, offset] = [1, 0];
  Papa.parse<string[]>(table, {
    newline: "\n",
    skipEmptyLines: "greedy",
    step({ data: cells, errors, meta }) {
      const written = table.slice(offset, meta.cursor);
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
          "The headings go in the first row, and a cell with a comma goes in quotes.",
        );
      } else {
        const filled = cells.flatMap((cell, column) =>
          cell.trim() ? [[names[column] ?? "", cell.trim()] as const] : [],
        );
        rows.push({ line: at, fields: fieldsOf(filled, at) });
      }
    },
  });
  return rows;
}

/** promptfoo's columns: `__expected`, `__expected2` and so on, `__description`, `__threshold` and `__metadata`. The rest is input. */
function columnReader(
  card: AgentCard | undefined,
  properties: JsonObject,
  report: Report,
): (cells: Cells, line: number) => JsonObject {
  const known = Object.keys(properties);
  const { additionalProperties, patternProperties } = card?.inputSchema ?? {};
  // A column of notes would go to the model with the arguments, and may give the answer away.
  const refusesOthers = card?.inputSchema && known.length > 0 && !additionalProperties && !patternProperties;
  const refused = new Set<string>();
  return (cells, line) => {
    const [test, input, assert]: [JsonObject, JsonObject, JsonObject[]] = [{}, {}, []];
    for (const [heading, cell] of cells) {
      const name = heading.toLowerCase();
      const property = known.includes(heading) ? heading : known.find((one) => one.toLowerCase() === name);
      if (property !== undefined) {
        if (property in input) report.error(line, "invalid_field", `This row has two columns for "${property}".`);
        input[property] = typeof cell === "string" ? valueIn(cell, properties[property], line, report) : cell;
      } else if (/^(__)?expected ?\d*$/.test(name)) {
        assert.push(assertionIn(typeof cell === "string" ? cell : JSON.stringify(cell)));
      } else if (/^(__)?(description|threshold)$|^message$|^__/.test(name)) {
        if (!name.startsWith("__metadata")) test[name.replace(/^__(?=description|threshold)/, "")] = cell;
      } else {
        input[heading] = cell;
        if (!refusesOthers || refused.has(heading)) continue;
        refused.add(heading);
        const hint = `${choiceHint(heading, known)} Call a column of notes "__metadata:${heading}".`;
        report.error(line, "unknown_field", `"${heading}" is not an argument of "${card.name}".`, hint);
      }
    }
    const hasInput = Object.keys(input).some((name) => !("message" in test) || known.includes(name));
    return { ...test, ...(hasInput && { input }), assert };
  };
}

/** What is not of the property's type stays text, for the agent to refuse. */
function valueIn(cell: string, property: unknown, line: number, report: Report): unknown {
  const { type = "string" } = Object(property);
  if ([type].flat().includes("string")) return cell;
  if (/^-?\d+$/.test(cell) && !Number.isSafeInteger(Number(cell))) {
    report.error(line, "invalid_field", `${cell} has too many digits to be sent exactly.`);
  }
  return parseJson(type === "boolean" ? cell.toLowerCase() : cell) ?? cell;
}

/** The usual ones of promptfoo that we lack. */
const FOREIGN_TYPE = /^(not-)?(similar|python|levenshtein|factuality|g-eval|model-graded-.+|rouge-n|answer-relevance)$/;
const SHORT_NAMES: Readonly<Record<string, string>> = { grade: "llm-rubric", fn: "javascript" };

/** `type: value`, `type(threshold)`, or a text that the answer must equal. */
function assertionIn(cell: string): JsonObject {
  const [, written = "", threshold, rest] =
    /^\s*((?:not-)?(?:trajectory:)?[a-z-]+)(?:\(([\d.]+)\))?(?::(.*)|\s*)$/is.exec(cell) ?? [];
  const type = SHORT_NAMES[written.toLowerCase()] ?? written.toLowerCase();
  const isBare = rest === undefined && threshold === undefined;
  const isType = TYPE_NAMES.includes(type) && (!isBare || type.endsWith("-json"));
  // An unknown type is an error, and not a text to compare with.
  const isNear = TYPE_NAMES.some((name) => name.length > 5 && distance(name, type) <= 2);
  const isSlip = !isBare && (isNear || FOREIGN_TYPE.test(type));
  if (!isType && !isSlip) return { type: "equals", value: cell };
  const text = rest?.trim() || undefined;
  const isData = /json|^(not-)?trajectory:/.test(type);
  const list = /tool-(used|sequence)$/.test(type) ? text?.split(",").map((item) => item.trim()) : undefined;
  return { type, threshold, value: (isData && text ? parseJson(text) : undefined) ?? list ?? text };
}
