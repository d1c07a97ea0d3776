export type JsonObject = Record<string, unknown>;

export type JsonSchema = JsonObject;

export function isJsonObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Undefined if `text` is not JSON. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** The schema of each field that an object schema declares. */
export function propertiesOf(schema: JsonSchema | undefined): JsonObject {
  return isJsonObject(schema?.properties) ? schema.properties : {};
}
