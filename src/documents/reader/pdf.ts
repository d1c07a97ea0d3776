import { getDocumentProxy } from "unpdf";
import { type Line, unreadable } from "../document.ts";

/** How much larger than the body's type a heading's is. */
const HEADING_SCALE = 1.12;
const LONGEST_HEADING = 150;

type Page = Awaited<ReturnType<Awaited<ReturnType<typeof getDocumentProxy>>["getPage"]>>;

interface PrintedLine {
  readonly text: string;
  /** Of its smallest type, in points. 0 for what is not printed text. */
  readonly size: number;
  readonly page: number;
}

/** A page with no text is one empty line. */
export async function pdfLines(bytes: Uint8Array): Promise<Line[]> {
  // PDF.js takes a page that it cannot decode for an empty one, and only warns. Nothing else in this process logs.
  let isDamaged = false;
  console.warn = (message) => {
    isDamaged ||= /Invalid stream|getTextContent - ignoring errors/.test(message);
  };
  const pdf = await getDocumentProxy(new Uint8Array(bytes), { verbosity: 1 }).catch((error: Error) => {
    throw error.name === "PasswordException" ? unreadable("The PDF is encrypted. Save it with no password.") : error;
  });
  try {
    const hasForm = Object((await pdf.getMetadata()).info).IsAcroFormPresent === true;
    const lines: PrintedLine[] = [];
    for (let number = 1; number <= pdf.numPages; number++) {
      const page = await pdf.getPage(number);
      isDamaged = false;
      const found = [...(await printedLines(page)), ...(hasForm ? await filledFields(page) : [])];
      if (isDamaged && found.length === 0) throw unreadable(`The PDF is broken: page ${number} cannot be decoded.`);
      if (isDamaged) found.push({ text: "[A part of this page cannot be decoded.]", size: 0, page: number });
      for (const line of found.length > 0 ? found : [{ text: "", size: 0, page: number }]) lines.push(line);
      page.cleanup();
    }
    return withHeadings(lines);
  } finally {
    await pdf.destroy();
  }
}

async function printedLines(page: Page): Promise<PrintedLine[]> {
  const lines: PrintedLine[] = [];
  let text = "";
  let size = Infinity;
  const endLine = (): void => {
    if (text.trim()) lines.push({ text: text.trim(), size: Math.round(size * 2) / 2, page: page.pageNumber });
    text = "";
    size = Infinity;
  };
  let last: { x: number; y: number } | undefined;
  for (const item of (await page.getTextContent()).items) {
    if (!("str" in item)) continue;
    const [, skew, , , x, y] = item.transform as [number, number, number, number, number, number];
    if (item.str.trim()) {
      // PDF.js marks no end where text jumps, as to a form's next box, and two numbers would run together.
      if (last && skew === 0 && Math.abs(y - last.y) > item.height) endLine();
      else if (last && skew === 0 && Math.abs(x - last.x) > item.height && !text.endsWith(" ")) text += " ";
      last = { x: x + item.width, y };
      size = Math.min(size, item.height);
    }
    text += item.str;
    if (item.hasEOL) endLine();
  }
  endLine();
  return lines;
}

/** What was typed into a form is not part of the page's text. */
async function filledFields(page: Page): Promise<PrintedLine[]> {
  const fields: { fieldName?: string; alternativeText?: string; fieldValue?: unknown }[] = await page.getAnnotations();
  const texts = fields
    .filter(({ fieldName, fieldValue }) => fieldName && String(fieldValue ?? "").trim())
    .map(({ fieldName, alternativeText, fieldValue }) => `${alternativeText || fieldName}: ${fieldValue}`);
  return [...new Set(texts)].map((text) => ({ text, size: 0, page: page.pageNumber }));
}

/** A PDF does not say what is a heading. It is taken to be a short line in larger type than most of the text. */
function withHeadings(lines: readonly PrintedLine[]): Line[] {
  const characters = new Map<number, number>();
  for (const { text, size } of lines) if (size > 0) characters.set(size, (characters.get(size) ?? 0) + text.length);
  const [body = 0] = [...characters].sort((a, b) => b[1] - a[1])[0] ?? [];
  const larger = [...characters.keys()].filter((size) => size > body * HEADING_SCALE).sort((a, b) => b - a);
  return lines.map(({ text, size, page }) => {
    const level = text.length <= LONGEST_HEADING && /\p{L}/u.test(text) ? larger.indexOf(size) + 1 : 0;
    return { text, page, heading: level > 0 ? { level, title: text } : undefined };
  });
}
