import type { JsonObject } from "./json.ts";

/** Where the operator is told things. It never writes to stdout, and is never given a secret. */
export interface Log {
  debug(message: string, fields?: JsonObject): void;
  info(message: string, fields?: JsonObject): void;
  warn(message: string, fields?: JsonObject): void;
  error(message: string, fields?: JsonObject): void;
}

export const silentLog: Log = { debug() {}, info() {}, warn() {}, error() {} };
