import type { JsonSchema } from "../base/json.ts";
import type { ModelRequest, ToolSpec } from "./model.ts";
import type { ModelOptions } from "./model-options.ts";

export interface Shaping {
  readonly system: string;
  readonly tools: readonly ToolSpec[];
  readonly toolChoice?: ModelRequest["toolChoice"];
  /** The schema for the provider to enforce, where it should. */
  readonly enforced: JsonSchema | undefined;
}

/** The instruction always holds the schema: a server that enforces one by grammar does not show it to the model. */
export function shapeOutput(request: ModelRequest, options: ModelOptions, worksWithTools: boolean): Shaping {
  const { system, outputSchema, toolChoice } = request;
  if (!outputSchema) return { system, tools: request.tools, toolChoice, enforced: undefined };
  const { $schema, ...schema } = outputSchema;
  const policy = options.structuredToolPolicy ?? "auto";
  const tools = policy === "no_tools" ? [] : request.tools;
  const fits = tools.length === 0 || (!toolChoice && (policy === "always" || (policy === "auto" && worksWithTools)));
  const demand = `Your final answer must be JSON that matches this JSON Schema, with no other text and no code fence:\n${JSON.stringify(schema)}`;
  return {
    system: system ? `${system}\n\n${demand}` : demand,
    tools,
    toolChoice,
    enforced: fits && options.structured !== "tool_use" && schema.type === "object" ? schema : undefined,
  };
}
