import * as z from "zod";
import { isJsonObject, type JsonSchema, propertiesOf } from "../base/json.ts";
import { BUILTIN_TOOLS } from "./cards/card.ts";
import { CARD_SCHEMAS } from "./cards/card-schema.ts";
import { configSchema } from "./config/config-schema.ts";
import { providerSchema } from "./config/provider-schema.ts";
import { PROVIDER_BLOCKS } from "./config/providers.ts";
import { serverSchema } from "./config/server-schema.ts";

const DIALECT = "http://json-schema.org/draft-07/schema#";
const PROVIDER = { $ref: "#/definitions/provider" };
const SERVER = { $ref: "#/definitions/server" };

/** The JSON Schemas that editors check cards and config with, by file name. */
export function editorSchemas(): Record<string, JsonSchema> {
  const definitions = { server: { anyOf: [{ type: "string" }, convert(serverSchema)] } };
  const types = Object.keys(CARD_SCHEMAS);
  const spellings = (type: string): string[] => (type === "maker" ? [type, "MAKER"] : [type]);
  const cards = Object.entries(CARD_SCHEMAS).map(([type, schema]) => ({
    if: { properties: { type: { enum: spellings(type) } }, ...(type !== "agent" && { required: ["type"] }) },
    // biome-ignore lint/suspicious/noThenProperty: a keyword of JSON Schema
    then: convert(schema),
  }));
  const config = convert(configSchema);
  return {
    "card.schema.json": {
      $schema: DIALECT,
      title: "agent-serve card",
      type: "object",
      properties: { type: { enum: types.flatMap(spellings), default: "agent" } },
      allOf: cards,
      definitions,
    },
    "config.schema.json": {
      $schema: DIALECT,
      title: "agent-serve config",
      ...config,
      properties: { ...propertiesOf(config), ...Object.fromEntries(PROVIDER_BLOCKS.map((key) => [key, PROVIDER])) },
      definitions: { ...definitions, provider: convert(providerSchema) },
    },
  };
}

export function editorSchema(title: string, schema: z.ZodType): JsonSchema {
  return { $schema: DIALECT, title, ...convert(schema) };
}

/** What the parser checks in a second step, and so its first schema leaves open. */
const REFINED: Readonly<Record<string, JsonSchema>> = {
  "mcp.servers": { additionalProperties: SERVER },
  mcp_connect: {
    anyOf: [SERVER, { type: "array", items: SERVER }, { type: "object", additionalProperties: SERVER }],
  },
  builtin_tools: { items: { enum: [...BUILTIN_TOOLS, "deep"] } },
};

function convert(schema: z.ZodType): JsonSchema {
  const { $schema: _, ...converted } = z.toJSONSchema(schema, {
    target: "draft-7",
    io: "input",
    override({ jsonSchema, path }) {
      Object.assign(jsonSchema, REFINED[path.filter((step) => step !== "properties").join(".")]);
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
      if (jsonSchema.properties) jsonSchema.additionalProperties ??= false;
      // One item may stand for a list, as it may for the parser.
      const { items } = jsonSchema;
      const holdsText = isJsonObject(items) && items.type !== "object";
      if (jsonSchema.type === "array" && holdsText) Object.assign(jsonSchema, { type: ["array", "string"] });
    },
  });
  return converted;
}
