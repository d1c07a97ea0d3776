import { existsSync, readFileSync, statSync } from "node:fs";
import { isBuiltin } from "node:module";
import { basename, dirname, join, posix, relative, resolve, sep } from "node:path";
import { parse } from "@babel/parser";
import type * as t from "@babel/types";
import { AgentServeError, messageOf } from "../../base/errors.ts";
import { isJsonObject, type JsonObject, parseJson } from "../../base/json.ts";
import { realPathOf } from "../../project/files/files.ts";
import type { Problem } from "../../project/project.ts";
import { resolveImport } from "../../tools/load-module.ts";
import { type Contents, filesBelow, foldersUp, isInstalled } from "./contents.ts";

type Place = Pick<Problem, "file" | "line">;

const SCRIPT = /\.[cm]?[jt]sx?$/i;
const PACKAGE_NAME = /^(@[^/]+\/)?[^/]+/;
const NOT_RUN = /\.(map|d\.[cm]?ts|tsbuildinfo)$|^\.(git|env|npmrc|DS_Store)|^node_modules$/;

/** The pack has these whether or not they are installed beside a module. */
const LENT = ["agent-serve", "zod"];

/** Follows the user's modules and scripts to all that they import. */
export class CodeTracer {
  /** The variables that the code reads. */
  readonly variables = new Set<string>();
  readonly warnings: Problem[] = [];
  readonly #contents: Contents;
  readonly #workspace: string;
  readonly #traced = new Set<string>();
  /** The real folder of each package, by its folder in the pack. */
  readonly #packages = new Map<string, string>();

  constructor(contents: Contents, workspace: string) {
    this.#contents = contents;
    this.#workspace = workspace;
  }

  get hasCode(): boolean {
    return this.#traced.size > 0;
  }

