import matter from "gray-matter";
import { countLines } from "../../base/text.ts";
import type { YamlFault } from "../files/yaml-document.ts";

export interface FrontMatter {
  readonly yaml: string;
  /** The lines of the file on which `yaml` and `body` start. */
  readonly yamlLine: number;
  readonly body: string;
  readonly bodyLine: number;
}

const MOST_BLANK_LINES = 200;

// gray-matter only finds the block. None of its engines may read it, as one of them would run it as JavaScript.
const unread = (): object => ({});
const ENGINES = { yaml: unread, json: unread, javascript: unread };

/** Splits a markdown file. Gives nothing if it has no front matter. */
export function splitFrontMatter(file: string): FrontMatter | YamlFault | undefined {
  const text = file.trimStart();
  const [, fence, language] = /^(---|\+\+\+)(?![-+])(.*)/.exec(text) ?? [];
  if (!fence) return undefined;
  const line = countLines(file.slice(0, file.length - text.length)) + 1;
  const fault = (message: string, hint: string): YamlFault => ({ line, code: "invalid_yaml", message, hint });
  if (!["", "yaml"].includes(language?.trim().toLowerCase() ?? "")) {
    return fault("Front matter must be YAML.", `Leave "${fence}" alone on its line.`);
  }
  const end = text.indexOf(`\n${fence}`);
  if (end < 0 || !/^[-+]*[ \t]*(\n|$)/.test(text.slice(end + 1))) {
    return fault("The front matter is never closed.", `Add a line with only "${fence}" after the last field.`);
  }
  // gray-matter takes quadratic time over a run of blank lines.
  if (
    text
      .slice(0, end)
      .match(/\s{200,}/g)
      ?.some((gap) => gap.split(/[\n\u2028\u2029]/).length > MOST_BLANK_LINES)
  ) {
    return fault(`The front matter has more than ${MOST_BLANK_LINES} blank lines in a row.`, "Remove them.");
  }
  const { matter: yaml = "", content } = matter(fence + text.slice(text.indexOf("\n")), {
    delimiters: fence,
    engines: ENGINES,
  });
  const closing = text.slice(end + 1 + fence.length);
  const body = closing.startsWith("\n") ? content : content.replace(/^.*\n?/, "");
  return { yaml, yamlLine: line, body, bodyLine: line + countLines(yaml) + 2 };
}
