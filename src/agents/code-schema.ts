import { AgentServeError, messageOf } from "../base/errors.ts";
import type { JsonSchema } from "../base/json.ts";
import { type Check, EXTRA_CHECK } from "../base/json-schema.ts";
import type { StandardSchema } from "../tools/define-tool.ts";
import { describeIssues } from "../tools/standard-issues.ts";

/** An object schema: zod, another Standard Schema, or JSON Schema. */
export type Schema<Value> = StandardSchema<Value> | (JsonSchema & { readonly "~standard"?: never });

/** The JSON Schema to publish. Refinements, which it cannot express, go along as an extra check. */
export function jsonSchemaOf(schema: Schema<unknown>, role: "input" | "output"): JsonSchema {
  const standard = schema["~standard"];
  if (!standard) return schema as JsonSchema;
  const check: Check = (value) => {
    const result = standard.validate(value);
    if (result instanceof Promise)
      throw new AgentServeError("invalid_card", `An agent's ${role} schema cannot be asynchronous.`);
    return result.issues && describeIssues(result.issues);
  };
  try {
    if (!standard.jsonSchema)
      throw new Error(
        `this ${standard.vendor} schema does not implement Standard JSON Schema, as "zod" (but not "zod/mini") does from 4.2`,
      );
    const { $schema: _, ...json } = standard.jsonSchema.input({ target: "draft-2020-12" });
    return Object.defineProperty(json, EXTRA_CHECK, { value: check });
  } catch (cause) {
    throw new AgentServeError("invalid_card", `The ${role} schema has no JSON form: ${messageOf(cause)}.`, { cause });
  }
}
