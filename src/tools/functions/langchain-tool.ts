import { randomUUID } from "node:crypto";
import { isJsonObject, type JsonObject } from "../../base/json.ts";
import { type Block, isBlock } from "../../messages/messages.ts";
import type { Tool } from "../tool.ts";
import { inputSchemaOf } from "./input-schema.ts";
import { resultOf } from "./result.ts";

interface LangChainTool {
  readonly name: string;
  readonly description?: string;
  readonly schema: unknown;
  invoke(
    call: JsonObject,
    config: { readonly signal: AbortSignal; readonly configurable: JsonObject },
  ): Promise<unknown>;
}

/** Judged by shape, since the user's copy of LangChain is not ours. */
export function isLangChainTool(value: unknown): value is LangChainTool {
  return (
    isJsonObject(value) && typeof value.invoke === "function" && typeof value.name === "string" && "schema" in value
  );
}

export async function fromLangChain(tool: LangChainTool, place: string): Promise<Tool> {
  return {
    name: tool.name,
    description: tool.description ?? "",
    inputSchema: await inputSchemaOf(tool.schema, place),
    source: "function",
    annotations: {},
    async call(args, { signal, principal, claims, runId, context }) {
      const config = { signal, configurable: { principal, claims, runId, context } };
      // Bare arguments could pass for a tool call themselves, and their reply would have no status.
      const reply = await tool.invoke({ type: "tool_call", id: randomUUID(), name: tool.name, args }, config);
      if (!isJsonObject(reply) || !("tool_call_id" in reply)) return resultOf(reply);
      const { content } = Array.isArray(reply.content)
        ? { content: reply.content.map(blockOf) }
        : resultOf(reply.content);
      return { content, isError: reply.status === "error" };
    },
  };
}

function blockOf(part: unknown): Block {
  const fields: JsonObject = Object(part);
  const url = String(isJsonObject(fields.image_url) ? fields.image_url.url : fields.image_url);
  const [header, mimeType] = /^data:([^;,]+);base64,/.exec(url) ?? [];
  if (header && mimeType) return { type: "image", mimeType, data: url.slice(header.length) };
  const block = { mimeType: fields.mime_type, ...fields };
  return isBlock(block) ? block : { type: "text", text: JSON.stringify(part) };
}
