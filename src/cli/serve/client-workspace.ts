import { realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, isAbsolute, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import type { FrontOptions } from "../../fronts/front.ts";
import { isInside } from "../../tools/files/real-path.ts";

/**
 * Finds the client's project: the folder that its user chose, else its first root, else its project variable, else the folder that it started us in.
 * Call it before moving into the workspace.
 */
export function clientWorkspaceFinder(): NonNullable<FrontOptions["findClientWorkspace"]> {
  // Claude Code's variable, and Cursor's, which is a list.
  const { AGENT_SERVE_PROJECT_DIR: chosen, CLAUDE_PROJECT_DIR = "", WORKSPACE_FOLDER_PATHS = "" } = process.env;
  const named = [CLAUDE_PROJECT_DIR, ...WORKSPACE_FOLDER_PATHS.split(",")].filter(Boolean).map((path) => resolve(path));
  const withoutRoots = [...named, process.cwd()];
  return (roots) => {
    // A client whose roots are all out of our reach is not working in the folder that it started us in.
    const folder = (chosen ? [chosen] : roots.length > 0 ? roots.map(pathOfRoot) : withoutRoots).find(isFolder);
    return folder !== undefined && isProject(folder) ? resolve(folder) : null;
  };
}

function pathOfRoot(uri: string): string {
  try {
    return fileURLToPath(uri);
  } catch {
    // Some clients send a bare path.
    return uri;
  }
}

function isFolder(path: string): boolean {
  try {
    return isAbsolute(path) && statSync(path).isDirectory();
  } catch {
    return false;
  }
}

/** A client with nothing open starts its servers in `/` or the home folder. */
export function isProject(folder: string): boolean {
  const real = realpathSync(folder);
  return dirname(real) !== real && !(isFolder(homedir()) && isInside(real, realpathSync(homedir())));
}
