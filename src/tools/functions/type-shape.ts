import type * as t from "@babel/types";
import { AgentServeError } from "../../base/errors.ts";
import { constantOf, enumOf, namedConstant } from "./constant.ts";
import { docOf } from "./doc-comment.ts";
import {
  described,
  fieldsOf,
  GLOBAL_TYPES,
  literalShape,
  objectShape,
  type Shape,
  type ShapeField,
  unionShape,
} from "./shapes.ts";
import { type Declaration, nameOf, type SourceFile } from "./source-file.ts";

export interface Scope {
  readonly file: SourceFile;
  /** Whose type this is, for errors: `"when" of remind`. */
  readonly subject: string;
  readonly typeArguments: ReadonlyMap<string, Shape>;
  /** The declarations that are being expanded. */
  readonly within: readonly t.Node[];
}

const KEYWORDS: Readonly<Record<string, Shape>> = {
  TSStringKeyword: { type: "string" },
  TSNumberKeyword: { type: "number" },
  TSBooleanKeyword: { type: "boolean" },
  TSNullKeyword: { type: "null" },
  TSObjectKeyword: { type: "object" },
  TSAnyKeyword: {},
  TSUnknownKeyword: {},
};

export function inexpressible(what: string, node: t.Node, { file, subject }: Scope): AgentServeError {
  return new AgentServeError("invalid_card", `${subject} uses ${what}, which cannot be turned into a JSON Schema.`, {
    place: `${file.path}:${node.loc?.start.line}`,
    hint: "Use strings, numbers, booleans, literals, arrays and plain objects, or give a schema with defineTool.",
  });
}

export function shapeOf(node: t.TSType, scope: Scope): Shape {
  const shape = KEYWORDS[node.type] ?? compoundShape(node, scope);
  if (shape) return shape;
  const kind = node.type.replace(/^TS|Keyword$|Type$/g, "").replace(/\B(?<!Big)[A-Z]/g, " $&");
  throw inexpressible(`a type of the kind "${kind.toLowerCase()}"`, node, scope);
}

/** For a type that `shapeOf` has taken, and so is not recursive. */
export function admitsUndefined(node: t.TSType | undefined, file: SourceFile): boolean {
  if (node?.type === "TSUnionType") return node.types.some((member) => admitsUndefined(member, file));
  if (node?.type !== "TSTypeReference") return node?.type === "TSUndefinedKeyword";
  return file
    .local(nameOf(node.typeName) ?? "")
    .some(
      (alias) => alias.node.type === "TSTypeAliasDeclaration" && admitsUndefined(alias.node.typeAnnotation, alias.file),
    );
}

function compoundShape(node: t.TSType, scope: Scope): Shape | undefined {
  const of = (inner: t.TSType): Shape => shapeOf(inner, scope);
  switch (node.type) {
    case "TSParenthesizedType":
      return of(node.typeAnnotation);
    case "TSLiteralType":
      return valuesShape([constantOf(node.literal, scope.file)]);
    case "TSArrayType":
      return { type: "array", items: of(node.elementType) };
    case "TSTupleType":
      if (node.elementTypes.some((each) => each.type === "TSOptionalType" || ("optional" in each && each.optional))) {
        throw inexpressible("a tuple with an optional member", node, scope);
      }
      return tupleShape(
        node.elementTypes.map((each) => of(each.type === "TSNamedTupleMember" ? each.elementType : each)),
      );
    case "TSUnionType":
      return unionShape(node.types.filter(({ type }) => type !== "TSUndefinedKeyword").map(of));
    case "TSIntersectionType":
      return intersectionShape(node.types.map(of));
    case "TSTypeLiteral":
      return membersShape(node.members, scope);
    case "TSTypeOperator": {
      if (node.operator === "readonly") return of(node.typeAnnotation);
      const keyed = queried(node.typeAnnotation, scope) ?? of(node.typeAnnotation).properties;
      return valuesShape(Object.keys(keyed ?? {}));
    }
    case "TSIndexedAccessType":
      return indexedShape(node, scope);
    case "TSTypeReference":
      return namedShape(node.typeName, node.typeParameters?.params ?? [], scope);
    case "TSImportType": {
      const name = (node.qualifier && nameOf(node.qualifier)) ?? "";
      return declaredShape(scope.file.imported({ from: node.argument.value, name }), [], scope);
    }
    default:
      return undefined;
  }
}

function valuesShape(values: readonly unknown[]): Shape | undefined {
  const arePlain = values.length > 0 && values.every((value) => value !== undefined && Object(value) !== value);
  return arePlain ? unionShape(values.map(literalShape)) : undefined;
}

