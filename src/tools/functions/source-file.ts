import { readFileSync } from "node:fs";
import { type ParserPlugin, parse } from "@babel/parser";
import type * as t from "@babel/types";
import { AgentServeError, messageOf } from "../../base/errors.ts";
import { resolveImport } from "../load-module.ts";
import { type Doc, docOf, objectTextOf, parseDoc, typeTextOf } from "./doc-comment.ts";

/** What a top-level name stands for. A type and a value may share a name. */
export interface Declaration {
  readonly file: SourceFile;
  readonly node: t.Node;
  /** The statement, which carries the doc comment. */
  readonly statement: t.Node;
  /** Whether a type is written on its variable, or in a cast. */
  readonly isTyped?: boolean;
}

interface Link {
  /** Unset: the name is this file's own. */
  readonly from?: string | undefined;
  readonly name: string;
}

export function nameOf(key: t.Node): string | undefined {
  if (key.type === "Identifier") return key.name;
  return key.type === "StringLiteral" || key.type === "NumericLiteral" ? String(key.value) : undefined;
}

/** The top-level names of a module, followed through its relative imports. */
export class SourceFile {
  readonly path: string;
  readonly #text: string;
  readonly #comments: readonly t.Comment[];
  readonly #files: Map<string, SourceFile>;
  readonly #declared = new Map<string, Declaration[]>();
  readonly #imports = new Map<string, Link>();
  readonly #exports = new Map<string, Link>();
  readonly #exportsAllOf: string[] = [];
  readonly #typedefs = new Map<string, () => t.Node>();

  constructor(path: string, text = readFileSync(path, "utf8"), files = new Map<string, SourceFile>()) {
    this.path = path;
    this.#files = files.set(path, this);
    const plugins: ParserPlugin[] = ["typescript", "decorators-legacy"];
    const { program, comments } = parse(text, { sourceType: "module", plugins, errorRecovery: true });
    for (const statement of program.body) this.#index(statement, statement);
    this.#text = text;
    this.#comments = comments ?? [];
    for (const comment of this.#comments) this.#indexTypedef(comment);
  }

  /** By position, as the parser loses the comment on an async arrow's first parameter. */
  docBefore({ start }: t.Node): Doc {
    const comment = this.#comments.findLast(({ end = 0 }) => end <= (start ?? 0));
    const isNext = comment && this.#text.slice(comment.end, start ?? 0).trim() === "";
    return docOf({ leadingComments: isNext ? [comment] : [] });
  }

  local(name: string): Declaration[] {
    const typedef = this.#typedefs.get(name)?.();
    if (typedef) return [{ file: this, node: typedef, statement: typedef }];
    const link = this.#imports.get(name);
    return this.#declared.get(name) ?? (link ? this.imported(link) : []);
  }

  exported(name: string, seen = new Set<SourceFile>()): Declaration[] {
    const link = this.#exports.get(name);
    if (link) return link.from ? this.imported(link) : this.local(link.name);
    if (this.#typedefs.has(name)) return this.local(name);
    if (seen.has(this)) return [];
    seen.add(this);
    return this.#exportsAllOf.flatMap((from) => this.#open(from)?.exported(name, seen) ?? []);
  }

  imported({ from = "", name }: Link): Declaration[] {
    return this.#open(from)?.exported(name) ?? [];
  }

  /** A type that was written in a doc comment at this line. */
  parseType(text: string, line = 1): t.TSTypeAliasDeclaration {
    try {
      const { program } = parse(`type T = ${text}`, { plugins: ["typescript"], startLine: line });
      return program.body[0] as t.TSTypeAliasDeclaration;
    } catch (cause) {
      throw new AgentServeError("invalid_card", `The doc comment's type is not valid: ${messageOf(cause)}.`, {
        place: `${this.path}:${line}`,
        hint: "Write it in TypeScript's syntax.",
      });
    }
  }

  #open(from: string): SourceFile | undefined {
    const path = from.startsWith(".") ? resolveImport(from, this.path) : undefined;
    return path ? (this.#files.get(path) ?? new SourceFile(path, undefined, this.#files)) : undefined;
  }

  #declare(name: string, node: t.Node, statement: t.Node, isTyped = false): void {
    this.#declared.set(name, [...(this.#declared.get(name) ?? []), { file: this, node, statement, isTyped }]);
    if (statement.type === "ExportNamedDeclaration") this.#exports.set(name, { name });
  }

  #index(node: t.Node, statement: t.Statement): void {
    switch (node.type) {
      case "ImportDeclaration":
        for (const specifier of node.specifiers) {
          const name = specifier.type === "ImportSpecifier" ? nameOf(specifier.imported) : undefined;
          this.#imports.set(specifier.local.name, { from: node.source.value, name: name ?? "default" });
        }
        return;
      case "ExportNamedDeclaration":
        for (const specifier of node.specifiers.filter((each) => each.type === "ExportSpecifier")) {
          this.#exports.set(nameOf(specifier.exported) ?? "", { from: node.source?.value, name: specifier.local.name });
        }
        if (node.declaration) this.#index(node.declaration, statement);
        return;
      case "ExportDefaultDeclaration":
        this.#declare("default", node.declaration, statement);
        this.#exports.set("default", { name: "default" });
        return;
      case "ExportAllDeclaration":
        this.#exportsAllOf.push(node.source.value);
        return;
      case "VariableDeclaration":
        for (const { id, init } of node.declarations) {
          const isTyped = "typeAnnotation" in id && Boolean(id.typeAnnotation);
          if (init) this.#declare(nameOf(id) ?? "", init, statement, isTyped || unwrapped(init) !== init);
        }
        return;
      case "ExpressionStatement":
        if (node.expression.type === "AssignmentExpression") this.#indexCommonJs(node.expression, statement);
        return;
      default:
        if ("id" in node && node.id?.type === "Identifier") this.#declare(node.id.name, node, statement);
    }
  }

