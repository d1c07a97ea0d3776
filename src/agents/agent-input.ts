import { AgentServeError } from "../base/errors.ts";
import { isJsonObject, type JsonObject, type JsonSchema, propertiesOf } from "../base/json.ts";
import type { SchemaChecks } from "../base/json-schema.ts";
import type { AgentCard } from "../project/cards/card.ts";

const MESSAGE_SCHEMA: JsonSchema = {
  type: "object",
  properties: { message: { type: "string", description: "Message to send to the agent" } },
  required: ["message"],
};

export function inputSchemaOf(card: AgentCard): JsonSchema {
  return card.inputSchema ?? MESSAGE_SCHEMA;
}

/** A caller's arguments with their defaults, and the user message that they become. Rejects with `invalid_input`. */
export async function checkedText(
  card: AgentCard,
  given: JsonObject,
  checks: SchemaChecks,
): Promise<{ args: JsonObject; text: string }> {
  // Nearly every call takes this way, which needs no validator loaded.
  if (!card.inputSchema && typeof given.message === "string") return { args: given, text: given.message };
  const schema = inputSchemaOf(card);
  const check = await checks(schema);
  let fault: string | undefined;
  try {
    const args = structuredClone(given);
    fault = check(args);
    if (fault === undefined) return { args, text: argumentsAsText(schema, args) };
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    fault = "they are nested too deeply";
  }
  throw new AgentServeError("invalid_input", `Invalid arguments for ${card.name}: ${fault}.`);
}

/** The user message that a call's checked arguments become. */
export function argumentsAsText(schema: JsonSchema, args: JsonObject): string {
  const names = Object.keys(propertiesOf(schema));
  const onlyMessage = names.length === 1 && names[0] === "message";
  return onlyMessage && typeof args.message === "string" ? args.message : sortedJson(args);
}

/** JSON with sorted keys and spaced separators, as cards written for fast-agent expect to see it. */
export function sortedJson(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(sortedJson).join(", ")}]`;
  if (!isJsonObject(value)) return JSON.stringify(value) ?? "null";
  const keys = Object.keys(value).filter((key) => value[key] !== undefined);
  const entries = keys.sort().map((key) => `${JSON.stringify(key)}: ${sortedJson(value[key])}`);
  return `{${entries.join(", ")}}`;
}
