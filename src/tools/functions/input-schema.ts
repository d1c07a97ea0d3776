import { AgentServeError, messageOf } from "../../base/errors.ts";
import { isJsonObject, type JsonObject, type JsonSchema } from "../../base/json.ts";
import type { StandardSchema } from "../define-tool.ts";
import { describeIssues } from "../standard-issues.ts";
import { objectSchema, refusal } from "../tool-parts.ts";

function isStandard(schema: unknown): schema is StandardSchema {
  return "~standard" in Object(schema);
}

/** What the model must send for a Standard Schema or a JSON Schema. */
export async function inputSchemaOf(schema: unknown, place: string): Promise<JsonSchema> {
  if (schema === undefined) return objectSchema({});
  const hint = "Give an object schema such as z.object({ ... }), whose fields are JSON values.";
  const json = await (isStandard(schema) ? convert(schema) : Promise.resolve(schema)).catch((cause: unknown) => {
    const reason = `The input schema has no JSON form: ${messageOf(cause)}.`;
    throw new AgentServeError("invalid_card", reason, { place, hint, cause });
  });
  if (!isJsonObject(json) || json.type !== "object") {
    throw new AgentServeError("invalid_card", "The input schema does not describe an object.", { place, hint });
  }
  // The dialect costs tokens on every turn, and matters only if it is not MCP's default.
  const { $schema, ...rest } = json;
  return String($schema).includes("2020-12") ? rest : { ...json };
}

async function convert(schema: StandardSchema): Promise<unknown> {
  const { jsonSchema, vendor } = schema["~standard"];
  if (jsonSchema) return jsonSchema.input({ target: "draft-2020-12" });
  if (vendor !== "zod") throw new Error(`this ${vendor} schema does not implement Standard JSON Schema`);
  const { toJsonSchema } = await import("@langchain/core/utils/json_schema");
  return toJsonSchema(schema as never);
}

/** Applies the refinements and transforms that a JSON Schema cannot carry. */
export async function parseInput(schema: unknown, input: JsonObject): Promise<unknown> {
  if (!isStandard(schema)) return input;
  const result = await schema["~standard"].validate(input);
  if (result.issues) throw refusal(`Invalid arguments: ${describeIssues(result.issues)}`);
  return result.value;
}
