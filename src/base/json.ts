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

const MOST_DEPTH = 500;
const MOST_VALUES = 1_000_000;

/** Why data from outside is too much to walk, copy and store, if it is. It follows "is" or "are". */
export function excessIn(data: unknown): string | undefined {
  let values = 0;
  const visit = (value: unknown, depth: number): string | undefined => {
    if (++values > MOST_VALUES) return `made of more than ${MOST_VALUES} values`;
    if (typeof value !== "object" || value === null) return undefined;
    if (depth > MOST_DEPTH) return `nested too deeply (over ${MOST_DEPTH} levels)`;
    for (const inner of Array.isArray(value) ? value : Object.values(value)) {
      const excess = visit(inner, depth + 1);
      if (excess) return excess;
    }
    return undefined;
  };
  return visit(data, 1);
}

/** The schema of each field that an object schema declares. */
export function propertiesOf(schema: JsonSchema | undefined): JsonObject {
  return isJsonObject(schema?.properties) ? schema.properties : {};
}