  #indexCommonJs({ left, right }: t.AssignmentExpression, statement: t.Node): void {
    const dotted = (node: t.Node): string =>
      node.type === "MemberExpression" ? `${dotted(node.object)}.${dotted(node.property)}` : (nameOf(node) ?? "");
    const [target, field] = /^(?:module\.)?exports(?:\.(.+))?$/.exec(dotted(left)) ?? [];
    if (!target) return;
    const add = (name: string, node: t.Node, documented: t.Node): void => {
      this.#declare(`exports.${name}`, node, documented);
      this.#exports.set(name, { name: `exports.${name}` });
    };
    add(field ?? "default", right, statement);
    for (const property of !field && right.type === "ObjectExpression" ? right.properties : []) {
      if (property.type === "SpreadElement") continue;
      add(nameOf(property.key) ?? "", property.type === "ObjectMethod" ? property : property.value, property);
    }
  }

  #indexTypedef(comment: t.Comment): void {
    if (!comment.value.includes("@typedef")) return;
    const { tags } = parseDoc(comment);
    for (const [index, typedef] of tags.entries()) {
      if (typedef.tag !== "typedef") continue;
      const after = tags.slice(index + 1);
      const end = after.findIndex(({ tag }) => tag === "typedef");
      const fields = (end < 0 ? after : after.slice(0, end)).filter(({ tag }) => tag.startsWith("prop"));
      const text = objectTextOf("", fields) ?? typeTextOf(typedef, []);
      // Parsed once, since a recursive type is known by its node, and late, since most are no tool's.
      let parsed: t.Node | undefined;
      this.#typedefs.set(typedef.name, () => {
        parsed ??= this.parseType(text, comment.loc?.start.line);
        return parsed;
      });
    }
  }
}

/** The function that declarations lead to, through names and casts, with the first doc comment on the way. */
export function functionIn(declarations: readonly Declaration[]): (Declaration & { node: t.Function }) | undefined {
  // The comment of an overloaded function is on its first signature.
  const overload = declarations.find(({ node }) => node.type === "TSDeclareFunction")?.statement;
  for (const { file, node, statement, isTyped } of declarations) {
    const inner = unwrapped(node);
    const found = isFunction(inner)
      ? { file, node: inner, statement, isTyped }
      : inner.type === "Identifier" && functionIn(file.local(inner.name));
    const documented = [statement, overload].find((each) => each && docOf(each).description);
    if (found) return { ...found, statement: documented ?? found.statement };
  }
  return undefined;
}

export function unwrapped(node: t.Node): t.Node {
  return node.type === "TSAsExpression" || node.type === "TSSatisfiesExpression" ? unwrapped(node.expression) : node;
}

function isFunction(node: t.Node): node is t.Function {
  return ["FunctionDeclaration", "FunctionExpression", "ArrowFunctionExpression", "ObjectMethod"].includes(node.type);
}
