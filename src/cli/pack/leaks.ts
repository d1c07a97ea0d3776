// Finds what must not go to a colleague: secrets, and paths of this machine. No message quotes a secret.
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { isJsonObject } from "../../base/json.ts";
import { isSecretName, secretsIn, withoutScheme } from "../../base/redact.ts";
import { countLines } from "../../base/text.ts";
import { expandText } from "../../project/config/variables.ts";
import { decodeText, realPathOf } from "../../project/files/files.ts";
import type { FileLine, Path } from "../../project/files/problem.ts";
import { fold } from "../../project/files/yaml-document.ts";
import type { Project } from "../../project/project.ts";
import { readParts } from "../../project/read-card.ts";
import { type Contents, isInstalled, type Kind, type PackedFile } from "./contents.ts";

const AS_VARIABLE = "Write ${VARIABLE} in its place, and the client will ask for the value.";
const AS_RELATIVE = "Write a path from the workspace, a program's name alone, or ${VARIABLE}.";
const INSTEAD: Partial<Record<Kind, string>> = {
  card: AS_VARIABLE,
  config: AS_VARIABLE,
  module: "Read it from process.env, and the client will ask for it.",
};

/** Keys that their makers mark, and private keys. */
const KEY_SHAPES =
  /\b(?:sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|hf_|gsk_|xai-|npm_|AIza)[\w-]{20,200}|\b(?:AKIA|ASIA)[A-Z\d]{16}\b|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?:\s|\\n){1,20}[\w+/]{20}/g;
