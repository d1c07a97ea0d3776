import matter from "gray-matter";
import { countLines } from "../../base/text.ts";
import { parseLooseYaml } from "../dialects/loose-yaml.ts";
import type { YamlDocument, YamlFault } from "../files/yaml-document.ts";

export interface FrontMatter {
  readonly yaml: string;
  readonly document: YamlDocument | YamlFault;
  readonly body: string;
  /** The line of the file on which `body` starts. */
  readonly bodyLine: number;
}

const MOST_BLANK_LINES = 200;

/** Reads a markdown file. Gives nothing if it has no front matter. */
export function readFrontMatter(file: string, maxDepth?: number): FrontMatter | YamlFault | undefined {
  const text = file.trimStart();
  const [, fence, language = ""] = /^(---|\+\+\+)(?![-+])(.*)/.exec(text) ?? [];
  if (!fence) return undefined;
  const line = countLines(file.slice(0, file.length - text.length)) + 1;
  const fault = (message: string, hint: string): YamlFault => ({ line, code: "invalid_yaml", message, hint });
  // gray-matter would run some other languages as code.
  if (!/^(yaml)?$/i.test(language.trim()))
    return fault("Front matter must be YAML.", `Leave "${fence}" alone on its line.`);

  const read = (yaml: string): YamlDocument | YamlFault => parseLooseYaml(yaml, line, maxDepth);
  const start = text.slice(0, firstLongGap(text));
  const found = matter(start, { delimiters: fence, engines: { yaml: (yaml) => ({ document: read(yaml) }) } });
  const isClosed = start.length > fence.length + language.length + found.matter.length;
  if (!isClosed && start !== text) {
    return fault(`The front matter has more than ${MOST_BLANK_LINES} blank lines in a row.`, "Remove them.");
  }
  const rest = text.slice(start.length - found.content.length);
  // What is left of the closing line, unless that is the fence alone.
  const tail = text.at(-rest.length - 1) === "\n" ? "" : /^[-+]*[ \t]*(\n|$)/.exec(rest)?.[0];
  if (!isClosed || tail === undefined) {
    return fault("The front matter is never closed.", `Add a line with only "${fence}" after the last field.`);
  }
  const document = found.data.document ?? read(found.matter);
  return { yaml: found.matter, document, body: rest.slice(tail.length), bodyLine: line + countLines(found.matter) + 2 };
}

/** gray-matter takes quadratic time over a run of blank lines, so it is shown none. */
function firstLongGap(text: string): number | undefined {
  for (const { 0: gap, index } of text.matchAll(/\s{200,}/g)) {
    if (gap.split(/[\n\u2028\u2029]/).length > MOST_BLANK_LINES) return index;
  }
  return undefined;
}
