import { readFile } from "node:fs/promises";
import { basename, dirname, join, relative, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import type { Project } from "../../project/project.ts";
import { modulesOf } from "../../project/sources.ts";
import { refusal } from "../tool-parts.ts";
import { isInside, realPath } from "./real-path.ts";

const MOST_PATH_CHARS = 4_096;
const MOST_NAME_CHARS = 255;

/** Private wherever they are and before they exist: a new config file could send the keys elsewhere. */
const PRIVATE_NAMES = [
  /^\.env(rc|\.(?!(example|sample|template)$).*)?$/s,
  /(^|\.)secrets\.ya?ml$/,
  /^(agent-serve|fast-?agent)(\.config)?\.ya?ml$/,
  /^\.(agent-serve|fast-agent)$/,
  /^\.(ssh|aws|gnupg|netrc|pgpass|pypirc|git-credentials|claude\.json)$/,
];

/** macOS and Windows take other spellings of a name for the same file. */
const fold = (text: string): string => text.normalize("NFKC").toLowerCase();

/** How editors, `cp`, `patch`, file managers and people mark a copy. */
const COPY_MARK =
  /\.?~\d*~?|(?<=.)[ ._-]+(bak|bkp?|back(up)?|old|orig(inal)?|saved?|copy|prev(ious)?|new|te?mp|rej|sw[a-p]|un)\d*(?![a-z\d])| ?\(\d+\)|(?<=.)[ ._-]+\d[\dtz:]*(?![a-z\d])/g;

/** The name itself, and those of the files that it may be a backup of. All are folded. */
function originalsOf(name: string): string[] {
  const folded = fold(name);
  if (name.length > MOST_NAME_CHARS) return [folded];
  // Emacs has `#name#` and `.#name`, and Vim `.name.swp`.
  const bare = folded.replace(/^\.?#|#$|^copy of /g, "");
  const names = new Set([folded]);
  for (let rest = bare; rest !== ""; ) {
    names.add(rest);
    const last = [...rest.matchAll(COPY_MARK)].at(-1);
    rest = last ? rest.slice(0, last.index) + rest.slice(last.index + last[0].length) : "";
  }
  return [...names].flatMap((each) => (/\.(sw[a-p]|un~)$/.test(folded) ? [each, each.replace(/^\./, "")] : each));
}

/** What an agent may touch in one folder. */
export interface Boundary {
  readonly folder: string;
  /** The folder, with links resolved. */
  readonly root: string;
  /** Real paths of files and folders that are private whatever their names. */
  readonly privatePaths: readonly string[];
  /** Real paths of what the server reads or runs: to change them is to choose one's own rights. */
  readonly ownSources: readonly string[];
  isPrivate(real: string): boolean;
  /** Of a file or folder in a real folder that is not private itself. A backup of what is private is private too. */
  isPrivateEntry(folder: string, name: string): boolean;
  /** Where a path leads. Rejects if that, or the path as written, is not allowed. */
  locate(path: string, use: "read" | "write"): Promise<string>;
}

export async function boundaryOf(folder: string, project: Project): Promise<Boundary> {
  const root = await realPath(folder);
  const reals = (paths: readonly string[]): Promise<string[]> =>
    Promise.all([...new Set(paths)].map((path) => realPath(path).catch(() => path)));
  const privatePaths = await reals([...project.privateFiles, ...(project.home ? [project.home] : [])]);
  const all = [...project.sources.values(), ...(await reals(await ownCode(root, project)))];
  const sources = new Set(all.filter((path) => !isInside(path, root)));
  const ownSources = [...sources].filter((path) => !sources.has(dirname(path)));
  // A folder inside the home, such as a skill's, is open. The rest of the home lies outside it.
  const hidden = privatePaths.filter((path) => isInside(root, path)).map(fold);
  const hiddenNames = new Set(hidden.map((path) => basename(path)));
  const fixed = ownSources.map(fold);

  const isPrivateEntry = (parent: string, name: string): boolean =>
    originalsOf(name).some(
      (original) =>
        PRIVATE_NAMES.some((pattern) => pattern.test(original)) ||
        (hiddenNames.has(original) && hidden.includes(join(fold(parent), original))),
    );

  const isPrivate = (real: string): boolean => {
    const names = relative(root, real).split(sep);
    return (
      hidden.some((path) => isInside(path, fold(real))) ||
      names.some((name, at) => isPrivateEntry(join(root, ...names.slice(0, at)), name))
    );
  };

  const isFixed = (folded: string): boolean =>
    fixed.some((path) => isInside(path, folded)) || relative(fold(root), folded).split(sep).includes(".git");

  const outside = (path: string): Error =>
    refusal(`${path} is outside ${folder}.`, "Give a path relative to that folder.");
  const check = (place: string, path: string, use: "read" | "write"): void => {
    // On Windows, a colon names a hidden stream of the file before it.
    if (!isInside(root, place) || (sep === "\\" && relative(root, place).includes(":"))) {
      throw outside(path);
    }
    if (isPrivate(place)) throw refusal(`${path} is private: no agent may read or change it.`);
    if (use === "write" && isFixed(fold(place))) {
      throw refusal(`${path} is read-only: no agent may change a card, what the server reads or runs, or .git.`);
    }
  };

  return {
    folder,
    root,
    privatePaths,
    ownSources,
    isPrivate,
    isPrivateEntry,
    async locate(path, use) {
      if (path.length > MOST_PATH_CHARS || path.includes("\0")) throw refusal("That is not a valid path.");
      // Taken as it is written, it would make a folder named `~`, which is dangerous to remove in a shell.
      if (/^~([/\\]|$)/.test(path)) throw outside(path);
      const given = resolve(folder, path);
      const written = isInside(folder, given) ? resolve(root, relative(folder, given)) : given;
      // Checked before the disk is asked, so that an error tells nothing about what is outside.
      check(written, path, use);
      const real = await realPath(written);
      check(real, path, use);
      return real;
    },
  };
}

const RELATIVE_IMPORT = /\b(?:from|import|require)\s*\(?\s*["'](\.\.?(?:\/[^"'\n]*)?)["']/g;

/** The code below `root` that the server may yet load: its own, and the user's modules with what they import. */
async function ownCode(root: string, { cards, config }: Project): Promise<string[]> {
  const named = await Promise.all(modulesOf(cards, config).map((path) => realPath(path).catch(() => path)));
  const code = new Set(named.filter((path) => isInside(root, path)));
  for (const path of code) {
    const text = await readFile(path, "utf8").catch(() => "");
    for (const [, specifier = ""] of text.matchAll(RELATIVE_IMPORT)) {
      const imported = (await import("../load-module.ts")).resolveImport(specifier, path);
      if (imported && isInside(root, imported)) code.add(imported);
    }
  }
  const server = dirname(fileURLToPath(import.meta.url));
  if (isInside(root, server)) code.add(server);
  return code.size > 0 ? [...code, join(root, "node_modules")] : [];
}
