import * as z from "zod";
import type { Schema } from "../agents/code-schema.ts";
import { AgentServeError } from "../base/errors.ts";

/**
 * A schema as both major versions of the SDK take it, which is as zod. JSON Schema is published as it is written and
 * left for us to check, because zod cannot express all of it.
 */
export function toolSchemaOf(schema: Schema<unknown>, tool: string): object {
  if (schema["~standard"]) return schema;
  const { $schema, ...json } = schema;
  if (json.type !== "object") {
    const hint = 'Give z.object({ … }), or JSON Schema with type: "object".';
    throw new AgentServeError("usage", '"input" is not the schema of an object.', { place: tool, hint });
  }
  const anyObject = z.looseObject({});
  // `meta()` is the public way, but its registry is not the one that an SDK with an older copy of zod reads.
  anyObject._zod.toJSONSchema = () => structuredClone(json);
  return anyObject;
}
