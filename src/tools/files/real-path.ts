import { lstat, realpath } from "node:fs/promises";
import { basename, dirname, isAbsolute, join, relative, sep } from "node:path";
import { systemCodeOf } from "../../base/errors.ts";

export function isInside(folder: string, path: string): boolean {
  const way = relative(folder, path);
  return way !== ".." && !way.startsWith(`..${sep}`) && !isAbsolute(way);
}

/** Where an absolute path leads, or would once it is made. Rejects at a link to nowhere. */
export async function realPath(path: string): Promise<string> {
  try {
    return await realpath(path);
  } catch (error) {
    const isMissing = systemCodeOf(error) === "ENOENT" && !(await lstat(path).catch(() => undefined));
    if (!isMissing || dirname(path) === path) throw error;
    return join(await realPath(dirname(path)), basename(path));
  }
}
