import type { ErrorObject, ValidateFunction } from "ajv";
import type { JsonSchema } from "./json.ts";

/** Fills the schema's defaults into `value`, and says what is wrong with it, naming each field. */
export type Check = (value: unknown) => string | undefined;

/** A schema made in code may carry a `Check` under this key, for what JSON Schema cannot say. */
export const EXTRA_CHECK: unique symbol = Symbol.for("agent-serve.check");

const MOST_FAULTS_NAMED = 8;
/** Of a larger value only the first fault is named: a list of them all can take a hundred times its memory. */
const MOST_CHARS_SEARCHED = 20_000;

/** Throws if the schema is not valid. Compiling is slow: keep the result. */
export async function compileSchema(schema: JsonSchema): Promise<Check> {
  const { newValidator } = await import("./json-schema-validator.ts");
  const { $schema, ...rest } = schema;
  const compile = (allErrors: boolean): ValidateFunction =>
    newValidator(String($schema ?? ""), allErrors).compile(rest);
  const quick = compile(false);
  let thorough: ValidateFunction | undefined;
  const extra: Check | undefined = Reflect.get(schema, EXTRA_CHECK);
  return (value) => {
    if (quick(value)) return extra?.(value);
    thorough ??= compile(true);
    const isSmall = (JSON.stringify(value) ?? "").length <= MOST_CHARS_SEARCHED;
    const { errors } = isSmall && !thorough(value) ? thorough : quick;
    return (errors ?? []).slice(0, MOST_FAULTS_NAMED).map(describeFault).join("; ");
  };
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
