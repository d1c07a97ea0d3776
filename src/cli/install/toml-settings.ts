import { type AST, getStaticTOMLValue, ParseError, parseTOML } from "toml-eslint-parser";
import { isJsonObject, type JsonObject } from "../../base/json.ts";
import { type EntryPath, leftAlone, type SettingsFormat } from "./settings-format.ts";

export const tomlSettings: SettingsFormat = {
  read(text, file) {
    try {
      return getStaticTOMLValue(parseTOML(text));
    } catch (error) {
      if (!(error instanceof ParseError)) throw error;
      throw leftAlone(`${file}:${error.lineNumber}`, `This is not valid TOML (${error.message})`);
    }
  },

  set(text, path, fields) {
    const newline = text.includes("\r\n") ? "\r\n" : "\n";
    const values = Object.entries(fields).filter(([, value]) => !isJsonObject(value));
    const tables = Object.entries(fields).filter((field): field is [string, JsonObject] => isJsonObject(field[1]));
    const ownTable = (of: string): AST.TOMLTable | undefined =>
      tablesUnder(of, path).find(({ resolvedKey }) => resolvedKey.length === path.length);
    const gap = text.trim() === "" ? "" : newline.repeat(text.endsWith("\n") ? 1 : 2);
    let edited = values.length === 0 || ownTable(text) ? text : `${text}${gap}[${path.map(keyOf).join(".")}]${newline}`;

    for (const [field, value] of values.reverse()) {
      const table = ownTable(edited);
      const pair = table?.body.find(({ key }) => getStaticTOMLValue(key).join(".") === field);
      const written = Array.isArray(value) ? `[${value.map(quoted).join(", ")}]` : quoted(value);
      const headerEnd = lineEnd(edited, table?.range[0] ?? edited.length);
      edited = pair
        ? splice(edited, pair.value.range, written)
        : splice(edited, [headerEnd, headerEnd], `${newline}${field} = ${written}`);
    }
    return tables.reduce((whole, [field, inner]) => tomlSettings.set(whole, [...path, field], inner), edited);
  },

  remove: (text, path) =>
    tablesUnder(text, path).reduceRight((edited, { range: [start, end] }) => {
      const from = edited.slice(0, start).replace(/(?<=\n)\r?\n$/, "").length;
      const newline = edited.indexOf("\n", end);
      return splice(edited, [from, newline < 0 ? edited.length : newline + 1], "");
    }, text),
};

function tablesUnder(text: string, path: EntryPath): AST.TOMLTable[] {
  return parseTOML(text)
    .body[0].body.filter((node) => node.type === "TOMLTable")
    .filter(({ resolvedKey }) => path.every((part, index) => resolvedKey[index] === part));
}

/** JSON's strings are TOML too, but for the delete character. */
function quoted(value: unknown): string {
  return JSON.stringify(value).replaceAll("\x7f", "\\u007f");
}

function keyOf(part: string): string {
  return /^[\w-]+$/.test(part) ? part : quoted(part);
}

function lineEnd(text: string, from: number): number {
  return from + text.slice(from).search(/\r?\n|$/);
}

function splice(text: string, [start, end]: readonly [number, number], content: string): string {
  return text.slice(0, start) + content + text.slice(end);
}
