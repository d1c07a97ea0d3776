import { extname } from "node:path";
import type { DocumentKind } from "./document.ts";

export const PDF = "application/pdf";
export const DOCX = "application/vnd.openxmlformats-officedocument.wordprocessingml.document";

const SIGNATURES: readonly (readonly [RegExp, string])[] = [
  [/^(\xef\xbb\xbf)?\s*%PDF-\d/, PDF],
  [/^\x89PNG/, "image/png"],
  [/^\xff\xd8\xff/, "image/jpeg"],
  [/^GIF8[79]a/, "image/gif"],
  [/^RIFF.{4}WEBP/s, "image/webp"],
  [/^RIFF.{4}WAVE/s, "audio/wav"],
  [/^ID3[^ -~]/, "audio/mpeg"],
  [/^.{4}ftyphei[cx]/s, "image/heic"],
];

const EXTENSIONS: Readonly<Record<string, string>> = {
  ".pdf": PDF,
  ".docx": DOCX,
  ".png": "image/png",
  ".jpg": "image/jpeg",
  ".jpeg": "image/jpeg",
  ".gif": "image/gif",
  ".webp": "image/webp",
  ".mp3": "audio/mpeg",
  ".m4a": "audio/mp4",
  ".ogg": "audio/ogg",
  ".flac": "audio/flac",
  ".mp4": "video/mp4",
};

/** The type that a file's own bytes show, for those that a model is given as something other than plain text. */
export function sniffedType(bytes: Uint8Array): string | undefined {
  const buffer = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
  const start = buffer.toString("latin1", 0, 64);
  if (start.startsWith("PK\x03\x04") && buffer.includes("word/document")) return DOCX;
  return SIGNATURES.find(([signature]) => signature.test(start))?.[1];
}

export function typeByName(name: string): string | undefined {
  return EXTENSIONS[extname(name).toLowerCase()];
}

export function documentKindOf(mimeType: string | undefined): DocumentKind | undefined {
  return mimeType === PDF ? "pdf" : mimeType === DOCX ? "docx" : undefined;
}

/** The wrapping of an Office file that has a password, and of the formats before 2007. */
export function isOfficeContainer(bytes: Uint8Array): boolean {
  return Buffer.from(bytes.subarray(0, 4)).toString("hex") === "d0cf11e0";
}
