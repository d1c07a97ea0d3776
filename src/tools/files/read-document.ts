import type { GivenFile } from "../../documents/document.ts";
import type { DocumentReader } from "../../documents/document-reader.ts";
import { fileBlock } from "../../documents/file-blocks.ts";
import type { ToolResult } from "../tool.ts";
import { textResult } from "../tool-parts.ts";
import { type PageRange, pageOf } from "./lines.ts";

/** What `read_file` gives for an image, a PDF or a Word file. A PDF too long for one result is paged as its text. */
export async function readDocument(
  file: GivenFile,
  range: PageRange,
  reader: DocumentReader,
  signal: AbortSignal,
): Promise<ToolResult> {
  const block = await fileBlock(file, reader, signal);
  if (block.type === "text") return textResult(pageOf(block.text, range, true));
  const text = block.type === "resource" ? block.extracted : undefined;
  const page = text && pageOf(text, range, false);
  return page && page !== text ? textResult(page) : { content: [block] };
}
