import { Parser } from "htmlparser2";
import { countLines } from "../../base/text.ts";
import type { Line } from "../document.ts";

const names = (list: string): ReadonlySet<string> => new Set(list.split(" "));

const UNSEEN = names("script style noscript template svg nav");
const BLOCKS = names(
  "address article aside blockquote body br caption dd details div dl dt figcaption figure footer form h1 h2 h3 h4 h5 " +
    "h6 header hr li main ol p pre section summary table title tr ul",
);

/** What a reader of the page sees, a block to a line, each with the line of the source on which it starts. */
export function htmlLines(html: string): Line[] {
  const lines: Line[] = [];
  const lists: { next: number | undefined }[] = [];
  let text = "";
  let bullet = "";
  let start = 1;
  let level: number | undefined;
  let unseenDepth = 0;
  let preDepth = 0;
  /** The cells so far of each row that is open. */
  const rows: number[] = [];
  const counted = { to: 0, line: 1 };

  const lineAt = (index: number): number => {
    counted.line += countLines(html.slice(counted.to, index));
    counted.to = Math.max(counted.to, index);
    return counted.line;
  };

  const endLine = (): void => {
    const title = text.replace(/\s+/g, " ").trim();
    if (title && preDepth > 0) {
      for (const [at, part] of text.trimEnd().split("\n").entries()) lines.push({ text: part, line: start + at });
    } else if (title && level !== undefined) {
      lines.push({ text: `${"#".repeat(level || 1)} ${title}`, line: start, heading: { level, title } });
    } else if (title) lines.push({ text: bullet + title, line: start });
    if (title) bullet = "";
    text = "";
  };

  const add = (more: string): void => {
    if (unseenDepth > 0) return;
    const indent = more.search(/\S/);
    if (text === "" && indent < 0) return;
    if (text === "") start = lineAt(parser.startIndex) + countLines(more.slice(0, indent));
    text += text === "" ? more.slice(indent) : more;
  };

  /** A row stays on one line, whatever its cells hold, and so does a heading. */
  const breakAt = (name: string): void => {
    const staysWhole = rows.length > 0 ? !/^(tr|table|h\d)$/.test(name) : name === "br" && level !== undefined;
    if (staysWhole) add(" ");
    else endLine();
  };

  const parser: Parser = new Parser({
    ontext: add,
    onopentag(name, attributes) {
      if (unseenDepth > 0 || UNSEEN.has(name) || "hidden" in attributes) {
        unseenDepth++;
        return;
      }
      if (BLOCKS.has(name)) breakAt(name);
      const list = lists.at(-1);
      if (/^(h[1-6]|title)$/.test(name)) level = Number(name[1]) || 0;
      else if (name === "pre") preDepth++;
      else if (name === "tr") rows.push(0);
      else if (name === "td" || name === "th") {
        const before = rows.pop();
        if (before !== undefined) rows.push(before + 1);
        if (before) add(" | ");
      } else if (name === "ul" || name === "ol") lists.push({ next: name === "ol" ? 1 : undefined });
      else if (name === "li" && rows.length === 0) bullet = list?.next ? `${list.next++}. ` : "- ";
      else if (name === "img") add(`[Image${attributes.alt ? `: ${attributes.alt}` : ""}]`);
    },
    onclosetag(name) {
      if (unseenDepth > 0) {
        unseenDepth--;
        return;
      }
      if (BLOCKS.has(name)) breakAt(name);
      if (/^(h[1-6]|title)$/.test(name)) level = undefined;
      else if (name === "pre") preDepth--;
      else if (name === "tr") rows.pop();
      else if (name === "ul" || name === "ol") lists.pop();
      else if (name === "li") bullet = "";
    },
  });
  parser.end(html);
  endLine();
  return lines;
}
