import { isSpecType } from "@modelcontextprotocol/client";
import { isJsonObject, type JsonObject } from "../../base/json.ts";

const BLOCK_TYPES: readonly unknown[] = ["text", "image", "audio", "resource", "resource_link"];

/**
 * The SDK refuses a whole result for one slip, such as a null for a field that is unset. That would cost an agent all
 * of a server's tools, or the result of a call that has already had its effect.
 */
export function mendResult(result: JsonObject, warn: (message: string) => void): JsonObject {
  const { tools, content } = result;
  if (Array.isArray(tools)) return { ...withoutNulls(result), tools: tools.flatMap((tool) => mendTool(tool, warn)) };
  return Array.isArray(content) ? { ...withoutNulls(result), content: content.map(mendBlock) } : result;
}

function mendTool(given: unknown, warn: (message: string) => void): JsonObject[] {
  // A result that misses its output schema still tells the model more than an error would, after the effect.
  const { outputSchema: _, inputSchema, annotations, ...rest } = withoutNulls(given);
  const tool = {
    ...rest,
    inputSchema: { type: "object", ...withoutNulls(inputSchema) },
    ...(annotations !== undefined && { annotations: withoutNulls(annotations) }),
  };
  if (isSpecType.Tool(tool)) return [tool];
  warn(`The tool ${JSON.stringify(rest.name ?? "")} is left out: its definition is not valid MCP.`);
  return [];
}

function mendBlock(given: unknown): JsonObject {
  const block = withoutNulls(given);
  if (block.type === "resource") return { ...block, resource: withoutNulls(block.resource) };
  if (BLOCK_TYPES.includes(block.type)) return block;
  const note = `[Not shown: a block of the unknown type ${JSON.stringify(block.type ?? "")}]`;
  return { type: "text", text: typeof given === "string" ? given : note };
}

function withoutNulls(value: unknown): JsonObject {
  return Object.fromEntries(Object.entries(isJsonObject(value) ? value : {}).filter(([, field]) => field !== null));
}
