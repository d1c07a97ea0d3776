import type { Dirent, Stats } from "node:fs";
import { stat } from "node:fs/promises";
import { extname, join } from "node:path";
import { setImmediate as yieldTurn } from "node:timers/promises";
import picomatch from "picomatch";
import { hasCode, messageOf } from "../../base/errors.ts";
import type { DocumentKind } from "../../documents/document.ts";
import type { Boundary } from "../files/boundary.ts";
import { explained, readFolder } from "../files/disk.ts";
import { gitignoreFor } from "../files/gitignore.ts";
import { isInside } from "../files/real-path.ts";
import { refusal } from "../tool-parts.ts";

const MOST_FILES = 200_000;
const ENTRIES_AT_ONCE = 100;

const KINDS: ReadonlyMap<string, DocumentKind> = new Map(
  Object.entries<string>({
    markdown: ".md .markdown .mdx",
    text: ".txt .text .rst .adoc .org .tex .csv .tsv",
    html: ".html .htm .xhtml",
    pdf: ".pdf",
    docx: ".docx",
  }).flatMap(([kind, extensions]) => extensions.split(" ").map((extension) => [extension, kind as DocumentKind])),
);

/** People take these for documents, so it is a fault that they are left out. */
const OTHER_DOCUMENTS = /\.(doc|xlsx?|pptx?|od[tsp]|rtf|epub|pages|numbers|eml|msg)$/i;

/** Hidden files, Office's lock files and installed packages. A pattern that names one gets it. */
const PASSED_OVER = /^(\.|~\$)|^(node_modules|__pycache__)$/;

const SECRET_NAME = /^(secrets?|credentials?|passwords?)(\.(txt|csv|json|toml|ini|ya?ml))?$/i;

export interface KnowledgeFile {
  readonly real: string;
  readonly kind: DocumentKind;
  readonly stamp: string;
  readonly changedAt: number;
}

/** All by their paths from the workspace. */
export interface Survey {
  readonly files: Map<string, KnowledgeFile>;
  /** Why a file or folder cannot be read, or that a pattern matches nothing. Each text names it. */
  readonly faults: Map<string, string>;
  /** Images, code and the like. */
  readonly otherKinds: string[];
}

export function stampOf({ size, mtimeMs, ctimeMs }: Stats): string {
  return `${size} ${mtimeMs} ${ctimeMs}`;
}

interface Pattern {
  readonly written: string;
  /** The part before any wildcard. */
  readonly base: string;
  /** Whether it matches the file, or a folder that the file is in. */
  covers(path: string): boolean;
  /** Whether it asks for this file by name or by its ending, as `*.json` does. */
  names(path: string): boolean;
}

function patternOf(written: string): Pattern {
  const { base, glob } = picomatch.scan(written);
  const options = { nocase: true, dot: true };
  const [isMatch, isBelow] = [picomatch(written, options), picomatch(`${written}/**`, options)];
  // A real name may have brackets in it.
  const isLiteral = (path: string): boolean => written === "." || `${path}/`.startsWith(`${written}/`);
  return {
    written,
    base: written === "." ? "" : base,
    covers: (path) => isLiteral(path) || (glob !== "" && (isMatch(path) || (!glob.endsWith("*") && isBelow(path)))),
    names: (path) => path === written || (glob !== "" && !glob.endsWith("*") && isMatch(path)),
  };
}

/**
 * The files that a card's patterns mean, without what is private or ignored by git. `onFolder` is given each real
 * folder just before it is read, so that a watcher misses nothing.
 */
