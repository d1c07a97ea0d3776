import type { JsonObject, JsonSchema } from "../base/json.ts";
import type { Annotations } from "../project/cards/card.ts";
import type { CallerIdentity } from "./tool.ts";

/** The part of Standard Schema (standardschema.dev) that is used. zod, ArkType and others implement it. */
export interface StandardSchema<Output = unknown> {
  readonly "~standard": {
    readonly vendor: string;
    readonly validate: (value: unknown) => StandardResult<Output> | Promise<StandardResult<Output>>;
    readonly jsonSchema?: { readonly input: (options: { readonly target: "draft-2020-12" }) => JsonSchema };
    readonly types?: { readonly output: Output } | undefined;
  };
}

type StandardResult<Output> =
  { readonly value: Output; readonly issues?: undefined } | { readonly issues: readonly StandardIssue[] };

export interface StandardIssue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

export interface ToolCallContext extends CallerIdentity {
  /** Aborted when the run is cancelled. */
  readonly signal: AbortSignal;
  /** Tells the caller how far the tool is. */
  progress(message: string): void;
}

export interface ToolDefinition<Input = JsonObject> {
  /** By default, the name of the export. */
  readonly name?: string;
  readonly description: string;
  /** An object schema: zod, another Standard Schema, or JSON Schema. Unset: the tool takes no arguments. */
  readonly input?: StandardSchema<Input> | (JsonSchema & { readonly "~standard"?: never });
  readonly annotations?: Annotations;
  /** A string goes to the model as it is, `{ content: [...] }` as MCP content, and anything else as JSON. */
  run(input: Input, context: ToolCallContext): unknown;
}

/**
 * ```ts
 * export const add = defineTool({
 *   description: "Adds two numbers.",
 *   input: z.object({ a: z.number(), b: z.number() }),
 *   run: ({ a, b }) => a + b,
 * });
 * ```
 */
export function defineTool<Input = JsonObject>(definition: ToolDefinition<Input>): ToolDefinition<Input> {
  return definition;
}

/** Judged by shape, since the user's module may have its own copy of this package. */
export function isToolDefinition(value: unknown): value is ToolDefinition<unknown> {
  return typeof value === "object" && value !== null && "run" in value && typeof value.run === "function";
}
