import { unescape as percentDecoded } from "node:querystring";
import { type GivenFile, unreadable } from "./document.ts";

/** `data:[type][;name=…][;base64],…` */
export function fromDataUri(uri: string, place: string): GivenFile {
  const comma = uri.slice(0, 1000).indexOf(",");
  if (comma < 0) throw unreadable("A data: URI looks like data:application/pdf;base64,JVBERi0…", place);
  const [mimeType, ...parameters] = uri.slice("data:".length, comma).split(";");
  const named = parameters.map((parameter) => /^\s*(?:file)?name="?([^"]+)/i.exec(parameter)?.[1]).find(Boolean);
  const name = named ? percentDecoded(named) : place;
  const payload = percentDecoded(uri.slice(comma + 1));
  const isBase64 = parameters.some((parameter) => parameter.trim().toLowerCase() === "base64");
  return { name, mimeType, bytes: isBase64 ? fromBase64(payload, name) : Buffer.from(payload) };
}

/** Node skips what is not base64, and would make a file of any text. */
export function fromBase64(text: string, place: string): Buffer {
  if (/[^\w+/=\s-]|=[^=\s]/.test(text)) throw unreadable("This is not base64.", place);
  return Buffer.from(text, "base64");
}
