import * as z from "zod";
import { choiceHint } from "../../base/errors.ts";
import { isJsonObject, type JsonObject } from "../../base/json.ts";
import type { Path, Report } from "./problem.ts";
import { fold } from "./yaml-document.ts";

export const text = z.string().trim().min(1);
export const flag = z.boolean();
export const count = z.number().int().positive();
export const seconds = z.number().positive();
export const textMap = z.record(z.string(), z.string());
export const anyMap = z.record(z.string(), z.unknown());
export const anything = z.unknown().optional();

const name = z.string().trim().min(1);

/** A list that may also be written as `alpha, beta`. */
export const names = z.array(name);

export interface FieldContext {
  readonly report: Report;
  readonly written?: (path: Path) => string | undefined;
  /** Fields that restrict access. One that is misspelt or misplaced is an error, not a warning. */
  readonly guards?: readonly string[];
  /** Says where a guard belongs, if that is not on an agent. */
  readonly places?: Readonly<Record<string, string>>;
  /** The hint for an unknown top-level field, where there is a better one than the nearest name. */
  readonly misplaced?: (key: string) => string | undefined;
}

const BOOLEANS = new Map([
  ...["true", "yes", "on", "1"].map((word) => [word, true] as const),
  ...["false", "no", "off", "0"].map((word) => [word, false] as const),
]);

const KINDS: Readonly<Record<string, string>> = {
  string: "text",
  number: "a number",
  int: "a whole number",
  boolean: "true or false",
  array: "a list",
  object: "a block of fields",
  record: "a map of names to values",
};

// With zod's own messages blanked, any message is one that a schema gave.
const PARSING = { reportInput: true, jitless: true, error: () => "" };

/** Checks what a person wrote against `schema`, and reports all that is wrong with it. */
export function parseFields<T extends z.ZodType>(
  schema: T,
  value: unknown,
  context: FieldContext,
): z.output<T> | undefined {
  const result = schema.safeParse(tidy(schema, value, [], context), PARSING);
  for (const issue of result.error?.issues ?? []) {
    const [predicate, hint] = explain(issue);
    const subject = issue.path.length > 0 ? `"${issue.path.join(".")}"` : "This";
    context.report.error(issue.path, "invalid_field", `${subject} ${predicate}.`, hint);
  }
  return result.data;
}

/** The value of a field, however its name is spelt. */
export function fieldOf(data: JsonObject, field: string): unknown {
  const wanted = fold(field);
  return data[Object.keys(data).find((key) => fold(key) === wanted) ?? field] ?? undefined;
}

/** Whether `key` looks like a slip for `field`. */
export function isNear(key: string, field: string): boolean {
  // Two edits from the first letter on make another word: "widget" is no "budget".
  const isAlike = fold(key)[0] === field[0] || fold(key).endsWith(fold(field).slice(1));
  return isAlike && choiceHint(fold(key), [fold(field)]).startsWith("Did");
}

/** A value that may not be text yet, as text. */
export function asText(value: unknown): string {
  return typeof value === "object" ? JSON.stringify(value) : String(value).trim();
}

/** The items of a list that has not been checked yet. */
export function itemsOf(value: unknown): string[] {
  return (typeof value === "string" ? value.split(",") : [value ?? []].flat()).map(asText);
}

function defOf(schema: z.core.$ZodType): z.core.$ZodTypes["_zod"]["def"] {
  return (schema as z.ZodType).def as z.core.$ZodTypes["_zod"]["def"];
}