/** `items` is for the providers that know no `prefixItems`. */
function tupleShape(members: readonly Shape[]): Shape {
  const distinct = [...new Map(members.map((member) => [JSON.stringify(member), member])).values()];
  const size = { minItems: members.length, maxItems: members.length };
  return { type: "array", ...(distinct.length > 1 && { prefixItems: members }), items: unionShape(distinct), ...size };
}

function intersectionShape(parts: readonly Shape[]): Shape | undefined {
  if (parts.some(({ type }) => type !== "object")) return undefined;
  return objectShape(parts.flatMap(fieldsOf), parts.find((part) => part.additionalProperties)?.additionalProperties);
}

/** The value that `typeof NAME` speaks of. */
function queried(node: t.TSType, scope: Scope): object | undefined {
  if (node.type === "TSParenthesizedType") return queried(node.typeAnnotation, scope);
  return node.type === "TSTypeQuery" ? Object(namedConstant(nameOf(node.exprName) ?? "", scope.file)) : undefined;
}

function indexedShape({ objectType, indexType }: t.TSIndexedAccessType, scope: Scope): Shape | undefined {
  const keys = shapeOf(indexType, scope).enum?.map(String);
  const constant = queried(objectType, scope);
  const select = <T>(from: Readonly<Record<string, T>>): T[] =>
    Object.entries(from).flatMap(([key, value]) => (!keys || keys.includes(key) ? [value] : []));
  if (constant) return valuesShape(select({ ...constant }));
  const { items, properties } = shapeOf(objectType, scope);
  return items ?? (properties && unionShape(select(properties)));
}

function membersShape(members: readonly t.TSTypeElement[], scope: Scope): Shape {
  const fields: ShapeField[] = [];
  let others: Shape | undefined;
  for (const member of members) {
    const type = member.typeAnnotation?.typeAnnotation;
    const name = member.type === "TSPropertySignature" && !member.computed ? nameOf(member.key) : undefined;
    if (member.type !== "TSIndexSignature" && name === undefined) throw inexpressible("a method", member, scope);
    const shape = described(type ? shapeOf(type, scope) : {}, docOf(member).description);
    const optional = ("optional" in member && member.optional) || admitsUndefined(type, scope.file);
    if (name === undefined) others = shape;
    else fields.push({ name, shape, optional });
  }
  return objectShape(fields, others);
}

function namedShape(id: t.TSEntityName, params: readonly t.TSType[], scope: Scope): Shape {
  const written = (part: t.TSEntityName): string =>
    part.type === "Identifier" ? part.name : `${written(part.left)}.${part.right.name}`;
  const name = written(id);
  const declarations = scope.file.local(name);
  if (declarations.some(({ node }) => scope.within.includes(node))) {
    throw inexpressible(`the recursive type ${name}`, id, scope);
  }
  const builtIn = Object.hasOwn(GLOBAL_TYPES, name) ? GLOBAL_TYPES[name] : undefined;
  const args = builtIn || declarations.length > 0 ? params.map((each) => shapeOf(each, scope)) : [];
  const shape = scope.typeArguments.get(name) ?? declaredShape(declarations, args, scope) ?? builtIn?.(...args);
  if (!shape) throw inexpressible(`the type ${name}`, id, scope);
  return shape;
}

/** Interfaces of one name add up. */
function declaredShape(declarations: readonly Declaration[], args: Shape[], outer: Scope): Shape | undefined {
  const parts = declarations.flatMap(({ file, node }): Shape | Shape[] => {
    if (node.type === "TSEnumDeclaration") return valuesShape(Object.values(enumOf(node, file) ?? {})) ?? [];
    if (node.type !== "TSTypeAliasDeclaration" && node.type !== "TSInterfaceDeclaration") return [];
    const typeArguments = new Map<string, Shape>();
    const scope = { ...outer, file, typeArguments, within: [...outer.within, node] };
    for (const [index, { name, default: preset }] of (node.typeParameters?.params ?? []).entries()) {
      typeArguments.set(name, args[index] ?? (preset ? shapeOf(preset, scope) : {}));
    }
    if (node.type === "TSTypeAliasDeclaration") return shapeOf(node.typeAnnotation, scope);
    const bases = (node.extends ?? []).map(({ expression, typeParameters }) =>
      namedShape(expression, typeParameters?.params ?? [], scope),
    );
    return [...bases, membersShape(node.body.body, scope)];
  });
  return parts.length > 1 ? intersectionShape(parts) : parts[0];
}
