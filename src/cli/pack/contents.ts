import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { basename, dirname, join, relative, sep } from "node:path";
import { AgentServeError, messageOf } from "../../base/errors.ts";
import { realPathOf } from "../../project/files/files.ts";
import type { Problem, Project } from "../../project/project.ts";
import { type Boundary, boundaryOf } from "../../tools/files/boundary.ts";
import { gitignoreFor } from "../../tools/files/gitignore.ts";
import { isInside } from "../../tools/files/real-path.ts";

const MOST_MEBIBYTES = 512;

/** Only a pack of ours has this file. */
export const START_FILE = "server/start.json";

/** What tools and systems leave in a folder. */
const LITTER = /^(\.git|\.gitignore|\.DS_Store|Thumbs\.db|\.venv|node_modules|__pycache__)$/;
const KEY_OR_STORE =
  /\.(p12|pfx|keystore)$|^\.npmrc$|^(secrets?|credentials?|passwords?)(\.(txt|csv|json|toml|ini|ya?ml))?$|^store\.db/i;

/** All else in the home is state: the store, sign-ins, the files of runs. */
const OPEN_IN_HOME = /^(agent-cards|tool-cards|skills)\/|^(?!outputs\/|repositories\/).*\.(md|[cm]?[jt]s|py)$/;

export type Kind = "card" | "config" | "include" | "module" | "skill" | "knowledge" | "package" | "runtime";

export interface PackedFile {
  readonly kind: Kind;
  readonly bytes: Uint8Array;
  /** Where it is on this machine. Unset for one that is written for the pack. */
  readonly source?: string | undefined;
  readonly isExecutable?: boolean;
}

/** The files of a pack, by their paths in it, and what was wrong with those that did not go in. */
export class Contents {
  readonly files = new Map<string, PackedFile>();
  readonly errors: Problem[] = [];
  /** Private files that lay among the others. */
  readonly leftOut = new Set<string>();
  readonly #project: Project;
  readonly #home: string | undefined;
  readonly #roots: readonly string[];
  readonly #boundaries = new Map<string, Promise<Boundary>>();
  #size = 0;

  /** Files may come from the workspace, and from `otherRoots`, which the operator has named. */
  constructor(project: Project, otherRoots: readonly string[]) {
    const isCard = (path: string): boolean => project.cards.some(({ source }) => source === path);
    this.#project = { ...project, home: undefined, privateFiles: project.privateFiles.filter((one) => !isCard(one)) };
    this.#home = project.home;
    this.#roots = [...new Set([project.workspace, ...otherRoots])];
  }

  /** Its path from the pack's workspace, which says nothing of where it is here. */
  placeOf(path: string): string | undefined {
    const at = this.#roots.findIndex((root) => isInside(root, path));
    const root = this.#roots[at];
    if (root === undefined) return undefined;
    return join(at === 0 ? "." : `outside-${at}`, relative(root, path)).replaceAll(sep, "/");
  }

  refuse(place: Pick<Problem, "file" | "line">, message: string, hint?: string): void {
    this.errors.push({ ...place, code: "cannot_travel", message, hint });
  }

  /** Adds a file that `namedAt` needs, and says whether it is new. */
  async add(source: string, kind: Kind, namedAt: Pick<Problem, "file" | "line"> = {}): Promise<boolean> {
    const place = this.placeOf(source);
    if (place && this.files.has(`project/${place}`)) return false;
    const real = realPathOf(source);
    if (!place || !this.#roots.some((root) => isInside(realPathOf(root), real))) {
      const message = `${source} ${place ? `leads to ${real}, ` : "is "}outside the workspace.`;
      this.refuse(namedAt, message, "Copy it in, or give a --workspace that holds it.");
    } else if (await this.#isPrivate(source)) {
      this.refuse(namedAt, `${source} is private, so it cannot go in.`, "Name each secret as ${VARIABLE} instead.");
    } else {
      this.copy(source, `project/${place}`, kind);
      return true;
    }
    return false;
  }

