import { head } from "../../base/text.ts";
import { type Line, type Passage, READ_LIMITS, unreadable } from "../document.ts";

const MOST_PASSAGE_CHARS = 2000;
const MOST_HEADING_CHARS = 300;

/** Cuts at headings and pages. A longer section is cut at a paragraph if it can be, or else at a line or a word. */
export function cutPassages(lines: readonly Line[]): Passage[] {
  const passages: Passage[] = [];
  let trail: NonNullable<Line["heading"]>[] = [];
  let open: Line[] = [];
  let length = 0;
  let hasBody = false;

  const close = (count = open.length): void => {
    const taken = open.slice(0, count);
    const first = taken.findIndex(({ text }) => text.trim() !== "");
    open = open.slice(count);
    length = open.reduce((sum, { text }) => sum + text.length + 1, 0);
    hasBody = open.some(isBody);
    if (first < 0) return;
    const { line, page } = taken[first] ?? {};
    const titles = [...new Set(trail.map(({ title }) => title))];
    const text = taken.slice(first).map((each) => each.text);
    const heading = head(titles.join(" > "), MOST_HEADING_CHARS);
    if (passages.push({ line, page, heading, text: text.join("\n").trimEnd() }) > READ_LIMITS.passages) {
      throw unreadable(`The file is over the limit of ${READ_LIMITS.passages} passages.`);
    }
  };

  for (const whole of withoutRunningHeads(lines)) {
    const { heading, page } = whole;
    // A heading with nothing under it but another heading goes with that one.
    if (page !== open[0]?.page || (heading && hasBody)) close();
    if (heading) trail = [...trail.filter(({ level }) => level < heading.level), heading];
    for (const line of shortLines(whole)) {
      while (open.length > 0 && length + line.text.length > MOST_PASSAGE_CHARS) {
        const gap = open.findLastIndex(({ text }) => text.trim() === "");
        close(gap > 0 && open.slice(0, gap).some(isBody) ? gap + 1 : open.length);
      }
      open.push(line);
      length += line.text.length + 1;
      hasBody ||= isBody(line);
    }
  }
  close();
  return passages;
}

/** Leaves out page numbers, and a page's first or last line if it was that of an earlier page too. */
function withoutRunningHeads(lines: readonly Line[]): Line[] {
  const seen = new Set<string>();
  return lines.filter(({ text, page }, at) => {
    if (page === undefined || (lines[at - 1]?.page === page) === (lines[at + 1]?.page === page)) return true;
    const isRepeated = seen.has(text) || text === String(page);
    seen.add(text);
    return !isRepeated;
  });
}

function isBody({ text, heading }: Line): boolean {
  return !heading && /[\p{L}\p{N}]/u.test(text);
}

/** Pieces of at most half a passage, so that one fits beside its heading. */
function* shortLines(line: Line): Generator<Line> {
  const most = MOST_PASSAGE_CHARS / 2;
  let rest = line.text;
  while (rest.length > most) {
    const start = head(rest, most);
    const cuts = [start.lastIndexOf(". ") + 2, start.lastIndexOf(" ") + 1];
    const end = cuts.find((at) => at > most / 2) ?? start.length;
    yield { ...line, text: rest.slice(0, end).trimEnd() };
    rest = rest.slice(end);
  }
  yield { ...line, text: rest };
}
