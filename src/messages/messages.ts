import { isJsonObject, type JsonObject } from "../base/json.ts";

/** A piece of content, in MCP's shape. `data` and `blob` are base64. */
export type Block =
  | { type: "text"; text: string }
  | ({ type: "image"; data: string; mimeType: string } & FileFacts)
  | ({ type: "audio"; data: string; mimeType: string } & FileFacts)
  | { type: "resource_link"; uri: string; name: string; description?: string; mimeType?: string; size?: number }
  | ({
      type: "resource";
      resource: { uri: string; mimeType?: string } & ({ text: string } | { blob: string });
    } & FileFacts);

/** What the runtime adds to a file on its way to a model. */
type FileFacts = {
  /** The name of a file that the caller attached. A model that cannot be shown it fails the call. */
  attachment?: string;
  /** A PDF's text, for a model that takes no PDF. Empty for a scan. */
  extracted?: string;
};

export interface ToolCall {
  id: string;
  name: string;
  arguments: JsonObject;
  /** What the model wrote, when that was no JSON object. Such a call is answered with an error, not run. */
  malformed?: string;
  /** What the model wrote, when that holds an integer too long for a number. */
  exactJson?: string;
}

export interface UserMessage {
  role: "user";
  content: Block[];
  /**
   * Our own request for a better answer, which begins no turn.
   * @internal
   */
  isRepair?: true;
}

export interface AssistantMessage {
  role: "assistant";
  content: Block[];
  toolCalls?: ToolCall[];
  /** What a provider wants back unchanged, such as reasoning and signatures, keyed by provider. */
  opaque?: JsonObject;
}

export interface ToolMessage {
  role: "tool";
  callId: string;
  name: string;
  content: Block[];
  isError?: boolean;
}

/** Plain JSON, stored as it is. It takes a provider's format only at the model call. */
export type Message = UserMessage | AssistantMessage | ToolMessage;

export function textBlocks(text: string): Block[] {
  return [{ type: "text", text }];
}

export function userMessage(text: string): UserMessage {
  return { role: "user", content: textBlocks(text) };
}

export function textOf(content: readonly Block[]): string {
  return content.flatMap((block) => (block.type === "text" ? [block.text] : [])).join("\n");
}

const BLOCK_TEXTS: ReadonlyMap<unknown, readonly string[]> = new Map([
  ["text", ["text"]],
  ["image", ["data", "mimeType"]],
  ["audio", ["data", "mimeType"]],
  ["resource_link", ["uri", "name"]],
]);

export function isBlock(value: unknown): value is Block {
  if (!isJsonObject(value)) return false;
  if (value.type === "resource") return isJsonObject(value.resource) && typeof value.resource.uri === "string";
  return BLOCK_TEXTS.get(value.type)?.every((field) => typeof value[field] === "string") ?? false;
}

export function isBlank(content: readonly Block[]): boolean {
  return content.every((block) => block.type === "text" && !/\S/.test(block.text));
}

type Optional = string | null | undefined;

/** A block as MCP or ACP sends it. The shapes are the same, but ACP allows null. */
type SentBlock =
  | Extract<Block, { type: "text" | "image" | "audio" }>
  | { type: "resource_link"; uri: string; name: string; description?: Optional; mimeType?: Optional }
  | { type: "resource"; resource: { uri: string; mimeType?: Optional } & ({ text: string } | { blob: string }) };

/** The content of a block, without the annotations, icons and `_meta` that are meant for a user interface. */
export function plainBlock(block: SentBlock): Block {
  switch (block.type) {
    case "text":
      return { type: "text", text: block.text };
    case "image":
    case "audio":
      return { type: block.type, data: block.data, mimeType: block.mimeType };
    case "resource_link": {
      const { type, uri, name, description, mimeType } = block;
      return { type, uri, name, ...(description && { description }), ...(mimeType && { mimeType }) };
    }
    case "resource": {
      const { resource } = block;
      const { uri, mimeType } = resource;
      const body = "text" in resource ? { text: resource.text } : { blob: resource.blob };
      return { type: "resource", resource: { uri, ...(mimeType && { mimeType }), ...body } };
    }
  }
}
