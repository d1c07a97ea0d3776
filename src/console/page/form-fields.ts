import { isJsonObject, type JsonObject, type JsonSchema, propertiesOf } from "../../base/json.ts";

export interface Field {
  readonly name: string;
  readonly schema: JsonSchema;
  readonly required: boolean;
  readonly kind: "choice" | "text" | "number" | "lines" | "json";
  readonly choices: readonly { readonly value: unknown; readonly label: string }[];
}

const YES_OR_NO = [
  { value: true, label: "Yes" },
  { value: false, label: "No" },
];

/** A control for each property. What no simple control can hold is typed as JSON. */
export function fieldsOf(schema: JsonSchema): Field[] {
  const required = Array.isArray(schema.required) ? schema.required : [];
  return Object.entries(propertiesOf(schema)).map(([name, written]) => {
    const property = resolved(withoutNull(isJsonObject(written) ? written : {}), schema);
    const choices = choicesOf(property);
    const kind = choices.length > 0 ? "choice" : kindOf(property);
    return { name, schema: property, required: required.includes(name), kind, choices };
  });
}

/** The text that the field's control starts with. */
export function initialText({ kind, choices, schema: { default: value } }: Field): string {
  if (value === undefined || value === null) return "";
  if (kind === "choice") return String(choices.findIndex((choice) => choice.value === value));
  if (kind === "lines" && Array.isArray(value)) return value.join("\n");
  return kind === "json" ? JSON.stringify(value) : String(value);
}

const READERS: Record<Field["kind"], (text: string, field: Field) => unknown> = {
  choice: (text, { choices }) => choices[Number(text)]?.value,
  text: (text) => text,
  number: Number,
  lines: (text) => text.split(/\r?\n/).filter((line) => line.trim()),
  json(text, { name }) {
    try {
      return JSON.parse(text);
    } catch {
      throw new Error(`"${name}" is not valid JSON.`);
    }
  },
};

/** Empty controls are left out, so that the server applies its defaults. */
export function readFields(fields: readonly Field[], form: FormData): JsonObject {
  return Object.fromEntries(
    fields.flatMap((field) => {
      const text = String(form.get(controlName(field)) ?? "");
      return text === "" ? [] : [[field.name, READERS[field.kind](text, field)]];
    }),
  );
}

/** Prefixed, because a control named `submit` or `addEventListener` would replace that member of its form. */
export function controlName(field: Field): string {
  return `field:${field.name}`;
}

/** Both spellings of "optional" that schema generators use. */
function withoutNull(schema: JsonSchema): JsonSchema {
  const { anyOf, type } = schema;
  const variants = Array.isArray(type) ? type.map((each) => ({ type: each })) : Array.isArray(anyOf) ? anyOf : [];
  const [only, ...others] = variants.filter((variant) => variant?.type !== "null");
  return isJsonObject(only) && others.length === 0 ? { ...schema, ...only } : schema;
}

/** Pydantic and zod keep an enum that has a name among the definitions. */
function resolved(property: JsonSchema, root: JsonSchema): JsonSchema {
  const [, section, name] = /^#\/(\$defs|definitions)\/([^/]+)$/.exec(String(property.$ref)) ?? [];
  return section && name ? { ...Object(root[section])[name], title: undefined, ...property } : property;
}

function choicesOf({ enum: values, oneOf, anyOf, type }: JsonSchema): Field["choices"] {
  const options = oneOf ?? anyOf;
  if (Array.isArray(values)) return values.map((value) => ({ value, label: String(value) }));
  if (Array.isArray(options) && options.every((option) => option?.const !== undefined)) {
    return options.map((option) => ({ value: option.const, label: String(option.title ?? option.const) }));
  }
  return type === "boolean" ? YES_OR_NO : [];
}

/** A property that has none of these takes any value, and a person who fills it in means text. */
const SHAPES = ["type", "properties", "items", "const", "anyOf", "oneOf", "allOf", "$ref"];

function kindOf(property: JsonSchema): Field["kind"] {
  const { type, items, default: value = "" } = property;
  if (type === "string" || (typeof value === "string" && !SHAPES.some((shape) => shape in property))) return "text";
  if (type === "number" || type === "integer") return "number";
  return type === "array" && isJsonObject(items) && items.type === "string" ? "lines" : "json";
}
