import { choiceHint } from "../base/errors.ts";
import { isJsonObject, type JsonObject } from "../base/json.ts";
import { type Check, compileSchema } from "../base/json-schema.ts";

const NAMED_SCHEMAS = /^(properties|patternProperties|dependentSchemas|\$defs|definitions)$/;
const SCHEMAS = /^((all|any|one)Of|not|if|then|else|contains|propertyNames|items|\w+Items|\w+Properties)$/;

/**
 * The schema of `is-json`. Elsewhere an unknown keyword is ignored and a default fills a missing field, and here
 * either would pass an answer that does not fit.
 */
export async function compileAnswerSchema(schema: JsonObject): Promise<Check> {
  const { newValidator } = await import("../base/json-schema-validator.ts");
  const { RULES } = newValidator(String(schema.$schema ?? ""), false, () => () => true);
  const keywords = Object.keys(RULES.keywords);
  const strict = (part: unknown): unknown => {
    if (Array.isArray(part)) return part.map(strict);
    if (!isJsonObject(part)) return part;
    const { default: _, ...rest } = part;
    return mapped(rest, (value, key) => {
      if (!keywords.includes(key) && !/^(x-|\$)/.test(key)) {
        const hint = choiceHint(key, keywords);
        throw new Error(
          `"${key}" is not a keyword of JSON Schema. ${hint.startsWith("Did") ? hint : "To compare values, use json-subset."}`,
        );
      }
      if (NAMED_SCHEMAS.test(key) && isJsonObject(value)) return mapped(value, strict);
      return SCHEMAS.test(key) ? strict(value) : value;
    });
  };
  return compileSchema(strict(schema) as JsonObject);
}

function mapped(fields: JsonObject, change: (value: unknown, key: string) => unknown): JsonObject {
  return Object.fromEntries(Object.entries(fields).map(([key, value]) => [key, change(value, key)]));
}
