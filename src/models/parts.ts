import { AgentServeError } from "../base/errors.ts";
import { SCANNED } from "../documents/document.ts";
import type { Block, Message, ToolMessage } from "../messages/messages.ts";

export interface Media {
  readonly mimeType: string;
  readonly data: string;
}

/** All that a provider can be shown. */
export type Part = string | Media;

/** `hasText` is set for a PDF whose text could be sent in its place. */
export type Accepts = (mimeType: string, hasText?: boolean) => boolean;

export const NO_MEDIA: Accepts = () => false;

const TEXTUAL = /^text\/|[/+](json|xml|yaml)\b/;

/** Media that the model cannot take becomes a note, so that it knows what it has not seen. */
export function partsOf(content: readonly Block[], accepts: Accepts): Part[] {
  return content.map((block) => partOf(block, accepts)).filter((part) => part !== "");
}

function partOf(block: Block, accepts: Accepts): Part {
  switch (block.type) {
    case "text":
      return block.text;
    case "image":
    case "audio":
      return mediaOrNote(block, block.type, accepts);
    case "resource_link":
      return `[Link to ${block.name}: ${block.uri}]${block.description ? ` ${block.description}` : ""}`;
    case "resource": {
      const { resource } = block;
      const { uri, mimeType = "application/octet-stream" } = resource;
      if ("text" in resource) return `[Resource ${uri}]\n${resource.text}`;
      if (TEXTUAL.test(mimeType)) return `[Resource ${uri}]\n${Buffer.from(resource.blob, "base64")}`;
      if (block.extracted !== undefined && !accepts(mimeType, true)) return block.extracted || `[${SCANNED}]`;
      return mediaOrNote({ mimeType, data: resource.blob }, `resource ${uri}`, accepts);
    }
  }
}

function mediaOrNote({ mimeType: given, data }: Media, what: string, accepts: Accepts): Part {
  const mimeType = given.toLowerCase().replace("image/jpg", "image/jpeg");
  if (accepts(mimeType)) return { mimeType, data };
  return `[Not shown, as this model cannot take it: ${what}, ${mimeType}, ${Buffer.byteLength(data, "base64")} bytes]`;
}

/** Throws if the turn under way has an attachment that can be shown neither as it is nor as text. */
export function requireSeen(messages: readonly Message[], accepts: Accepts): void {
  const answered = messages.findLastIndex(
    (message) => message.role === "assistant" && !message.toolCalls?.length && message.content.length > 0,
  );
  for (const block of messages.slice(answered + 1).flatMap(({ content }) => content)) {
    if (block.type === "text" || block.type === "resource_link") continue;
    if (!block.attachment || block.extracted || isMedia(partOf(block, accepts))) continue;
    const { mimeType } = block.type === "resource" ? block.resource : block;
    const isScan = block.extracted === "";
    const reason = `The model cannot see the attachment ${block.attachment}: it does not take ${mimeType}.`;
    throw new AgentServeError("model_failed", reason, { hint: isScan ? SCANNED : "Use a model that does." });
  }
}

export function isMedia(part: Part): part is Media {
  return typeof part !== "string";
}

export function plainText(content: readonly Block[]): string {
  return partsOf(content, NO_MEDIA).join("\n");
}

/** The text blocks and the text of PDFs, for a reader that is told nothing of other media. */
export function readableText(content: readonly Block[]): string {
  return plainText(content.filter((block) => block.type === "text" || "extracted" in block));
}

export function dataUrl({ mimeType, data }: Media): string {
  return `data:${mimeType};base64,${data}`;
}

/** A result's text, for a format that has no field to mark an error. */
export function markedText({ content, isError }: ToolMessage): string {
  const text = plainText(content) || "(no output)";
  return isError && !/^error\b/i.test(text) ? `Error: ${text}` : text;
}

/**
 * For formats whose tool results are text alone and must directly follow their calls: the media of a turn's results
 * moves to one user message after them.
 */
export function withMediaAfterResults(messages: readonly Message[], accepts: Accepts): Message[] {
  const arranged: Message[] = [];
  let moved: Block[] = [];
  for (const [index, message] of messages.entries()) {
    if (message.role !== "tool") {
      arranged.push(message);
      continue;
    }
    const content = message.content.map((block): Block => {
      const part = partOf(block, accepts);
      if (!isMedia(part)) return { type: "text", text: part };
      moved.push({ type: "text", text: `From the result of ${message.name} (${message.callId}):` }, block);
      return { type: "text", text: `[${part.mimeType} content follows the tool results]` };
    });
    arranged.push({ ...message, content });
    if (moved.length > 0 && messages[index + 1]?.role !== "tool") {
      arranged.push({ role: "user", content: moved });
      moved = [];
    }
  }
  return arranged;
}
