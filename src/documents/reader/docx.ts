import mammoth from "mammoth";
import { type Line, unreadable } from "../document.ts";
import { isOfficeContainer } from "../media-type.ts";
import { htmlLines } from "./html.ts";

/** A Word file has no lines or pages until it is laid out, so its lines are those of the text that this gives. */
export async function docxLines(bytes: Uint8Array): Promise<Line[]> {
  if (isOfficeContainer(bytes)) {
    throw unreadable("The file is encrypted, or in an old Office format. Save it as .docx or PDF, with no password.");
  }
  const { value } = await mammoth.convertToHtml(
    { buffer: Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength) },
    {
      convertImage: mammoth.images.imgElement(async () => ({ src: "" })),
      includeEmbeddedStyleMap: false,
      styleMap: ["p[style-name='Title'] => h1:fresh"],
    },
  );
  const lines = htmlLines(value);
  if (lines.every(({ text }) => /^(\[Image\]|[\s|])*$/.test(text))) return [];
  return lines.map((line, at) => ({ ...line, line: at + 1 }));
}