const NAMED_IN_CODE = /([\w-]{1,60})["']? {0,3}[:=] {0,3}["'`](?:Bearer |Basic )?([\w.+/=-]{16,200})["'`]/g;
/** A field that was commented out. */
const NAMED_IN_COMMENT = /#[ \t-]{0,20}([\w-]{1,60}) {0,3}[:=] {0,3}["']?(?:Bearer |Basic )?([\w.+/=-]{16,200})/g;
const CODE_OR_SETTINGS = /\.([cm]?[jt]sx?|py|rb|sh|ps1|jsonc?|ya?ml|toml|ini)$/i;

/** Fields that are words for a model or a person. */
const PROSE =
  /^(description|title|name|instruction|prompt|system|developerinstructions|.*(instruction|schema|suffix))$/;
/** What people give a server that asks for no key. */
const NO_KEY = /^(<.*>|none|ollama|empty|dummy|unused|not-needed|lm-studio)$/i;

const A_USERS_PATH = /^(file:\/\/)?(\/(home|Users|root|mnt|Volumes)\/|\/?[a-z]:[/\\])/i;
const ON_EVERY_MACHINE = /^\/(dev\/\w+|bin\/(ba)?sh|usr\/bin\/env|[^/]*\/?)$/;

/** Refuses each literal secret and path among the fields of a card, of the config, or of the flags. */
export function checkFields(data: unknown, locate: (path: Path) => FileLine, contents: Contents): void {
  const visit = (value: unknown, path: Path, key: string): void => {
    if (PROSE.test(fold(key)) && (typeof value === "string" || /schema$/.test(fold(key)))) return;
    if (Array.isArray(value)) {
      // As in `["--token", "…"]`.
      const nameOf = (at: number): string => /^--?([\w-]+)$/.exec(String(value[at - 1]))?.[1] ?? key;
      for (const [at, item] of value.entries()) visit(item, [...path, at], nameOf(at));
    } else if (isJsonObject(value)) {
      for (const [name, item] of Object.entries(value)) visit(item, [...path, name], name);
    } else if (typeof value === "string" || typeof value === "number") {
      // A default is as literal as the rest.
      const written = expandText(String(value), {}).replace(/\$?\{\{[^{}]*\}\}|\$?\{[^{}]*\}|\$[A-Z_]\w*/g, "\0");
      const machinePath = pathIn(key, written);
      if (holdsSecret(key, written)) contents.refuse(locate(path), `"${key}" holds a literal secret.`, AS_VARIABLE);
      else if (machinePath) contents.refuse(locate(path), `${machinePath} is a path of this machine.`, AS_RELATIVE);
    }
  };
  visit(data, [], "");
}

function holdsSecret(key: string, written: string): boolean {
  const inLine = [
    ...written.matchAll(/(?:^|\s)--?([\w-]+)[= ]["']?([^\s"']+)|([\w-]{1,60})(?:=|: ?)((?:Bearer )?[^\s"'&]+)/g),
  ];
  const pairs = [[key, written], ...inLine.map(([, flag, word, name, value]) => [flag ?? name, word ?? value])];
  const isSecret = ([name = "", value = ""]: (string | undefined)[]): boolean => {
    const literal = withoutScheme(value.replaceAll("\0", "$"));
    if (!isSecretName(name) || /(env|var)$/i.test(name) || NO_KEY.test(literal) || value.includes("\0")) return false;
    return literal.length >= (/api.?key|password|secret$|^(access_token|authorization)$/i.test(name) ? 1 : 8);
  };
  const urls = written.replaceAll("\0", "").match(/\b[a-z][\w+.-]{1,20}:\/\/\S+/gi) ?? [];
  const hasPassword = /:\/\/[^\s/:@]*:[^\s/@\0]+@/.test(written);
  return pairs.some(isSecret) || hasPassword || secretsIn(urls).length > 0;
}

function pathIn(key: string, written: string): string | undefined {
  return written.split(/[\s="',]+/).find((word, at) => {
    const path = word.replace(/^file:\/\//, "").replace(/:\w+$/, "");
    if (!A_USERS_PATH.test(word) && (!path.startsWith("/") || ON_EVERY_MACHINE.test(path))) return false;
    return A_USERS_PATH.test(word) || (at === 0 && /^(command|target|cwd)$/.test(key)) || existsSync(path);
  });
}

interface Leak {
  readonly line: number;
  readonly message: string;
  readonly hint: string;
}

export type FindLeak = (text: string, file?: PackedFile) => Leak | undefined;

/** Looks for `secrets`, which are this machine's own, for any key, and for the paths that lead here. */
export function leakFinder({ workspace }: Project, secrets: readonly string[]): FindLeak {
  // A short one, such as /app, is also in text that has nothing to do with this machine.
  const folders = [workspace, homedir()].filter((folder) => folder.split(/[/\\]/).length > 2);
  const paths = folders.flatMap((one) => [
    one,
    realPathOf(one),
    one.replaceAll("\\", "/"),
    JSON.stringify(one).slice(1, -1),
  ]);
  const values = secrets.filter((secret) => !/^[/~]/.test(secret) && !/^[a-z]+$/i.test(secret));
  return (text, file) => {
    const find = (needles: readonly string[]): number | undefined =>
      needles.map((needle) => text.indexOf(needle)).find((at) => at >= 0);
    const lineAt = (offset: number): number => countLines(text.slice(0, offset)) + 1;
    const secret = find(values) ?? keyIn(text, file);
    if (secret !== undefined) {
      const hint = file ? (INSTEAD[file.kind] ?? "Remove it.") : AS_VARIABLE;
      return { line: lineAt(secret), message: "This holds a key or a password.", hint };
    }
    const path = find(paths);
    if (path === undefined) return undefined;
    return { line: lineAt(path), message: "This names a folder of this machine.", hint: "Make the path relative." };
  };
}

/** Refuses each of the user's files that holds a leak. */
export async function checkFiles(contents: Contents, project: Project, findLeak: FindLeak): Promise<void> {
  for (const file of contents.files.values()) {
    if (file.kind === "runtime") continue;
    if (file.kind === "card" || (file.kind === "include" && /(mcp|plugin)\.json$/.test(file.source ?? ""))) {
      await checkCard(file, project, contents);
    }
    if (contents.errors.some((one) => one.file === file.source)) continue;
    // Without its zero bytes, a key in a UTF-16 file reads as in any other.
    const leak = findLeak(new TextDecoder().decode(file.bytes).replaceAll("\0", ""), file);
    // The config's lines are not those of its file.
    const line = file.kind === "config" ? undefined : leak?.line;
    if (leak) contents.refuse({ file: file.source, line }, leak.message, leak.hint);
  }
}

function keyIn(text: string, file: PackedFile | undefined): number | undefined {
  // What others have published is no secret, and often has samples of keys.
  if (file?.kind === "package" && isInstalled(file.source ?? "")) return undefined;
  const isReal = (key: string): boolean => /\d/.test(key) && /[a-z]/i.test(key) && !/example|x{4}|your/i.test(key);
  const marked = [...text.matchAll(KEY_SHAPES)].find(([key]) => key.startsWith("-") || isReal(key));
  const isCode = file?.kind === "module" || (file?.kind !== "knowledge" && CODE_OR_SETTINGS.test(file?.source ?? ""));
  const named = [
    ...(isCode ? text.matchAll(NAMED_IN_CODE) : []),
    ...(file?.kind === "card" ? text.matchAll(NAMED_IN_COMMENT) : []),
  ];
  return (marked ?? named.find(([, name = "", value = ""]) => isSecretName(name) && isReal(value)))?.index;
}

/** The address of each `{{url:…}}`. */
export function urlIncludesIn(text: string): RegExpExecArray[] {
  return [...text.matchAll(/(?<=\{\{url:)[^{}\n]+/g)];
}

async function checkCard({ source = "", bytes }: PackedFile, { config }: Project, contents: Contents): Promise<void> {
  const text = decodeText(bytes);
  const parts = await readParts(text, source, config.limits.cardDepth);
  const document = parts && "document" in parts && parts.document;
  if (document && "data" in document) {
    checkFields(document.data, (path) => ({ file: source, line: document.lineOf(path) }), contents);
  }
  for (const { 0: url, index } of urlIncludesIn(text)) {
    if (!holdsSecret("url", url)) continue;
    const place = { file: source, line: countLines(text.slice(0, index)) + 1 };
    contents.refuse(
      place,
      "This address holds a literal secret.",
      "Download the file, and include it with {{file:…}}.",
    );
  }
}
