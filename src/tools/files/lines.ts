import type { JsonSchema } from "../../base/json.ts";
import { head } from "../../base/text.ts";

const MOST_LINE_CHARS = 2_000;
const MOST_PAGE_CHARS = 60_000;

export interface PageRange {
  readonly offset: number;
  readonly limit: number;
}

export const PAGE_FIELDS: Record<string, JsonSchema> = {
  offset: { type: "integer", minimum: 0, default: 1, description: "First line, from 1" },
  limit: { type: "integer", minimum: 1, default: 2000, description: "Most lines" },
};

export function linesOf(text: string): string[] {
  const lines = text.replace(/^\uFEFF/, "").split(/\r?\n/);
  return lines.at(-1) === "" ? lines.slice(0, -1) : lines;
}

export function shorten(line: string, most = MOST_LINE_CHARS): string {
  if (line.length <= most) return line;
  const start = head(line, most);
  return `${start} [${line.length - start.length} more characters]`;
}

/** As many of the lines asked for as fit, and how to get the rest. */
export function pageOf(text: string, { offset, limit }: PageRange, numbered: boolean): string {
  const lines = linesOf(text);
  const first = Math.max(offset, 1);
  if (lines.length === 0) return "[The file is empty.]";
  if (first > lines.length) return `[The file ends at line ${lines.length}.]`;
  const page: string[] = [];
  let room = MOST_PAGE_CHARS;
  for (const line of lines.slice(first - 1, first - 1 + limit)) {
    const shown = `${numbered ? `${first + page.length}\t` : ""}${shorten(line, MOST_PAGE_CHARS)}`;
    room -= shown.length + 1;
    if (room < 0 && page.length > 0) break;
    page.push(shown);
  }
  const next = first + page.length;
  if (next <= lines.length) page.push(`[The file has ${lines.length} lines. Continue with offset ${next}.]`);
  return page.join("\n");
}

export function listOf(items: readonly string[], most: number, whenEmpty: string): string {
  if (items.length <= most) return items.join("\n") || whenEmpty;
  return `${items.slice(0, most).join("\n")}\n[Only the first ${most} are shown. Narrow the search.]`;
}
