import { AgentServeError } from "../base/errors.ts";
import { excessIn, isJsonObject, type JsonObject, type JsonSchema, propertiesOf } from "../base/json.ts";
import type { SchemaChecks } from "../base/json-schema.ts";
import { subschemasOf, withField } from "../base/subschemas.ts";
import { holdsRoundedInteger } from "../messages/call-arguments.ts";
import type { AgentCard } from "../project/cards/card.ts";
import type { RunRequest } from "../run/request.ts";

const MESSAGE_SCHEMA: JsonSchema = {
  type: "object",
  properties: { message: { type: "string", description: "Message to send to the agent" } },
  required: ["message"],
};

const ATTACHMENTS_FIELD: JsonSchema = {
  type: "array",
  items: { type: "string" },
  description:
    "Files for the agent to read: images, PDF, .docx or text. Each is a workspace path, or a file:, data: or https: URI.",
};

const withAttachmentsField = new WeakMap<JsonSchema, JsonSchema>();

/** The same object each time, so that it is compiled once. */
export function inputSchemaOf({ inputSchema = MESSAGE_SCHEMA, attachments }: AgentCard): JsonSchema {
  if (!attachments) return inputSchema;
  const schema = withAttachmentsField.get(inputSchema) ?? withField(inputSchema, "attachments", ATTACHMENTS_FIELD);
  withAttachmentsField.set(inputSchema, schema);
  return schema;
}

/** Whether there may be a file to read. A card that takes none must refuse one, and not answer without it. */
export function bringsFiles(card: AgentCard, input: RunRequest["input"]): boolean {
  if ("content" in input) return input.content.some(({ type }) => type !== "text");
  const { attachments } = input.arguments;
  const isOurs = card.attachments || !card.inputSchema;
  return card.hasMediaFields === true || (isOurs && Array.isArray(attachments) && attachments.length > 0);
}

/** A caller's arguments with their defaults, and the user message that they become. Rejects with `invalid_input`. */
export async function checkedText(
  card: AgentCard,
  given: JsonObject,
  checks: SchemaChecks,
): Promise<{ args: JsonObject; text: string }> {
  const refusal = (fault: string): Error =>
    new AgentServeError("invalid_input", `Invalid arguments for ${card.name}: ${fault}.`);
  const excess = excessIn(given);
  if (excess) throw refusal(`they are ${excess}`);
  // Nearly every call takes this way, which needs no validator loaded.
  const isUsual = !card.inputSchema && !(card.attachments && "attachments" in given);
  if (isUsual && typeof given.message === "string") return { args: given, text: given.message };
  if (holdsRoundedInteger(given) && holdsRoundedId(given, [card.inputSchema], card.inputSchema ?? {})) {
    throw refusal("an integer past 2^53 would lose digits. Give it as a string, in a field that takes one");
  }
  const args = structuredClone(given);
  const fault = await (await checks(inputSchemaOf(card)))(args);
  if (fault !== undefined) throw refusal(fault);
  return { args, text: argumentsAsText(card, args) };
}

/** A field of type `number` holds a quantity, such as 4.262988004198836e16, which loses nothing by being a double. */
function holdsRoundedId(value: unknown, schemas: unknown[], root: JsonSchema): boolean {
  const isLeaf = typeof value !== "object" || value === null;
  if (isLeaf && !holdsRoundedInteger(value)) return false;
  const parts = [...new Set(schemas.flatMap((schema) => subschemasOf(schema, root)))];
  if (isLeaf) return !parts.some(({ type }) => [type].flat().includes("number"));
  return Object.entries(value).some(([key, item]) => {
    const below = (part: JsonSchema): unknown =>
      Array.isArray(value)
        ? (Object(part.prefixItems)[key] ?? part.items)
        : (propertiesOf(part)[key] ?? part.additionalProperties);
    return holdsRoundedId(item, parts.map(below), root);
  });
}

/** The user message that a call's checked arguments become. */
export function argumentsAsText(card: AgentCard, given: JsonObject): string {
  const args: JsonObject = card.attachments ? { ...given, attachments: undefined } : given;
  const names = Object.keys(propertiesOf(card.inputSchema ?? MESSAGE_SCHEMA));
  const onlyMessage = names.length === 1 && names[0] === "message";
  return onlyMessage && typeof args.message === "string" ? args.message : sortedJson(args);
}

/** JSON with sorted keys and spaced separators, as cards written for fast-agent expect to see it. */
export function sortedJson(value: unknown): string {
  if (typeof value === "bigint") return String(value);
  if (Array.isArray(value)) return `[${value.map(sortedJson).join(", ")}]`;
  if (!isJsonObject(value)) return JSON.stringify(value) ?? "null";
  const keys = Object.keys(value).filter((key) => value[key] !== undefined);
  const entries = keys.sort().map((key) => `${JSON.stringify(key)}: ${sortedJson(value[key])}`);
  return `{${entries.join(", ")}}`;
}
