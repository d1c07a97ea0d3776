import { AgentServeError } from "../base/errors.ts";
import type { Block } from "../messages/messages.ts";

export type DocumentKind = "markdown" | "text" | "html" | "pdf" | "docx";

/** Where a piece of a document is: a PDF has pages, and all else has lines. */
interface Position {
  readonly page?: number | undefined;
  readonly line?: number | undefined;
}

/** One line of a document's text. */
export interface Line extends Position {
  readonly text: string;
  readonly heading?: { readonly level: number; readonly title: string } | undefined;
}

/** What a search finds: a section, or a part of a long one. */
export interface Passage extends Position {
  /** The headings above it, outermost first, joined by ` > `. */
  readonly heading: string;
  readonly text: string;
}

/** What can be had from a document. */
export interface Extracts {
  /** With `[Page n]` before each page of a PDF. Empty if there is no text at all. */
  readonly text: string;
  readonly passages: Passage[];
}

export interface ReadRequest {
  readonly bytes: Uint8Array;
  readonly kind: DocumentKind;
  readonly want: keyof Extracts;
}

export type ReadReply = { readonly value: Extracts[keyof Extracts] } | { readonly fault: string };

export const READ_LIMITS = {
  /** A caller waits for text, while passages are cut in the background, from larger files. */
  seconds: { text: 30, passages: 120 },
  mebibytes: 768,
  characters: 8_000_000,
  passages: 50_000,
} as const;

export const SCANNED = "The PDF has no text: it is probably a scan. Run OCR on it first.";

export function unreadable(reason: string, name?: string): AgentServeError {
  return new AgentServeError("invalid_input", reason, { place: name });
}

export interface GivenFile {
  readonly name: string;
  readonly bytes: Uint8Array;
  /** What its sender says that it is. Its bytes have the last word. */
  readonly mimeType?: string | undefined;
}

/** A workspace path, a `file:`, `data:` or `https:` URI, or the file itself. */
export type Attachment = string | GivenFile;

/** What stands before an attachment in a message, and in its place among the arguments. */
export function attachmentLabel(name: string): string {
  return `[Attachment: ${name}]`;
}

/** An attachment as a caller sends it, since it gets its label when it is read. */
export function asSent(content: readonly Block[]): Block[] {
  const labels = content.flatMap((block) => ("attachment" in block ? attachmentLabel(String(block.attachment)) : []));
  return content.flatMap((block): Block[] => {
    if (block.type === "text") return labels.includes(block.text) ? [] : [block];
    if (block.type === "resource_link" || block.attachment === undefined) return [block];
    const file = block.type === "resource" ? block.resource : { mimeType: block.mimeType, blob: block.data };
    return [{ type: "resource", resource: { ...file, uri: `attachment:${encodeURIComponent(block.attachment)}` } }];
  });
}
