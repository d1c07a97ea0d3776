/** The part of JSON Schema that types turn into. */
export type Shape = {
  readonly type?: string;
  readonly description?: string;
  readonly default?: unknown;
  readonly enum?: readonly unknown[];
  readonly anyOf?: readonly Shape[];
  readonly items?: Shape;
  readonly prefixItems?: readonly Shape[];
  readonly minItems?: number;
  readonly maxItems?: number;
  readonly properties?: Readonly<Record<string, Shape>>;
  readonly required?: readonly string[];
  readonly additionalProperties?: Shape;
};

export interface ShapeField {
  readonly name: string;
  readonly shape: Shape;
  readonly optional: boolean;
}

export function objectShape(fields: readonly ShapeField[], additionalProperties?: Shape): Shape {
  const byName = [...new Map(fields.map((field) => [field.name, field])).values()];
  const required = byName.filter(({ optional }) => !optional).map(({ name }) => name);
  return {
    type: "object",
    properties: Object.fromEntries(byName.map(({ name, shape }) => [name, shape])),
    ...(required.length > 0 && { required }),
    ...(additionalProperties && { additionalProperties }),
  };
}

export function fieldsOf({ properties = {}, required = [] }: Shape): ShapeField[] {
  return Object.entries(properties).map(([name, shape]) => ({ name, shape, optional: !required.includes(name) }));
}

export function described(shape: Shape, description: string | undefined): Shape {
  return description ? { ...shape, description } : shape;
}

export function literalShape(value: unknown): Shape {
  return value === null ? { type: "null" } : { type: typeof value, enum: [value] };
}

/** Literals of one type become one enum. */
export function unionShape(members: readonly Shape[]): Shape {
  const merged: Shape[] = [];
  for (const member of members.flatMap((each) => each.anyOf ?? [each])) {
    const index = member.enum ? merged.findIndex((other) => other.enum && other.type === member.type) : -1;
    const values = [...new Set([...(merged[index]?.enum ?? []), ...(member.enum ?? [])])];
    if (index < 0) merged.push(member);
    else merged[index] = { ...merged[index], enum: values };
  }
  return merged.length === 1 && merged[0] ? merged[0] : { anyOf: merged };
}

/** What a default value says about a parameter with no type. */
export function shapeOfValue(value: unknown): Shape {
  if (Array.isArray(value)) return { type: "array", items: shapeOfValue(value[0]) };
  return value === undefined || value === null ? {} : { type: typeof value };
}

const reshaped = (shape: Shape, change: (fields: ShapeField[]) => ShapeField[]): Shape | undefined =>
  shape.properties && objectShape(change(fieldsOf(shape)), shape.additionalProperties);

const arrayOf = (items: Shape = {}): Shape => ({ type: "array", items });

/** TypeScript's own named types. One that returns nothing cannot be expressed with these arguments. */
export const GLOBAL_TYPES: Readonly<Record<string, (...args: Shape[]) => Shape | undefined>> = {
  String: () => ({ type: "string" }),
  Number: () => ({ type: "number" }),
  Boolean: () => ({ type: "boolean" }),
  Object: () => ({ type: "object" }),
  Array: arrayOf,
  ReadonlyArray: arrayOf,
  Readonly: (shape) => shape,
  NonNullable: (shape) => unionShape((shape.anyOf ?? [shape]).filter(({ type }) => type !== "null")),
  Record: (keys, shape) =>
    keys.enum
      ? objectShape(keys.enum.map((key) => ({ name: String(key), shape, optional: false })))
      : { type: "object", additionalProperties: shape },
  Partial: (shape) => reshaped(shape, (fields) => fields.map((field) => ({ ...field, optional: true }))),
  Required: (shape) => reshaped(shape, (fields) => fields.map((field) => ({ ...field, optional: false }))),
  Pick: (shape, keys) => reshaped(shape, (fields) => fields.filter(({ name }) => keys.enum?.includes(name))),
  Omit: (shape, keys) => reshaped(shape, (fields) => fields.filter(({ name }) => !keys.enum?.includes(name))),
};
