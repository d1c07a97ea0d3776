import { AgentServeError } from "../base/errors.ts";
import type { JsonSchema } from "../base/json.ts";
import { textBlocks } from "../messages/messages.ts";
import type { ToolResult } from "./tool.ts";

export function objectSchema(properties: Record<string, JsonSchema>, required: readonly string[] = []): JsonSchema {
  return { type: "object", properties, ...(required.length > 0 && { required }) };
}

export function textResult(text: string, isError = false): ToolResult {
  return { content: textBlocks(text), ...(isError && { isError }) };
}

/** An error for the model to read and act on. */
export function refusal(reason: string, hint?: string): AgentServeError {
  return new AgentServeError("tool_failed", reason, { hint });
}
