// The program that `DocumentReader` starts. It answers one request at a time.
import { parentPort, Worker } from "node:worker_threads";
import { AgentServeError, messageOf } from "../../base/errors.ts";
import { decodeText } from "../../project/files/files.ts";
import {
  type DocumentKind,
  type Line,
  READ_LIMITS,
  type ReadReply,
  type ReadRequest,
  unreadable,
} from "../document.ts";
import { cutPassages } from "./passages.ts";
import { markdownLines, textLines } from "./text.ts";

/** On a thread of its own, since a parser may never yield. It also ends a reader whose server was killed. */
const WATCHDOG = `setInterval(() => {
  const isOver = process.memoryUsage.rss() > ${READ_LIMITS.mebibytes * 2 ** 20} || process.ppid !== ${process.ppid};
  if (isOver) process.kill(process.pid, "SIGKILL");
}, 20);`;

const READERS: Readonly<Record<DocumentKind, (bytes: Uint8Array) => Line[] | Promise<Line[]>>> = {
  text: (bytes) => textLines(decodeText(bytes)),
  markdown: (bytes) => markdownLines(decodeText(bytes)),
  html: async (bytes) => (await import("./html.ts")).htmlLines(decodeText(bytes)),
  docx: async (bytes) => (await import("./docx.ts")).docxLines(bytes),
  pdf: async (bytes) => (await import("./pdf.ts")).pdfLines(bytes),
};

async function answer({ bytes, kind, want }: ReadRequest): Promise<ReadReply> {
  try {
    const lines = await READERS[kind](bytes);
    if (lines.reduce((sum, { text }) => sum + text.length + 1, 0) > READ_LIMITS.characters) {
      throw unreadable(`The file's text is over the limit of ${READ_LIMITS.characters / 1e6} million characters.`);
    }
    return { value: want === "text" ? wholeText(lines) : cutPassages(lines) };
  } catch (error) {
    if (error instanceof AgentServeError) return { fault: error.message };
    return { fault: `The file is broken, or is no ${kind.toUpperCase()}: ${messageOf(error).slice(0, 200)}` };
  }
}

/** A page with no text is one empty line, and is marked so that a model knows what it has not seen. */
function wholeText(lines: readonly Line[]): string {
  if (lines.every(({ text }) => text.trim() === "")) return "";
  const marked = lines.map(({ text, page }, at) => {
    if (page === lines[at - 1]?.page) return text;
    return `${at > 0 ? "\n" : ""}[Page ${page}]\n${text || "[This page has no text. It is blank, or an image.]"}`;
  });
  return marked.join("\n");
}

if (parentPort) {
  parentPort.on("message", async (request: ReadRequest) => parentPort?.postMessage(await answer(request)));
} else {
  new Worker(WATCHDOG, { eval: true, execArgv: [] }).unref();
  process.on("message", async (request: ReadRequest) => process.send?.(await answer(request)));
  process.on("disconnect", () => process.exit());
}
// PDF.js leaves some of a broken file's failures unhandled, besides the one that it reports.
process.on("unhandledRejection", () => {});
// Ctrl-C reaches every process of a terminal, and the server may still finish its calls.
process.on("SIGINT", () => {});
