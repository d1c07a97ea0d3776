import type { BinaryToTextEncoding } from "node:crypto";
import { isJsonObject } from "./json.ts";

/** It loads `node:crypto` at the first call, since listing tools needs none of it. */
export function hashOf(data: string | Uint8Array, encoding: BinaryToTextEncoding, algorithm = "sha256"): string {
  return process.getBuiltinModule("node:crypto").hash(algorithm, data, encoding);
}

/** A SHA-256 of JSON data, which the order of an object's keys does not change. */
export function digest(value: unknown): string {
  return hashOf(JSON.stringify(value, inKeyOrder), "base64url");
}

/** A replacer for `JSON.stringify`. */
export function inKeyOrder(_key: string, value: unknown): unknown {
  return isJsonObject(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
}