export async function findFiles(
  written: readonly string[],
  boundary: Boundary,
  { signal, onFolder }: { readonly signal: AbortSignal; onFolder(real: string): void },
): Promise<Survey> {
  const wanted = written.filter((each) => !each.startsWith("!")).map(patternOf);
  const unwanted = written.filter((each) => each.startsWith("!")).map((each) => patternOf(each.slice(1)));
  const unmatched = new Set(wanted);
  const isIgnored = await gitignoreFor(boundary.root);
  const survey: Survey = { files: new Map(), faults: new Map(), otherKinds: [] };

  const leadsTo = (path: string, goal: string): boolean => `${goal}/`.startsWith(`${path}/`);
  const isNamed = (path: string): boolean => wanted.some(({ written }) => leadsTo(path, written));
  const mayHold = (path: string): boolean => isNamed(path) || wanted.some(({ base }) => !base || leadsTo(base, path));

  const addFile = (path: string, real: string, stats: Stats): void => {
    const matching = wanted.filter((pattern) => pattern.covers(path));
    if (matching.length === 0) return;
    for (const pattern of matching) unmatched.delete(pattern);
    // As README and LICENSE are.
    const isText = /(^|\/)[A-Z_]+$/.test(path);
    const isAskedFor = isText || matching.some((pattern) => pattern.names(path));
    const kind = KINDS.get(extname(path).toLowerCase()) ?? (isAskedFor ? "text" : undefined);
    if (OTHER_DOCUMENTS.test(path)) {
      survey.faults.set(path, `${path}: This kind of file cannot be read. Save it as PDF, .docx or text.`);
    } else if (!kind) survey.otherKinds.push(path);
    else survey.files.set(path, { real, kind, stamp: stampOf(stats), changedAt: stats.ctimeMs });
    if (survey.files.size + survey.otherKinds.length > MOST_FILES) {
      throw refusal(`The card's knowledge has over the limit of ${MOST_FILES} files.`);
    }
  };

  /** Gives the real path of a folder to go into. */
  const visitEntry = async (folder: string, path: string, entry: Dirent): Promise<string | undefined> => {
    const { name } = entry;
    if (!mayHold(path) || unwanted.some((pattern) => pattern.covers(path))) return undefined;
    if (boundary.isPrivateEntry(folder, name) || (entry.isFile() && SECRET_NAME.test(name))) return undefined;
    if (name === ".git" || (PASSED_OVER.test(name) && !isNamed(path))) return undefined;
    let real = join(folder, name);
    if (await isIgnored(real, entry.isDirectory())) return undefined;
    if (entry.isDirectory()) return real;
    if (!isNamed(path) && entry.isFile() && !wanted.some((pattern) => pattern.covers(path))) return undefined;
    try {
      if (entry.isSymbolicLink()) real = await explained(path, () => boundary.locate(path, "read"));
      const stats = await explained(path, () => stat(real));
      if (entry.isSymbolicLink() && (await isIgnored(real, stats.isDirectory()))) return undefined;
      if (stats.isDirectory()) return real;
      if (entry.isSymbolicLink()) onFolder(join(real, ".."));
      addFile(path, real, stats);
    } catch (error) {
      if (!hasCode(error, "tool_failed") || survey.files.size + survey.otherKinds.length > MOST_FILES) throw error;
      survey.faults.set(path, error.reason);
    }
    return undefined;
  };

  const visit = async (folder: string, prefix: string, above: readonly string[]): Promise<void> => {
    signal.throwIfAborted();
    onFolder(folder);
    const entries = await explained(prefix || ".", () => readFolder(folder)).catch((error: unknown) => {
      survey.faults.set(prefix, messageOf(error));
      return [];
    });
    for (let at = 0; at < entries.length; at += ENTRIES_AT_ONCE) {
      const some = entries.slice(at, at + ENTRIES_AT_ONCE);
      const folders = await Promise.all(some.map((entry) => visitEntry(folder, prefix + entry.name, entry)));
      for (const [index, real] of folders.entries()) {
        const isCircle = real && [...above, folder].some((outer) => isInside(real, outer));
        if (real && !isCircle) await visit(real, `${prefix}${some[index]?.name}/`, [...above, folder]);
      }
      await yieldTurn();
    }
  };

  await visit(boundary.root, "", []);
  for (const { written: pattern } of unmatched) {
    if (survey.faults.has(pattern)) continue;
    survey.faults.set(
      pattern,
      `${pattern} matches no file in the workspace that is neither private nor ignored by git.`,
    );
  }
  return survey;
}
