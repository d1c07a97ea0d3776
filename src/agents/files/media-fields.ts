import { isJsonObject, type JsonObject, type JsonSchema } from "../../base/json.ts";
import type { GivenFile } from "../../documents/file-blocks.ts";
import { fromBase64, fromDataUri } from "./attachments.ts";

/**
 * Takes out of checked arguments each string that the schema calls base64 of some `contentMediaType`. In its place
 * stands the name under which it is attached.
 */
export function takeMediaFields(root: JsonSchema, args: JsonObject): { args: JsonObject; files: GivenFile[] } {
  const files: GivenFile[] = [];

  /** The schema, with all that it refers to or combines. */
  const applying = (given: readonly unknown[]): JsonObject[] => {
    const schemas = new Set(given.filter(isJsonObject));
    for (const { $ref, allOf, anyOf, oneOf } of schemas) {
      const more = [typeof $ref === "string" && pointedAt(root, $ref), allOf, anyOf, oneOf].flat();
      for (const schema of more.filter(isJsonObject)) schemas.add(schema);
    }
    return [...schemas];
  };

  const take = (value: unknown, given: readonly unknown[], name: string): unknown => {
    const schemas = applying(given);
    if (schemas.length === 0) return value;
    if (Array.isArray(value)) {
      return value.map((item, at) => {
        const ofItem = schemas.map(({ prefixItems, items }) => Object(prefixItems ?? items)[at] ?? items);
        return take(item, ofItem, `${name}[${at}]`);
      });
    }
    if (isJsonObject(value)) {
      const entries = Object.entries(value).map(([key, item]) => {
        const ofField = schemas.map(({ properties, additionalProperties }) =>
          isJsonObject(properties) && Object.hasOwn(properties, key) ? properties[key] : additionalProperties,
        );
        return [key, take(item, ofField, name ? `${name}.${key}` : key)];
      });
      return Object.fromEntries(entries);
    }
    const mimeType = schemas.find(({ contentMediaType }) => contentMediaType)?.contentMediaType;
    const isBase64 = schemas.some(({ contentEncoding }) => /^base64/i.test(String(contentEncoding)));
    if (typeof value !== "string" || value === "" || typeof mimeType !== "string" || !isBase64) return value;
    const bytes = /^data:/i.test(value) ? fromDataUri(value, name).bytes : fromBase64(value, name);
    files.push({ name, mimeType, bytes });
    return `[Attachment: ${name}]`;
  };

  return { args: take(args, [root], "") as JsonObject, files };
}

function pointedAt(root: JsonSchema, reference: string): unknown {
  if (!reference.startsWith("#")) return undefined;
  const names = reference.split("/").slice(1);
  return names.reduce<unknown>((at, name) => Object(at)[name.replaceAll("~1", "/").replaceAll("~0", "~")], root);
}