/** Brings the spellings that mean one thing to the one that `schema` names. What is wrong is left for it to find. */
function tidy(schema: z.core.$ZodType, value: unknown, path: Path, context: FieldContext): unknown {
  const def = defOf(schema);
  const word = typeof value === "string" ? value.trim() : undefined;
  switch (def.type) {
    case "optional":
    case "nullable":
    case "default":
    case "prefault":
      return tidy(def.innerType, value, path, context);
    case "object":
      return isJsonObject(value) ? tidyBlock(def, value, path, context) : value;
    case "record": {
      if (def.valueType === names && Array.isArray(value) && value.length === 0) return {};
      if (!isJsonObject(value)) return value;
      const entries = Object.entries(value);
      return Object.fromEntries(
        entries.map(([key, item]) => [key, tidy(def.valueType, item, [...path, key], context)]),
      );
    }
    case "array": {
      const split = def.element === name ? word?.split(",").filter((item) => item.trim()) : [value];
      const items = word === undefined ? value : split;
      return Array.isArray(items) ? items.map((item, at) => tidy(def.element, item, [...path, at], context)) : value;
    }
    case "union": {
      const kinds = isJsonObject(value) ? ["object", "record"] : Array.isArray(value) ? ["array"] : ["string", "array"];
      const option = def.options.find((one) => kinds.includes(defOf(one).type));
      if (option) return tidy(option, value, path, context);
      const choices = def.options.filter((one) => ["boolean", "enum"].includes(defOf(one).type));
      return choices.reduce((tidied, one) => tidy(one, tidied, path, context), value);
    }
    case "string":
      return ["number", "boolean"].includes(typeof value) ? (context.written?.(path) ?? String(value)) : value;
    case "boolean":
      return typeof value === "object" ? value : (BOOLEANS.get(String(word ?? value).toLowerCase()) ?? value);
    case "number":
      return word && /^-?\d[\d_]*(\.\d+)?$/.test(word) ? Number(word.replaceAll("_", "")) : value;
    case "enum":
      return Object.values(def.entries).find((choice) => word && fold(choice) === fold(word)) ?? value;
    default:
      return value;
  }
}

function tidyBlock(def: z.core.$ZodObjectDef, block: JsonObject, path: Path, context: FieldContext): JsonObject {
  const known = Object.keys(def.shape);
  const tidied = new Map<string, unknown>();
  for (const [key, value] of Object.entries(block)) {
    const field = Object.hasOwn(def.shape, key) ? key : known.find((one) => fold(one) === fold(key));
    const schema = field && def.shape[field];
    if (!schema) {
      const at = [...path, key];
      if (!def.catchall) reportUnknown(at, known, context);
      else if (defOf(def.catchall).type !== "never") tidied.set(key, value);
      else context.report.error(at, "unknown_field", `"${at.join(".")}" is not a known field.`, choiceHint(key, known));
    } else if (tidied.has(field)) {
      context.report.error([...path, key], "invalid_field", `"${field}" is set twice.`, "Keep one of them.");
    } else if (value !== null && value !== undefined) {
      tidied.set(field, tidy(schema, value, [...path, field], context));
    }
  }
  return Object.fromEntries(tidied);
}

function reportUnknown(
  path: Path,
  known: readonly string[],
  { report, guards = [], places, misplaced }: FieldContext,
): void {
  const key = String(path.at(-1));
  const message = `"${path.join(".")}" is not a known field`;
  const guard = guards.find((one) => isNear(key, one));
  const hint = (path.length === 1 && misplaced?.(key)) || choiceHint(key, known);
  if (!guard) report.warn(path, "unknown_field", `${message}, and is ignored.`, hint);
  else if (known.includes(guard)) report.error(path, "unknown_field", `${message}.`, choiceHint(key, [guard]));
  else {
    const remedy = places?.[guard] ?? `Put "${guard}" on the agent that it should guard.`;
    report.error(path, "unknown_field", `${message} here.`, remedy);
  }
}

function explain(issue: z.core.$ZodIssue): readonly [predicate: string, hint?: string] {
  if (issue.input === undefined) return ["is required"];
  if (issue.message) return [issue.message];
  switch (issue.code) {
    case "invalid_type": {
      const variable = typeof issue.input === "string" && /\$\{(\w+)\}/.exec(issue.input)?.[1];
      const quote = issue.expected === "string" && issue.input !== null ? "Put the value in quotes." : undefined;
      return [`must be ${KINDS[issue.expected] ?? issue.expected}`, variable ? `Set ${variable}.` : quote];
    }
    case "invalid_value":
      return [`cannot be ${JSON.stringify(issue.input)}`, choiceHint(asText(issue.input), issue.values.map(String))];
    case "too_small":
      if (issue.origin === "string" || issue.origin === "array") return ["must not be empty"];
      return [`must be ${issue.inclusive ? "at least" : "more than"} ${issue.minimum}`];
    case "too_big":
      return [`must be at most ${issue.maximum}`];
    default:
      return ["is not valid"];
  }
}

/** Leaves out what is unset, so that spreading the result over defaults keeps them. */
export function withoutUnset<T extends object>(values: T): T {
  return Object.fromEntries(Object.entries(values).filter(([, value]) => value !== undefined)) as T;
}
