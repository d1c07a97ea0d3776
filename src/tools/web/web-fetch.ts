import { STATUS_CODES } from "node:http";
import { setImmediate as yieldToOthers } from "node:timers/promises";
import { streamHtmlToMarkdown } from "@mdream/js";
import { within } from "../../base/abort.ts";
import { head } from "../../base/text.ts";
import { SCANNED } from "../../documents/document.ts";
import { DocumentReader } from "../../documents/document-reader.ts";
import { documentKindOf, sniffedType } from "../../documents/media-type.ts";
import { type Fetched, fetchPublic } from "../../net/fetch-public.ts";
import type { Project } from "../../project/project.ts";
import { imageIn, textIn } from "../http/body.ts";
import type { ToolContext, ToolResult } from "../tool.ts";
import { refusal, textResult } from "../tool-parts.ts";

const MOST_SECONDS = 30;
const MOST_BYTES = 5 * 1024 * 1024;
const PAGE_CHARS = 20_000;
const MOST_ERROR_CHARS = 1000;
const CHARS_AT_A_TIME = 16_384;
const ACCEPT = "text/markdown, text/html;q=0.9, */*;q=0.8";

/** Its processes end by themselves when idle. */
const documents = new DocumentReader();

/** One page of what is at `url`. The last long text is kept, so that its later pages are of the same version. */
export async function webFetch(
  url: string,
  offset: number,
  project: Project,
  context: ToolContext,
): Promise<ToolResult> {
  const last = context.instance.own(webFetch, () => ({ url: "", text: "", close() {} }));
  const read = offset > 0 && last.url === url ? last.text : await fetchInTime(url, project, context.signal);
  if (typeof read !== "string") return read;
  if (offset > 0 && offset >= read.length) throw refusal(`The text has only ${read.length} characters.`);
  // With room for the note, so that the agent does not cut the page a second time.
  const room = Math.max(project.config.limits.toolResultChars - 200, 200);
  const page = head(read.slice(offset), Math.min(PAGE_CHARS, room));
  const next = offset + page.length;
  if (next === read.length) return textResult(page || "The page has no text. It may need JavaScript.");
  Object.assign(last, { url, text: read });
  return textResult(
    `${page}\n\n[${read.length - next} more characters. To read on, call web_fetch with this url and "offset": ${next}.]`,
  );
}

function fetchInTime(url: string, project: Project, outer: AbortSignal): Promise<string | ToolResult> {
  return within(MOST_SECONDS * 1000, outer, async (signal) => {
    try {
      return await contentOf(
        await fetchPublic(url, project, { signal, mostBytes: MOST_BYTES, accept: ACCEPT }),
        signal,
      );
    } catch (error) {
      throw signal.aborted && !outer.aborted ? refusal(`The page was not read within ${MOST_SECONDS} s.`) : error;
    }
  });
}

async function contentOf(fetched: Fetched, signal: AbortSignal): Promise<string | ToolResult> {
  const { url, status, mimeType, bytes } = fetched;
  const image = status < 300 && imageIn(fetched);
  if (image) return { content: [image] };
  const kind = status < 300 && documentKindOf(sniffedType(bytes));
  if (kind) return (await documents.read({ name: url, kind, bytes }, "text", signal)) || textResult(SCANNED, true);
  const raw = textIn(fetched);
  const isPage = mimeType ? mimeType.includes("html") : raw?.trimStart().startsWith("<");
  const text = raw && isPage ? await asMarkdown(raw, url, signal) : raw;
  if (status >= 300) {
    return textResult(
      `HTTP ${status} ${STATUS_CODES[status] ?? ""}\n${head(text ?? "", MOST_ERROR_CHARS)}`.trim(),
      true,
    );
  }
  if (text === undefined) throw refusal(`It is ${bytes.length} bytes of ${mimeType || "an unknown type"}, not text.`);
  return text;
}

/** A little at a time, as a large page takes seconds. */
async function asMarkdown(html: string, url: string, signal: AbortSignal): Promise<string> {
  let at = 0;
  const pieces = new ReadableStream<string>({
    async pull(controller) {
      await yieldToOthers(undefined, { signal });
      const piece = head(html.slice(at), CHARS_AT_A_TIME);
      at += piece.length;
      if (piece) controller.enqueue(piece);
      else controller.close();
    },
  });
  let markdown = "";
  for await (const piece of streamHtmlToMarkdown(pieces, { origin: url })) {
    markdown += piece;
    // A long address, repeated in each relative link, can make far more than came.
    if (markdown.length > 2 * MOST_BYTES) throw refusal(`The page is over ${2 * MOST_BYTES} characters as markdown.`);
  }
  return markdown.replace(/\]\(data:[^()\s]*\)/g, "]()").trim();
}