  async add(file: string, namedAt: Place): Promise<void> {
    if (this.#traced.has(file)) return;
    this.#traced.add(file);
    const refused = this.#contents.errors.length;
    await this.#contents.add(file, "module", namedAt);
    if (this.#contents.errors.length > refused) return;
    if (/\.node$/i.test(file))
      this.#contents.refuse(namedAt, `${basename(file)} is a native module, which cannot travel.`);
    else if (SCRIPT.test(file)) await this.#traceScript(file);
    else if (/\.py$/i.test(file)) {
      for (const [, name = ""] of readFileSync(file, "utf8").matchAll(/^[ \t]*(?:from|import) \.?([\w.]+)/gm)) {
        const path = join(dirname(file), ...name.split("."));
        if (existsSync(`${path}.py`)) await this.add(`${path}.py`, { file });
        else if (existsSync(join(path, "__init__.py"))) await this.#contents.addFolder(path, "module");
      }
    }
  }

  async #traceScript(file: string): Promise<void> {
    let program: t.Node;
    try {
      const plugins = ["typescript", "decorators-legacy", ...(/x$/i.test(file) ? (["jsx"] as const) : [])] as const;
      program = parse(readFileSync(file, "utf8"), { sourceType: "module", plugins: [...plugins], errorRecovery: true });
    } catch (error) {
      return this.#contents.refuse({ file, line: Object(error).loc?.line }, `It cannot be read: ${messageOf(error)}.`);
    }
    this.#addModuleType(file);
    for (const node of nodesIn(program)) {
      const place = { file, line: node.loc?.start.line };
      const imported = importIn(node);
      if (imported?.specifier !== undefined) await this.#addImport(imported.specifier, imported.isType, place);
      else if (imported) {
        const message = "What is imported here is known only when it runs, so it is not in the pack.";
        this.warnings.push({ ...place, code: "not_packed", message, hint: "Name it with --include." });
      }
      const read = fileReadIn(node, dirname(file), this.#workspace);
      if (read && basename(read) !== ".env" && statSync(read, { throwIfNoEntry: false })?.isFile()) {
        await this.#contents.add(read, "module", place);
      }
      const variable = node.type === "MemberExpression" && /^process\.env\.([A-Z]\w*)$/.exec(dotted(node))?.[1];
      if (variable && !variable.startsWith("NODE_")) this.variables.add(variable);
    }
  }

  /** Node takes from the nearest package.json whether a script is a module. The rest of that file stays here. */
  #addModuleType(file: string): void {
    const folder = foldersUp(dirname(file)).find((one) => existsSync(join(one, "package.json")));
    const { type, imports } = folder ? manifestIn(folder) : ({} as JsonObject);
    const place = (folder && this.#contents.placeOf(folder)) ?? ".";
    this.#contents.write(posix.join("project", place, "package.json"), "runtime", { type, imports });
  }

  async #addImport(
    specifier: string,
    isType: boolean,
    place: { file: string; line?: number | undefined },
  ): Promise<void> {
    const contents = this.#contents;
    const from = posix.join("project", contents.placeOf(dirname(place.file)) ?? ".");
    if (isBuiltin(specifier) || specifier.startsWith("node:")) return;
    if (/^(\/|file:|[a-z]:[/\\])/i.test(specifier)) {
      return contents.refuse(place, `"${specifier}" is a path of this machine.`, "Make it relative.");
    }
    if (/^[.#]/.test(specifier)) {
      const found = resolveImport(specifier, place.file);
      if (!found) return isType ? undefined : contents.refuse(place, `There is no module "${specifier}".`);
      // The resolver follows links, and the pack has none.
      const written = resolve(dirname(place.file), relative(realPathOf(dirname(place.file)), found));
      const linked = resolve(dirname(place.file), specifier);
      const path = realPathOf(linked) === found ? linked : written;
      const there = posix.join(from, relative(dirname(place.file), path).replaceAll(sep, "/"));
      if (there === `project/${contents.placeOf(path)}`) return this.add(path, place);
      return contents.refuse(place, `"${specifier}" is outside the workspace.`, "Give a --workspace that holds it.");
    }
    const name = PACKAGE_NAME.exec(specifier)?.[0] ?? specifier;
    if (isType || name === "agent-serve") return;
    const folder = packageFolder(name, dirname(place.file));
    if (folder) await this.#addPackages(name, folder, from, place);
    else if (!LENT.includes(specifier)) {
      contents.refuse(place, `The package "${name}" is not installed.`, `Run "npm install ${name}".`);
    }
  }

  /** Lays a package and its dependencies out as npm would: at the top, or else beside whatever needs another version. */
  async #addPackages(first: string, firstFolder: string, firstFrom: string, place: Place): Promise<void> {
    const queue = [{ name: first, folder: firstFolder, from: firstFrom }];
    const added: [folder: string, path: string][] = [];
    for (const { name, folder, from } of queue) {
      const candidates = foldersUp(from).map((one) => posix.join(one, "node_modules", name));
      const nearest = candidates.find((path) => this.#packages.has(path));
      if (nearest && this.#packages.get(nearest) === folder) continue;
      const path = posix.join(nearest ? from : "project", "node_modules", name);
      this.#packages.set(path, folder);
      added.push([folder, path]);
      const { dependencies, optionalDependencies, peerDependencies } = manifestIn(folder);
      const needed = Object.keys({
        ...Object(dependencies),
        ...Object(optionalDependencies),
        ...Object(peerDependencies),
      });
      for (const dependency of needed.filter((one) => one !== "agent-serve").sort()) {
        const found = packageFolder(dependency, folder);
        if (found) queue.push({ name: dependency, folder: found, from: path });
      }
    }
    for (const [folder, path] of added) {
      const { name = basename(folder), os, cpu } = manifestIn(folder);
      const files = await addPackage(this.#contents, folder, path);
      if (!os && !cpu && !files.some((file) => /\.node$|[/\\]binding\.gyp$/.test(file))) continue;
      const which = name === first ? `"${first}"` : `"${first}" needs "${name}", which`;
      const hint = "Use one that is all JavaScript, or run this code as an MCP server of its own.";
      return this.#contents.refuse(place, `The package ${which} has native code, and cannot travel.`, hint);
    }
  }
}

/** Gives the files that it took. `skipped` matches paths from the package's folder. */
export async function addPackage(contents: Contents, folder: string, path: string, skipped = /^$/): Promise<string[]> {
  const below = (file: string): string => relative(folder, file).replaceAll(sep, "/");
  const kind = path.startsWith("project/") ? "package" : "runtime";
  const isLinked = kind === "package" && !isInstalled(folder);
  const files = await filesBelow(folder, async (file, isFolder) => {
    if (NOT_RUN.test(basename(file)) || skipped.test(below(file))) return false;
    return !isLinked || !(await contents.leavesOut(file, isFolder, folder));
  });
  for (const file of files) contents.copy(file, `${path}/${below(file)}`, kind);
  return files;
}

export function packageFolder(name: string, from: string): string | undefined {
  const places = foldersUp(realPathOf(from)).map((folder) => join(folder, "node_modules", name));
  const found = places.find((place) => existsSync(place));
  return found && realPathOf(found);
}

export function manifestIn(folder: string): JsonObject {
  const file = join(folder, "package.json");
  const data = existsSync(file) ? parseJson(new TextDecoder().decode(readFileSync(file))) : {};
  if (isJsonObject(data)) return data;
  const hint = "Remove any comment or trailing comma, and save it as UTF-8.";
  throw new AgentServeError("invalid_input", "This is no valid JSON object.", { place: file, hint });
}

function nodesIn(root: t.Node): t.Node[] {
  const nodes = [root];
  for (const node of nodes) {
    for (const child of Object.values(node).flat()) if (typeof child?.type === "string") nodes.push(child);
  }
  return nodes;
}

function textOf(node: t.Node | null | undefined): string | undefined {
  if (node?.type === "TemplateLiteral" && node.expressions.length === 0) return node.quasis[0]?.value.cooked;
  return node?.type === "StringLiteral" ? node.value : undefined;
}

/** Such as `process.env.NAME`. */
function dotted(node: t.Node): string {
  if (node.type === "MemberExpression")
    return `${dotted(node.object)}.${textOf(node.property) ?? (node.computed ? "" : dotted(node.property))}`;
  if (node.type === "MetaProperty") return "import.meta";
  return node.type === "Identifier" ? node.name : node.type === "Import" ? "import" : "";
}

function importIn(node: t.Node): { specifier: string | undefined; isType: boolean } | undefined {
  switch (node.type) {
    case "ImportDeclaration": {
      const isType = (one: t.Node): boolean => "importKind" in one && one.importKind === "type";
      return {
        specifier: node.source.value,
        isType: isType(node) || (!!node.specifiers[0] && node.specifiers.every(isType)),
      };
    }
    case "ExportAllDeclaration":
    case "ExportNamedDeclaration":
      return node.source ? { specifier: node.source.value, isType: node.exportKind === "type" } : undefined;
    case "TSExternalModuleReference":
      return { specifier: node.expression.value, isType: false };
    case "CallExpression": {
      const isImport = ["import", "require"].includes(dotted(node.callee));
      return isImport ? { specifier: textOf(node.arguments[0]), isType: false } : undefined;
    }
    default:
      return undefined;
  }
}

/** The file that `new URL("a", import.meta.url)`, `join(__dirname, "a")` or `readFile("a")` names. */
function fileReadIn(node: t.Node, folder: string, workspace: string): string | undefined {
  if (node.type !== "CallExpression" && node.type !== "NewExpression") return undefined;
  const [first, ...rest] = node.arguments;
  const called = dotted(node.callee).replace(/.*\./, "");
  const text = textOf(first);
  if (called === "URL" && text && rest[0] && dotted(rest[0]) === "import.meta.url") return resolve(folder, text);
  if (/^readFile(Sync)?$/.test(called) && text && !/^[/\\~]/.test(text)) return resolve(workspace, text);
  const names = rest.flatMap((one) => textOf(one) ?? []);
  const isBeside =
    /^(join|resolve)$/.test(called) && first && /^(__dirname|import\.meta\.dirname)$/.test(dotted(first));
  return isBeside && names.length === rest.length ? join(folder, ...names) : undefined;
}
