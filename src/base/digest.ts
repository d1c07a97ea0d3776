import { createHash } from "node:crypto";
import { isJsonObject } from "./json.ts";

/** A SHA-256 of JSON data, which the order of an object's keys does not change. */
export function digest(value: unknown): string {
  return createHash("sha256").update(JSON.stringify(value, inKeyOrder)).digest("base64url");
}

/** A replacer for `JSON.stringify`. */
export function inKeyOrder(_key: string, value: unknown): unknown {
  return isJsonObject(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
}
