import type { GbnfJsonSchema } from "node-llama-cpp";
import { isJsonObject, type JsonObject, type JsonSchema } from "../../base/json.ts";
import { follow, variantsOf } from "../tool-schemas.ts";

const ANYTHING = {
  oneOf: [
    { type: ["string", "number", "boolean", "null"] },
    { type: "object", additionalProperties: true },
    { type: "array" },
  ],
};

const FORMATS = new Set<unknown>(["date", "time", "date-time"]);

/**
 * A schema in the dialect from which node-llama-cpp makes a grammar. There every field is required and whatever it
 * does not know becomes null, so an optional field is made nullable, and the unknown is allowed to be anything.
 */
export function grammarSchema(root: JsonSchema): GbnfJsonSchema {
  function convert(given: unknown, trail: readonly unknown[]): JsonObject {
    if (!isJsonObject(given) || trail.includes(given)) return ANYTHING;
    const inner = (member: unknown): JsonObject => convert(member, [...trail, given]);
    return { ...shapeOf(given, inner), description: given.description };
  }

  function shapeOf(schema: JsonSchema, inner: (member: unknown) => JsonObject): JsonObject {
    const { type = schema.properties && "object", $ref, anyOf, oneOf, allOf, format, items, minItems } = schema;
    const branches = anyOf ?? oneOf;
    if (typeof $ref === "string") return inner(follow($ref, root));
    if ("const" in schema) return { const: schema.const };
    if (Array.isArray(schema.enum)) return { enum: schema.enum };
    if (Array.isArray(type)) return { oneOf: type.map((one) => shapeOf({ ...schema, type: one }, inner)) };
    if (Array.isArray(branches) && !schema.properties) return { oneOf: branches.map(inner) };
    if (Array.isArray(allOf) && !type) return inner(allOf[0]);
    if (type === "array") return { type, items: inner(items), minItems };
    if (type === "object") return objectOf(schema, inner);
    return type ? { type, format: FORMATS.has(format) ? format : undefined } : ANYTHING;
  }

  return convert(root, []) as GbnfJsonSchema;
}

function objectOf(schema: JsonSchema, inner: (member: unknown) => JsonObject): JsonObject {
  if (!isJsonObject(schema.properties))
    return { type: "object", additionalProperties: inner(schema.additionalProperties) };
  const fields = Object.entries(schema.properties).map(([name, member]) => {
    const field = inner(member);
    return [
      name,
      isRequired(schema, name) ? field : { oneOf: [field, { type: "null" }], description: field.description },
    ];
  });
  return { type: "object", properties: Object.fromEntries(fields) };
}

function isRequired({ required }: JsonSchema, name: string): boolean {
  return Array.isArray(required) && required.includes(name);
}

/** Takes out the nulls that stand for optional fields. */
export function withoutStandIns(value: unknown, root: JsonSchema): unknown {
  function clean(node: unknown, schemas: readonly unknown[]): unknown {
    const all = schemas.flatMap((schema) => variantsOf(schema, root));
    if (Array.isArray(node))
      return node.map((item) =>
        clean(
          item,
          all.map((schema) => schema.items),
        ),
      );
    if (!isJsonObject(node)) return node;
    const entries = Object.entries(node).flatMap(([name, member]) => {
      const owners = all.filter(({ properties }) => isJsonObject(properties) && Object.hasOwn(properties, name));
      if (member === null && owners.some((owner) => !isRequired(owner, name))) return [];
      return [
        [
          name,
          clean(
            member,
            owners.map((owner) => Object(owner.properties)[name]),
          ),
        ],
      ];
    });
    return Object.fromEntries(entries);
  }

  return clean(value, [root]);
}
