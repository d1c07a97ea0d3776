import { existsSync, readFileSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { writeFileSync } from "atomically";
import { isJsonObject, type JsonObject } from "../../base/json.ts";
import type { ClientApp } from "./clients.ts";
import { jsonSettings } from "./json-settings.ts";
import { type EntryPath, leftAlone } from "./settings-format.ts";
import { tomlSettings } from "./toml-settings.ts";

export const FORMATS = { json: jsonSettings, toml: tomlSettings };

const BOM = "\uFEFF";

export interface SettingsFile {
  /** The entry of this name, as the file has it now. */
  readonly entry: JsonObject | undefined;
  /** Sets these fields of the entry, and the `defaults` that it lacks, or else removes it. Tells whether that changed the file. */
  write(fields: JsonObject | undefined, defaults?: JsonObject): boolean;
}

/** Throws if the file cannot be understood. */
export function openSettings(client: ClientApp, file: string, name: string): SettingsFile {
  const format = FORMATS[client.format];
  const path: EntryPath = [client.key, name];
  const bytes = existsSync(file) ? readFileSync(file) : Buffer.alloc(0);
  const saved = bytes.toString();
  if (!Buffer.from(saved).equals(bytes)) throw leftAlone(file, "This is not UTF-8");
  const mark = saved.startsWith(BOM) ? BOM : "";
  const text = saved.slice(mark.length);

  function split(settings: string): { entry: JsonObject | undefined; rest: JsonObject } {
    const all = format.read(settings, file);
    const servers = isJsonObject(all) ? (all[client.key] ?? {}) : undefined;
    if (!isJsonObject(all) || !isJsonObject(servers)) throw leftAlone(file, `It has no map of "${client.key}"`);
    const { [name]: entry, ...others } = Object.assign(Object.create(null) as JsonObject, servers);
    if (entry !== undefined && !isJsonObject(entry)) throw leftAlone(file, `Its "${name}" is not a server`);
    return { entry: entry && { ...entry }, rest: { ...all, [client.key]: others } };
  }

  function addLacking(settings: string, at: EntryPath, defaults: JsonObject, present: JsonObject = {}): string {
    return Object.entries(defaults).reduce((edited, [field, value]) => {
      const own = present[field];
      if (own === undefined) return format.set(edited, at, { [field]: value });
      return isJsonObject(own) && isJsonObject(value) ? addLacking(edited, [...at, field], value, own) : edited;
    }, settings);
  }

  const before = split(text);
  return {
    entry: before.entry,
    write(fields, defaults = {}) {
      // What the user added, such as `env`, stays, unless the entry was for a server on HTTP.
      const kept = before.entry?.command === undefined ? undefined : before.entry;
      const wanted = { entry: fields && withDefaults({ ...kept, ...fields }, defaults), rest: before.rest };
      if (isDeepStrictEqual(wanted, before)) return false;
      let edited = text;
      try {
        if (!fields || !kept) edited = format.remove(edited, path);
        if (fields) edited = format.set(edited, path, fields);
        if (fields) edited = addLacking(edited, path, defaults, kept);
        if (!isDeepStrictEqual(split(edited), wanted)) throw new Error("The edit changed something else.");
      } catch {
        // The entry works without them.
        if (Object.keys(defaults).length > 0) return this.write(fields);
        throw leftAlone(file, `The way that "${client.key}" is written cannot be edited safely`);
      }
      // An existing file keeps its mode and owner, and a link stays a link.
      writeFileSync(file, mark + edited, existsSync(file) ? {} : { mode: 0o600 });
      return true;
    },
  };
}

function withDefaults(own: JsonObject, defaults: JsonObject): JsonObject {
  const merged = Object.entries(own).map(([field, value]) => {
    const usual = defaults[field];
    return [field, isJsonObject(value) && isJsonObject(usual) ? withDefaults(value, usual) : value];
  });
  return { ...defaults, ...Object.fromEntries(merged) };
}
