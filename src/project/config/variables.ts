import { isJsonObject } from "../../base/json.ts";
import type { Path, Report } from "../files/problem.ts";
import { fold } from "../files/yaml-document.ts";
import type { Env } from "./config.ts";

const VARIABLE = /\$\{([A-Za-z_]\w*)(?::(-?)([^{}]*))?\}/g;

export function variableOf(env: Env, name: string): string | undefined {
  if (Object.hasOwn(env, name)) return env[name];
  const isSame = ([key]: readonly [string, unknown]): boolean => key.toUpperCase() === name.toUpperCase();
  return process.platform === "win32" ? Object.entries(env).find(isSame)?.[1] : undefined;
}

/** The variable that stands in for the answer to an editor's `${input:id}`. */
export function inputVariable(id: string): string {
  return `INPUT_${id.replace(/[^A-Za-z0-9]+/g, "_").toUpperCase()}`;
}

/**
 * Fills in `${NAME}`, `${NAME:default}` and `${NAME:-default}`; the last also replaces an empty value, as in a shell.
 * An editor's `${env:NAME}` and `${input:id}` name a variable, and are no default. An unset variable with no default
 * stays as written. What is filled in is not read again.
 */
export function expandText(text: string, env: Env, onUnset?: (name: string, written: string) => void): string {
  return text.replace(VARIABLE, (written, first: string, dash?: string, rest?: string) => {
    let [name, fallback] = [first, rest];
    if (first === "env" && !dash && rest) [, name = "", dash, fallback] = /^([^:]*)(?::(-?)(.*))?$/s.exec(rest) ?? [];
    if (first === "input" && !dash && rest) [name, fallback] = [inputVariable(rest), undefined];
    const value = variableOf(env, name);
    const result = dash ? value || fallback : (value ?? fallback);
    if (result === undefined) onUnset?.(name, written);
    return result ?? written;
  });
}

/** Expands every text in `value`. An `api_key` that needs an unset variable is left out, as it is no key. */
export function expandVariables(value: unknown, env: Env, report?: Report, path: Path = []): unknown {
  if (Array.isArray(value)) return value.map((item, at) => expandVariables(item, env, report, [...path, at]));
  if (isJsonObject(value)) {
    const entries = Object.entries(value);
    return Object.fromEntries(entries.map(([key, item]) => [key, expandVariables(item, env, report, [...path, key])]));
  }
  if (typeof value !== "string") return value;
  let complete = true;
  const expanded = expandText(value, env, (name, written) => {
    complete = false;
    if (written.startsWith("${input:")) {
      report?.error(path, "unset_variable", `${written} has no value.`, `Set ${name} in the environment or in .env.`);
    } else {
      const hint = `Set it in the environment or in .env, or write \${${name}:default}.`;
      report?.warn(path, "unset_variable", `The variable ${name} is not set.`, hint);
    }
  });
  return complete || fold(path.at(-1) ?? "") !== "apikey" ? expanded : undefined;
}
