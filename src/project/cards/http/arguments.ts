import { stringifyExact } from "../../../base/exact-json.ts";
import { isJsonObject, type JsonObject } from "../../../base/json.ts";

const PLACEHOLDER = /\{\{\s*([^{}\s"]+)\s*\}\}/g;

export function placeholdersIn(template: string): string[] {
  return [...template.matchAll(PLACEHOLDER)].map(([, name = ""]) => name);
}

/** The name, if the template is one placeholder and nothing else. */
export function soleName(template: string): string | undefined {
  const names = placeholdersIn(template);
  return names.length === 1 && template.replace(PLACEHOLDER, "") === "" ? names[0] : undefined;
}

/** What each placeholder stands for in one call. */
export type Values = (name: string) => unknown;

/** `input` is all the arguments, and a dot leads into an object. */
export function argument(name: string, args: JsonObject): unknown {
  const field = (value: unknown, key: string): unknown =>
    isJsonObject(value) && Object.hasOwn(value, key) ? value[key] : undefined;
  const keys = name.split(".");
  return (keys[0] === "input" ? keys.slice(1) : keys).reduce(field, args);
}

export function argumentText(value: unknown): string {
  return typeof value === "string" ? value : value === undefined || value === null ? "" : stringifyExact(value);
}

/** One pass, so that an argument which looks like a placeholder stays as it is. */
export function fillText(template: string, values: Values, encode = (text: string): string => text): string {
  return template.replace(PLACEHOLDER, (_, name: string) => encode(argumentText(values(name))));
}
