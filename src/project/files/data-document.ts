import { type ParseError, parse, printParseErrorCode } from "jsonc-parser";
import { messageOf } from "../../base/errors.ts";
import { isJsonObject, parseJson } from "../../base/json.ts";
import { countLines } from "../../base/text.ts";
import { parseYaml, type YamlDocument, type YamlFault } from "./yaml-document.ts";

/** Reads a TOML file, or a JSON file that may have comments and trailing commas. */
export async function parseDataFile(source: string, text: string): Promise<YamlDocument | YamlFault> {
  const format = /\.toml$/i.test(source) ? "TOML" : "JSON";
  const fault = (line: number, reason: string): YamlFault => ({
    line,
    code: "invalid_yaml",
    message: `This is not valid ${format}: ${reason}.`,
  });
  let data: unknown;
  try {
    if (format === "TOML") {
      const { getStaticTOMLValue, parseTOML } = await import("toml-eslint-parser");
      data = getStaticTOMLValue(parseTOML(text));
    } else {
      data = parseJson(text) ?? parseCommentedJson(text);
    }
  } catch (thrown) {
    const asYaml = format === "JSON" ? parseYaml(text) : undefined;
    return asYaml && "data" in asYaml ? asYaml : fault(Object(thrown).lineNumber ?? 1, messageOf(thrown));
  }
  if (!isJsonObject(data)) return fault(1, "it holds no object");

  // Claude's file can be too large for a syntax tree, so a line is found by looking for its keys.
  const spelt = (key: PropertyKey): string => (format === "TOML" ? String(key) : `${JSON.stringify(key)}:`);
  const lineOf: YamlDocument["lineOf"] = (path) => {
    const offset = path.reduce<number>((from, key) => Math.max(from, text.indexOf(spelt(key), from)), 0);
    return countLines(text.slice(0, offset)) + 1;
  };
  return { data, lineOf, has: () => true, written: () => undefined };
}

function parseCommentedJson(text: string): unknown {
  const errors: ParseError[] = [];
  const data: unknown = parse(text, errors, { allowTrailingComma: true });
  const [first] = errors;
  if (!first) return data;
  const reason = printParseErrorCode(first.error).replace(/\B[A-Z]/g, " $&");
  throw Object.assign(new Error(reason.toLowerCase()), { lineNumber: countLines(text.slice(0, first.offset)) + 1 });
}
