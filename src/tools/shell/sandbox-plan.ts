import { readdir, stat } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import type { Project } from "../../project/project.ts";
import { type Boundary, boundaryOf } from "../files/boundary.ts";
import { isInside, realPath } from "../files/real-path.ts";
import { refusal } from "../tool-parts.ts";

export interface SandboxPath {
  readonly path: string;
  readonly isFolder: boolean;
}

/** What a sandboxed command may do with which real paths. */
export interface SandboxPlan {
  readonly workspace: string;
  /** Where the running Node and its npm are, which may be in the home folder. */
  readonly node: readonly string[];
  /** Writable folders that may not be moved, as that would carry a secret out of the next plan's sight. */
  readonly pinned: readonly string[];
  readonly readOnly: readonly string[];
  readonly hidden: readonly SandboxPath[];
}

export async function planSandbox(folder: string, project: Project): Promise<SandboxPlan> {
  const boundary = await boundaryOf(folder, project);
  const { root, privatePaths, ownSources } = boundary;
  const userHome = await realPath(homedir());
  if (isInside(root, userHome)) {
    throw refusal(`The sandbox hides the home folder, which the workspace ${root} contains.`, "Set --workspace.");
  }
  const found = await scan(boundary);
  // Hidden even before it exists: a command could otherwise put cards there.
  const home = project.home ? [{ path: await realPath(project.home), isFolder: true }] : [];
  const places = await Promise.all([userHome, ...privatePaths, ...found.secrets].map(placeAt));
  const hidden = outermost([...home.filter(({ path }) => isInside(root, path)), ...places.flat()], root);
  const isOpen = (path: string): boolean =>
    isInside(root, path) && !hidden.some((place) => isInside(root, place.path) && isInside(place.path, path));
  const readOnly = [...ownSources, ...found.repositories].filter(isOpen);
  const above = (path: string): string[] =>
    dirname(path) !== root && path !== root && isInside(root, path) ? [...above(dirname(path)), dirname(path)] : [];
  const pinned = [...new Set([...hidden.map(({ path }) => path), ...readOnly].flatMap(above))];
  const bin = dirname(await realPath(process.execPath));
  const node = [bin, join(bin, "../lib/node_modules")].filter((path) => !isInside(path, userHome));
  return { workspace: root, node, pinned, readOnly, hidden };
}

function placeAt(path: string): Promise<SandboxPath[]> {
  return realPath(path)
    .then(async (real) => [{ path: real, isFolder: (await stat(real)).isDirectory() }])
    .catch(() => []);
}

/** What lies in a hidden folder needs no cover of its own, unless the workspace opens that folder again. */
function outermost(places: readonly SandboxPath[], root: string): SandboxPath[] {
  const distinct = [...new Map(places.map((place) => [place.path, place])).values()];
  const covers = ({ path: folder }: SandboxPath, path: string): boolean =>
    folder !== path && isInside(folder, path) && isInside(root, folder) === isInside(root, path);
  return distinct.filter(({ path }) => !distinct.some((other) => other.isFolder && covers(other, path)));
}

async function scan({ root, isPrivateEntry }: Boundary): Promise<{ secrets: string[]; repositories: string[] }> {
  const secrets: string[] = [];
  const repositories: string[] = [];
  const visit = async (folder: string): Promise<void> => {
    const entries = await readdir(folder, { withFileTypes: true }).catch(() => undefined);
    // What cannot be searched may hold anything.
    if (!entries) secrets.push(folder);
    const folders: string[] = [];
    for (const entry of entries ?? []) {
      const path = join(folder, entry.name);
      if (isPrivateEntry(folder, entry.name)) secrets.push(path);
      else if (entry.name === ".git" && !entry.isSymbolicLink()) repositories.push(path);
      else if (entry.isDirectory() && entry.name !== "node_modules") folders.push(path);
    }
    await Promise.all(folders.map(visit));
  };
  await visit(root);
  return { secrets, repositories };
}
