import { decodeBuffer } from "encoding-sniffer";
import type { Block } from "../../messages/messages.ts";
import type { Body } from "../../net/read-body.ts";

/** How far a browser looks for a page's own word on its encoding. Other text has a byte order mark at most. */
const SNIFFED_BYTES = { page: 1024, other: 3 };

/** A response's body as an image, if it is one that models take. */
export function imageIn({ mimeType, bytes }: Body): Block | undefined {
  if (!/^image\/(png|jpeg|gif|webp)$/.test(mimeType)) return undefined;
  return { type: "image", mimeType, data: bytes.toString("base64") };
}

/** A response's body as text, unless it is binary. */
export function textIn({ mimeType, charset, bytes }: Body): string | undefined {
  const maxBytes = /html|^$/.test(mimeType) ? SNIFFED_BYTES.page : SNIFFED_BYTES.other;
  const text = decodeBuffer(bytes, { transportLayerEncodingLabel: charset, defaultEncoding: "utf-8", maxBytes });
  return text.includes("\0") ? undefined : text;
}
