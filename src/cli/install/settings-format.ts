import { AgentServeError } from "../../base/errors.ts";
import type { JsonObject } from "../../base/json.ts";

/** The key of the servers, the name of one, and perhaps fields within it. */
export type EntryPath = readonly string[];

/** Edits the text of a client's settings, so that comments and layout stay. */
export interface SettingsFormat {
  /** Throws `leftAlone` if the text does not parse. */
  read(text: string, file: string): unknown;
  /** Sets these fields of the entry, and leaves its others. */
  set(text: string, path: EntryPath, fields: JsonObject): string;
  remove(text: string, path: EntryPath): string;
}

export function leftAlone(place: string, reason: string): AgentServeError {
  return new AgentServeError("invalid_config", `${reason}, so the file was left as it is.`, {
    place,
    hint: "Fix it, or make the change by hand: install --print shows the entry.",
  });
}
