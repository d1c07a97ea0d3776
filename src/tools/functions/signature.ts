import type * as t from "@babel/types";
import { AgentServeError } from "../../base/errors.ts";
import type { JsonObject, JsonSchema } from "../../base/json.ts";
import type { ModuleRef } from "../../project/cards/card.ts";
import type { ToolCallContext } from "../define-tool.ts";
import { constantOf, namedConstant } from "./constant.ts";
import { type DocTag, docOf, typeTextOf } from "./doc-comment.ts";
import { described, fieldsOf, objectShape, type Shape, type ShapeField, shapeOfValue } from "./shapes.ts";
import { type Declaration, functionIn, nameOf, SourceFile } from "./source-file.ts";
import { admitsUndefined, inexpressible, type Scope, shapeOf } from "./type-shape.ts";

/** What a function's source says of how to call it. */
export interface Signature {
  readonly description: string;
  readonly inputSchema: JsonSchema;
  argumentsFor(input: JsonObject, context: ToolCallContext): unknown[];
}

interface Parameter extends ShapeField {
  readonly kind: "value" | "rest" | "context";
}

export function signatureOfExport({ path, exportName }: ModuleRef): Signature {
  return signatureOf(new SourceFile(path).exported(exportName), exportName, path);
}

/** From the text of a running function, which has names and defaults but no types. */
export function signatureOfFunction(text: string, name: string, place: string): Signature {
  const parsed = (source: string): Declaration[] => {
    try {
      return new SourceFile(place, source).exported("default");
    } catch {
      return [];
    }
  };
  return signatureOf(parsed(`export default (${text})`), name, place);
}

function signatureOf(declarations: readonly Declaration[], owner: string, place: string): Signature {
  const found = functionIn(declarations);
  if (!found) {
    throw new AgentServeError("invalid_card", `The parameters of "${owner}" are not written out.`, {
      place,
      hint: "Use a function declaration or an arrow function, or give a schema with defineTool.",
    });
  }
  const { description, tags } = docOf(found.statement);
  const paramTags = tags.filter(({ tag }) => ["param", "arg", "argument"].includes(tag));
  const parameters = found.node.params
    .filter((node) => nameOf(node) !== "this")
    .map((node, index) => parameterOf(node, index, paramTags, found, owner));
  const fields = parameters.filter(({ kind }) => kind !== "context");
  const whole = fields.length === 1 && fields[0]?.shape.properties ? fields[0].shape : undefined;
  return {
    description,
    inputSchema: objectShape(whole ? fieldsOf(whole) : fields, whole?.additionalProperties),
    argumentsFor: (input, context) =>
      parameters.flatMap(({ name, kind }) => {
        if (kind === "context") return [context];
        const value = whole ? input : Object.hasOwn(input, name) ? input[name] : undefined;
        return kind === "rest" ? (value ?? []) : [value];
      }),
  };
}

function parameterOf(
  node: t.Node,
  index: number,
  tags: readonly DocTag[],
  { file, isTyped }: Declaration,
  owner: string,
): Parameter {
  const target = node.type === "AssignmentPattern" ? node.left : node;
  const ownName = nameOf(target.type === "RestElement" ? target.argument : target);
  const topTags = tags.filter((tag) => !tag.name.includes("."));
  const keys =
    target.type === "ObjectPattern" ? target.properties.map((each) => "key" in each && nameOf(each.key)) : [];
  const tag = ownName
    ? topTags.find(({ name }) => name === ownName)
    : [topTags[index]].find((candidate) => !keys.includes(candidate?.name));
  const name = ownName ?? tag?.name ?? (index === 0 ? "input" : "options");
  const scope: Scope = { file, subject: `"${name}" of ${owner}`, typeArguments: new Map(), within: [] };
  const written =
    "typeAnnotation" in target && target.typeAnnotation?.type === "TSTypeAnnotation" && target.typeAnnotation;
  const documented = (): t.TSType | undefined =>
    tag?.type
      ? file.parseType(typeTextOf(tag, tags).replace(/^\.\.\.(.+)/s, "($1)[]"), node.loc?.start.line).typeAnnotation
      : undefined;
  const type = written ? written.typeAnnotation : documented();
  if (isContext(type)) return { name, kind: "context", shape: {}, optional: true };
  if (!type && target.type === "ArrayPattern") throw inexpressible("an array pattern with no type", node, scope);
  if (!type && isTyped && (target === node || keys.length > 0)) {
    throw untyped(node, scope, "Write it on the parameter: the type of the whole function is not read.");
  }
  if (!type && index > 0 && keys.length > 0 && keys.every((key) => key === "signal" || key === "progress")) {
    throw untyped(node, scope, "If it is the call's context, give it the type ToolCallContext, or use defineTool.");
  }

  const isRest = target.type === "RestElement";
  const base = type ? shapeOf(type, scope) : isRest ? shapeOfValue([]) : undefined;
  const shape = withFieldDocs(withPattern(base, target, file), ownName ? [`${name}.`] : [`${name}.`, ""], tags);
  const isMarked = ("optional" in target && target.optional) || tag?.optional || admitsUndefined(type, file);
  const field = withDefault({ name, shape, optional: isRest || Boolean(isMarked) }, node, file);
  const description = tag?.description || file.docBefore(node).description;
  return { ...field, shape: described(field.shape, description), kind: isRest ? "rest" : "value" };
}

function untyped(node: t.Node, { file, subject }: Scope, hint: string): AgentServeError {
  const place = `${file.path}:${node.loc?.start.line}`;
  return new AgentServeError("invalid_card", `${subject} needs a type.`, { place, hint });
}

function isContext(type: t.TSType | undefined): boolean {
  const id = type?.type === "TSTypeReference" ? type.typeName : type?.type === "TSImportType" && type.qualifier;
  return Boolean(id && nameOf(id) === "ToolCallContext");
}

function withDefault(field: ShapeField, node: t.Node, file: SourceFile): ShapeField {
  if (node.type !== "AssignmentPattern") return field;
  const value = constantOf(node.right, file);
  // A named default is not shown to the model: it may be a secret.
  const example = node.right.type === "Identifier" ? namedConstant(node.right.name, file) : value;
  const shape = field.shape.anyOf ? field.shape : { ...shapeOfValue(example), ...field.shape };
  return {
    ...field,
    optional: true,
    shape: value === undefined || value === null ? shape : { ...shape, default: value },
  };
}

/** `{ city, days = 3 }` gives the defaults of an object's fields, and the fields too if there is no type. */
function withPattern(shape: Shape | undefined, target: t.Node, file: SourceFile): Shape {
  if (target.type !== "ObjectPattern" || shape?.anyOf) return shape ?? {};
  const known = fieldsOf(shape ?? {});
  const bound = target.properties.flatMap((property) => {
    if (property.type !== "ObjectProperty") return [];
    const name = nameOf(property.key) ?? "";
    const field = known.find((each) => each.name === name) ?? { name, shape: {}, optional: false };
    return [withDefault(field, property.value, file)];
  });
  return objectShape([...known, ...bound], shape?.additionalProperties);
}

function withFieldDocs(shape: Shape, prefixes: readonly string[], tags: readonly DocTag[]): Shape {
  if (!shape.properties) return shape;
  const fields = fieldsOf(shape).map((field) => {
    const tag = tags.find(({ name }) => prefixes.some((prefix) => name === prefix + field.name));
    return { ...field, shape: described(field.shape, tag?.description) };
  });
  return objectShape(fields, shape.additionalProperties);
}
