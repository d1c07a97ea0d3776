import type { Part } from "@a2a-js/sdk";
import type { Block } from "./messages.ts";

const BYTES = "application/octet-stream";
const ATTACHMENT = "attachment:";

function part(content: Part["content"], mediaType: string, filename = ""): Part {
  return { content, mediaType, filename, metadata: undefined };
}

export function textPart(value: string): Part {
  return part({ $case: "text", value }, "");
}

export function dataPart(value: unknown): Part {
  return part({ $case: "data", value }, "application/json");
}

export function partOf(block: Block): Part {
  switch (block.type) {
    case "text":
      return textPart(block.text);
    case "image":
    case "audio":
      return part({ $case: "raw", value: Buffer.from(block.data, "base64") }, block.mimeType);
    case "resource_link":
      return part({ $case: "url", value: block.uri }, block.mimeType ?? "", block.name);
    case "resource": {
      const { resource } = block;
      const name = resource.uri.startsWith(ATTACHMENT) ? resource.uri.slice(ATTACHMENT.length) : resource.uri;
      return "text" in resource
        ? part({ $case: "raw", value: Buffer.from(resource.text) }, resource.mimeType ?? "text/plain", name)
        : part({ $case: "raw", value: Buffer.from(resource.blob, "base64") }, resource.mimeType ?? BYTES, name);
    }
  }
}

/** A link stays a link: nothing is fetched. */
export function blocksOf(parts: readonly Part[]): Block[] {
  return parts.flatMap(({ content, mediaType, filename }): Block | [] => {
    switch (content?.$case) {
      case "text":
        return { type: "text", text: content.value };
      case "data":
        // Indented, it would grow with the square of its depth.
        return { type: "text", text: JSON.stringify(content.value) };
      case "url": {
        const name = filename || content.value;
        return { type: "resource_link", uri: content.value, name, ...(mediaType && { mimeType: mediaType }) };
      }
      case "raw":
        return bytesBlock(Buffer.from(content.value).toString("base64"), mediaType.toLowerCase() || BYTES, filename);
      default:
        return [];
    }
  });
}

function bytesBlock(data: string, mimeType: string, filename: string): Block {
  const [type] = mimeType.split("/");
  if (type === "image" || type === "audio") return { type, data, mimeType };
  return { type: "resource", resource: { uri: ATTACHMENT + (filename || "file"), mimeType, blob: data } };
}

/** The value of the first data part. */
export function dataIn(parts: readonly Part[]): unknown {
  return parts.find(({ content }) => content?.$case === "data")?.content?.value;
}
