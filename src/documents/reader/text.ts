import type { Line } from "../document.ts";

const MARKED_HEADING = /^ {0,3}(#{1,6})[ \t]+(\S.*)$/;
const UNDERLINE = /^ {0,3}(?:(={2,})|-{2,}|~{4,})[ \t]*$/;
const FENCE = /^\s*(`{3,}|~{3,})(.*)$/;
const LONGEST_HEADING = 300;

/** Plain text has headings only where they are underlined, as in reStructuredText. */
export function textLines(text: string): Line[] {
  const lines = text.split("\n");
  return lines.map((line, at) => ({ text: line, line: at + 1, heading: underlined(lines, at) }));
}

export function markdownLines(text: string): Line[] {
  const lines = text.split("\n");
  const bodyStart = lines[0]?.trim() === "---" ? lines.findIndex((line, at) => at > 0 && line.trim() === "---") + 1 : 0;
  let fence: string | undefined;
  return lines.map((line, at): Line => {
    const plain = { text: line, line: at + 1 };
    if (at < bodyStart) {
      const title = /^title:[ \t]*["']?([^"']+)/.exec(line)?.[1]?.trim();
      return title ? { ...plain, heading: { level: 0, title } } : plain;
    }
    const [, mark, rest = ""] = FENCE.exec(line) ?? [];
    if (fence) {
      if (mark?.startsWith(fence) && rest.trim() === "") fence = undefined;
      return plain;
    }
    if (mark && !rest.includes("`")) fence = mark;
    if (fence || line.length > LONGEST_HEADING) return plain;
    const [, hashes, title = ""] = MARKED_HEADING.exec(line) ?? [];
    if (hashes) return { ...plain, heading: { level: hashes.length, title: title.replace(/\s#+\s*$/, "").trim() } };
    return lines[at + 1]?.includes("~") ? plain : { ...plain, heading: underlined(lines, at) };
  });
}

function underlined(lines: readonly string[], at: number): Line["heading"] {
  const match = UNDERLINE.exec(lines[at + 1] ?? "");
  const title = lines[at]?.trim() ?? "";
  if (!match || title.length > LONGEST_HEADING || !/^[^-*|>]/.test(title) || !/[\p{L}\p{N}]/u.test(title)) {
    return undefined;
  }
  return { level: match[1] ? 1 : 2, title };
}
