import type { ErrorObject, ValidateFunction } from "ajv";
import type { JsonSchema } from "./json.ts";
import type { PatternTester } from "./json-schema-validator.ts";
import { isRecursive } from "./subschemas.ts";

/** Fills the schema's defaults into `value`, and says what is wrong with it, naming each field. */
export type Check = (value: unknown) => string | undefined | Promise<string | undefined>;

/** A schema made in code may carry a synchronous `Check` under this key, for what JSON Schema cannot say. */
export const EXTRA_CHECK: unique symbol = Symbol.for("agent-serve.check");

const MOST_FAULTS_NAMED = 8;
/** Of a larger value only the first fault is named: a list of them all can take a hundred times its memory. */
const MOST_CHARS_SEARCHED = 20_000;
/** Definitions that each refer twice to the next double the work at every step. */
const MOST_UNTIMED_REFERENCES = 16;

/** What is known of a check that did not get to its end. */
interface Progress {
  firstFault?: string;
  testing?: { readonly pattern: string; readonly text: string } | undefined;
}

/** Throws if the schema is not valid. Compiling is slow: keep the result. */
export async function compileSchema(schema: JsonSchema): Promise<Check> {
  const { newValidator } = await import("./json-schema-validator.ts");
  const { $schema, ...rest } = schema;
  let hasPatterns = false;
  let current: Progress = {};
  const tester: PatternTester = (pattern, compiled) => {
    hasPatterns = true;
    return (text) => {
      current.testing = { pattern, text };
      const matches = compiled.test(text);
      current.testing = undefined;
      return matches;
    };
  };
  const compile = (allErrors: boolean): ValidateFunction =>
    newValidator(String($schema ?? ""), allErrors, tester).compile(rest);
  const quick = compile(false);
  let thorough: ValidateFunction | undefined;
  const extra: Check | undefined = Reflect.get(schema, EXTRA_CHECK);
  const check: Check = (value) => {
    if (quick(value)) return extra?.(value);
    current.firstFault = describeFaults(quick);
    thorough ??= compile(true);
    return sizeOf(value) <= MOST_CHARS_SEARCHED && !thorough(value) ? describeFaults(thorough) : current.firstFault;
  };
  // Only a pattern, or references that loop or multiply, can make a schema take more than linear time.
  const hasManyReferences = JSON.stringify(rest).split('"$ref"').length - 1 > MOST_UNTIMED_REFERENCES;
  if (!hasPatterns && !hasManyReferences && !isRecursive(rest)) return check;

  thorough = compile(true);
  const { withoutStalling } = await import("./time-limit.ts");
  return async (value) => {
    const progress: Progress = {};
    const work = (): ReturnType<Check> => {
      current = Object.assign(progress, { testing: undefined });
      return check(value);
    };
    try {
      const done = await withoutStalling(work, () => sizeOf(value));
      return done ? await done.result : describeUnfinished(value, progress, "takes too long");
    } catch (error) {
      if (error instanceof RangeError && progress.testing) return describeUnfinished(value, progress, "is too long");
      throw error;
    } finally {
      current = {};
    }
  };
}

function sizeOf(value: unknown): number {
  return (JSON.stringify(value) ?? "").length;
}

function describeUnfinished(value: unknown, { firstFault, testing }: Progress, problem: string): string {
  if (firstFault) return firstFault;
  if (!testing) return `the value ${problem} to check against its schema`;
  const path = pathTo(testing.text, value);
  return `${path?.length ? `"${path.join(".")}"` : "the value"} ${problem} to check against pattern "${testing.pattern}"`;
}

function pathTo(text: string, value: unknown): string[] | undefined {
  if (typeof value !== "object" || value === null) return value === text ? [] : undefined;
  for (const key in value) {
    const rest = pathTo(text, Reflect.get(value, key));
    if (rest) return [key, ...rest];
  }
  return undefined;
}

function describeFaults({ errors }: ValidateFunction): string {
  return (errors ?? []).slice(0, MOST_FAULTS_NAMED).map(describeFault).join("; ");
}

function describeFault({ instancePath, keyword, params, message }: ErrorObject): string {
  const path = instancePath.split("/").slice(1);
  const field = (...more: string[]): string => `"${[...path, ...more].join(".")}"`;
  if (keyword === "required") return `${field(params.missingProperty)} is required`;
  if (keyword === "additionalProperties") return `${field(params.additionalProperty)} is not a known field`;
  const subject = path.length > 0 ? field() : "the value";
  if (keyword === "enum") return `${subject} must be one of ${JSON.stringify(params.allowedValues)}`;
  return `${subject} ${message}`;
}

/** The check for a schema, compiled once for each schema object. */
export type SchemaChecks = (schema: JsonSchema) => Promise<Check>;