  /** Adds what is in a folder, but for what is private or ignored by git. */
  async addFolder(folder: string, kind: Kind): Promise<void> {
    const isIgnored = await gitignoreFor(realPathOf(folder));
    const isWanted = async (path: string, isFolder: boolean): Promise<boolean> => {
      if (LITTER.test(basename(path)) || existsSync(join(path, START_FILE))) return false;
      return (
        !(await this.leavesOut(path, isFolder)) &&
        !(await isIgnored(join(realPathOf(folder), relative(folder, path)), isFolder))
      );
    };
    for (const path of await filesBelow(folder, isWanted)) await this.add(path, kind, { file: folder });
  }

  /** Whether a file or folder that lies among others is private. A package's `root` may be outside the workspace. */
  async leavesOut(path: string, isFolder: boolean, root?: string): Promise<boolean> {
    if (await this.#isPrivate(path, isFolder, root ? [root] : this.#roots)) this.leftOut.add(path);
    return this.leftOut.has(path);
  }

  /** Takes a file as it is. */
  copy(source: string, path: string, kind: Kind): void {
    try {
      const { size, mode } = statSync(source);
      this.#size += size;
      if (this.#size > MOST_MEBIBYTES * 2 ** 20) {
        const reason = `With this, the pack is over the limit of ${MOST_MEBIBYTES} MiB.`;
        throw new AgentServeError("limit_reached", reason, { place: source });
      }
      const bytes = readFileSync(source);
      // Some file systems call every file executable.
      const isExecutable = (mode & 0o100) !== 0 && bytes.subarray(0, 2).toString() === "#!";
      this.files.set(path, { kind, source, bytes, isExecutable });
    } catch (error) {
      if (error instanceof AgentServeError) throw error;
      this.refuse({ file: source }, `It cannot be read (${messageOf(error)}).`);
    }
  }

  write(path: string, kind: Kind, value: string | object, source?: string): void {
    const text = typeof value === "string" ? value : `${JSON.stringify(value, null, 2)}\n`;
    this.files.set(path, { kind, source, bytes: Buffer.from(text) });
  }

  /** By the path as it is written, and by where that leads. */
  async #isPrivate(path: string, isFolder = false, roots = this.#roots): Promise<boolean> {
    for (const one of new Set([path, realPathOf(path)])) {
      const home = [this.#home ?? []]
        .flat()
        .flatMap((home) => [home, realPathOf(home)])
        .find((home) => isInside(home, one));
      const root = home ?? roots.flatMap((root) => [root, realPathOf(root)]).find((root) => isInside(root, one));
      if (root === undefined) continue;
      const below = relative(root, one);
      if (home && !OPEN_IN_HOME.test(below.replaceAll(sep, "/") + (isFolder ? "/" : ""))) return true;
      const known = this.#boundaries.get(root) ?? boundaryOf(root, this.#project);
      this.#boundaries.set(root, known);
      const boundary = await known;
      if (boundary.isPrivate(join(boundary.root, below)) || (!isFolder && KEY_OR_STORE.test(basename(one))))
        return true;
    }
    return false;
  }
}

/** Whether a real path is in a package from a registry. One that is linked, as in a monorepo, is the user's own. */
export function isInstalled(real: string): boolean {
  return real.split(sep).includes("node_modules");
}

/** In order, and through links, but never round in a circle. */
export async function filesBelow(
  folder: string,
  isWanted: (path: string, isFolder: boolean) => boolean | Promise<boolean>,
  above: readonly string[] = [],
): Promise<string[]> {
  const real = realPathOf(folder);
  if (above.some((outer) => isInside(real, outer))) return [];
  const found: string[][] = [];
  for (const path of readdirSync(folder)
    .sort()
    .map((name) => join(folder, name))) {
    const stats = existsSync(path) ? statSync(path) : undefined;
    if (!(stats?.isFile() || stats?.isDirectory()) || !(await isWanted(path, stats.isDirectory()))) continue;
    found.push(stats.isFile() ? [path] : await filesBelow(path, isWanted, [...above, real]));
  }
  return found.flat();
}

/** The folder itself, and each above it. */
export function foldersUp(folder: string): string[] {
  return dirname(folder) === folder ? [folder] : [folder, ...foldersUp(dirname(folder))];
}
