import { isJsonObject, type JsonObject } from "../../base/json.ts";
import { subschemasOf } from "../../base/subschemas.ts";
import { fromBase64, fromDataUri } from "../../documents/data-uri.ts";
import { attachmentLabel, type GivenFile } from "../../documents/document.ts";
import type { AgentCard } from "../../project/cards/card.ts";

/**
 * Takes out of checked arguments each string that the schema calls base64 of some `contentMediaType`. In its place
 * stands the name under which it is attached.
 */
export function takeMediaFields(card: AgentCard, args: JsonObject): { args: JsonObject; files: GivenFile[] } {
  const files: GivenFile[] = [];
  const root = card.hasMediaFields && card.inputSchema;
  if (!root) return { args, files };

  const take = (value: unknown, given: readonly unknown[], name: string): unknown => {
    const schemas = given.flatMap((schema) => subschemasOf(schema, root));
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
    return attachmentLabel(name);
  };

  return { args: take(args, [root], "") as JsonObject, files };
}
