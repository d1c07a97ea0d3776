import { isSafeNumber, parse } from "lossless-json";
import { isJsonObject, type JsonObject, type JsonSchema, propertiesOf } from "../../base/json.ts";

export interface FormField {
  readonly name: string;
  readonly schema: JsonSchema;
  readonly required: boolean;
  readonly takesNull: boolean;
  readonly kind: "choice" | "text" | "number" | "lines" | "json";
  readonly choices: readonly { readonly value: unknown; readonly label: string }[];
}

const YES_OR_NO = [
  { value: true, label: "Yes" },
  { value: false, label: "No" },
];

/** A control for each property. What no simple control can hold is typed as JSON. */
export function fieldsOf(schema: JsonSchema): FormField[] {
  const required = Array.isArray(schema.required) ? schema.required : [];
  return Object.entries(propertiesOf(schema)).map(([name, written]) => {
    const given = isJsonObject(written) ? written : {};
    const property = resolved(withoutNull(given), schema);
    const takesNull = variantsOf(given).some((variant) => variant?.type === "null");
    const choices = choicesOf(property);
    const kind = choices.length > 0 ? "choice" : kindOf(property);
    return { name, schema: property, required: required.includes(name), takesNull, kind, choices };
  });
}

/** What has been typed or picked, by field. A choice is its JSON, so it stays the same if the list changes. */
export type FormTexts = Readonly<Record<string, string>>;

/** The text of the field's control. Until it is touched, that is its default. */
export function textOf({ name, kind, schema: { default: value } }: FormField, texts: FormTexts): string {
  if (Object.hasOwn(texts, name)) return texts[name] ?? "";
  if (value === undefined || value === null) return "";
  if (kind === "lines" && Array.isArray(value)) return value.join("\n");
  return kind === "json" || kind === "choice" ? JSON.stringify(value) : String(value);
}

/** Each throws what is wrong with the text. */
const READERS: Record<FormField["kind"], (text: string, field: FormField) => unknown> = {
  choice(text, { choices }) {
    const choice = choices.find(({ value }) => JSON.stringify(value) === text);
    if (!choice) throw new Error(`${text} is no longer one of the choices.`);
    return choice.value;
  },
  text: (text) => text,
  number: (text) => exactNumber(text.trim().replace(/^\+/, "")),
  lines: (text) => text.split(/\r?\n/).filter((line) => line.trim()),
  json(text) {
    try {
      // The library would take a key named __proto__ for the prototype.
      parse(text, null, exactNumber);
      return JSON.parse(text);
    } catch (error) {
      throw error instanceof SyntaxError ? new Error(`This is not valid JSON: ${error.message}.`) : error;
    }
  },
};

function exactNumber(digits: string): number {
  if (!/^-?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i.test(digits)) throw new Error("Enter a number, such as 12 or 0.5.");
  if (!isSafeNumber(digits)) throw new Error(`${digits} has too many digits to be sent exactly.`);
  return Number(digits);
}

/** The values to send, and what is wrong with each field that has none. */
export function readFields(
  fields: readonly FormField[],
  texts: FormTexts,
): { values: JsonObject; faults: Map<string, string> } {
  const faults = new Map<string, string>();
  const values = fields.flatMap((field) => {
    try {
      const value = valueIn(field, textOf(field, texts));
      return value === undefined ? [] : [[field.name, value]];
    } catch (error) {
      faults.set(field.name, (error as Error).message);
      return [];
    }
  });
  return { values: Object.fromEntries(values), faults };
}

/** A field that is left out gets its default, so one that was emptied has to say so. */
function valueIn(field: FormField, text: string): unknown {
  const { kind, required, takesNull, schema } = field;
  const hasDefault = schema.default !== undefined && schema.default !== null;
  const isText = kind === "text" || kind === "lines";
  if ((isText ? text : text.trim()) !== "" || (isText && hasDefault)) return READERS[kind](text, field);
  if (takesNull && (hasDefault || required)) return null;
  if (hasDefault) throw new Error(`This needs a value. Left empty, it would be ${JSON.stringify(schema.default)}.`);
  if (required) throw new Error("This needs a value.");
  return undefined;
}

/** Sorts the server's refusal, such as `…: "days" must be <= 7; "tags.0" must be string.`, by the fields that it names. */
export function faultsIn(refusal: string, fields: readonly FormField[]): { faults: Map<string, string>; rest: string } {
  const faults = new Map<string, string>();
  const others = refusal
    .replace(/^[^"]*: (?=")/, "")
    .split(/; (?="|the value )/)
    .filter((fault) => {
      const field = fields.find(({ name }) => fault.startsWith(`"${name}"`) || fault.startsWith(`"${name}.`));
      if (field) faults.set(field.name, `${faults.get(field.name) ?? ""} ${fault.replace(/\.?$/, ".")}`.trim());
      return !field;
    });
  return { faults, rest: faults.size === 0 ? refusal : others.join("; ") };
}

/** Both spellings of "optional" that schema generators use. */
function variantsOf({ anyOf, type }: JsonSchema): (JsonSchema | undefined)[] {
  return Array.isArray(type) ? type.map((each) => ({ type: each })) : Array.isArray(anyOf) ? anyOf : [];
}

function withoutNull(schema: JsonSchema): JsonSchema {
  const [only, ...others] = variantsOf(schema).filter((variant) => variant?.type !== "null");
  return isJsonObject(only) && others.length === 0 ? { ...schema, ...only } : schema;
}

/** Pydantic and zod keep an enum that has a name among the definitions. */
function resolved(property: JsonSchema, root: JsonSchema): JsonSchema {
  const [, section, name] = /^#\/(\$defs|definitions)\/([^/]+)$/.exec(String(property.$ref)) ?? [];
  return section && name ? { ...Object(root[section])[name], title: undefined, ...property } : property;
}

function choicesOf({ enum: values, oneOf, anyOf, type }: JsonSchema): FormField["choices"] {
  const options = oneOf ?? anyOf;
  if (Array.isArray(values)) return values.map((value) => ({ value, label: String(value) }));
  if (Array.isArray(options) && options.every((option) => option?.const !== undefined)) {
    return options.map((option) => ({ value: option.const, label: String(option.title ?? option.const) }));
  }
  return type === "boolean" ? YES_OR_NO : [];
}

/** A property that has none of these takes any value, and a person who fills it in means text. */
const SHAPES = ["type", "properties", "items", "const", "anyOf", "oneOf", "allOf", "$ref"];

function kindOf(property: JsonSchema): FormField["kind"] {
  const { type, items, default: value = "" } = property;
  if (type === "string" || (typeof value === "string" && !SHAPES.some((shape) => shape in property))) return "text";
  if (type === "number" || type === "integer") return "number";
  return type === "array" && isJsonObject(items) && items.type === "string" ? "lines" : "json";
}
