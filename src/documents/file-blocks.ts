import { isUtf8 } from "node:buffer";
import type { Block } from "../messages/messages.ts";
import { type GivenFile, unreadable } from "./document.ts";
import type { DocumentReader } from "./document-reader.ts";
import { DOCX, isOfficeContainer, PDF, sniffedType, typeByName } from "./media-type.ts";

export const MOST_FILE_MEBIBYTES = 16;

/** The type of a file that is not plain text, if there is any way to tell. */
export function mediaTypeOf({ name, bytes, mimeType = "" }: GivenFile): string | undefined {
  const declared = mimeType.split(";")[0]?.trim().toLowerCase() ?? "";
  const isMedia = /^(image\/(?!svg)|audio\/|video\/)/.test(declared) || declared === PDF || declared === DOCX;
  const byName = declared.startsWith("text/") ? undefined : typeByName(name);
  return sniffedType(bytes) ?? (isMedia ? declared : byName) ?? (isOfficeContainer(bytes) ? DOCX : undefined);
}

/**
 * What a model is shown of a file: text, with a Word file's among it, or a medium. A PDF carries its text too, for a
 * model that takes no PDF. Rejects with `invalid_input`, naming the file.
 */
export async function fileBlock(file: GivenFile, reader: DocumentReader, signal: AbortSignal): Promise<Block> {
  const { name, bytes } = file;
  if (bytes.length === 0) throw unreadable("The file is empty.", name);
  if (bytes.length > MOST_FILE_MEBIBYTES * 2 ** 20) {
    throw unreadable(`The file is over the limit of ${MOST_FILE_MEBIBYTES} MiB.`, name);
  }
  const mimeType = mediaTypeOf(file);
  if (mimeType === undefined) {
    if (!bytes.includes(0) && isUtf8(bytes)) return { type: "text", text: new TextDecoder().decode(bytes) };
    throw unreadable("The file is not an image, a PDF, a .docx file or UTF-8 text.", name);
  }
  if (/^image\/(png|jpe?g|gif|webp)$/.test(mimeType) && !sniffedType(bytes)) {
    throw unreadable(`The file is broken: it is no ${mimeType}.`, name);
  }
  if (mimeType === DOCX) {
    const text = await reader.read({ name, bytes, kind: "docx" }, "text", signal);
    if (text === "") throw unreadable("The file has no text.", name);
    return { type: "text", text };
  }
  const extracted = mimeType === PDF ? await reader.read({ name, bytes, kind: "pdf" }, "text", signal) : undefined;
  const data = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength).toString("base64");
  const [type] = mimeType.split("/");
  if (type === "image" || type === "audio") return { type, data, mimeType };
  const resource = { uri: `attachment:${encodeURIComponent(name)}`, mimeType, blob: data };
  return { type: "resource", resource, ...(extracted !== undefined && { extracted }) };
}
