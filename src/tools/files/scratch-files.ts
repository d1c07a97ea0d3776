import { posix } from "node:path";
import type { Scratch } from "../tool.ts";
import { refusal } from "../tool-parts.ts";
import type { FileSystem, FoundFile } from "./file-system.ts";
import { excessOf, type Quota, SCRATCH_QUOTA } from "./folders.ts";

const MOST_PATH_CHARS = 1_024;

export const absolute = (path: string): string => posix.resolve("/", path.replaceAll("\\", "/"));

/** Virtual files. A folder other than `root` exists as long as a file is in it. */
export function scratchFiles(scratch: Scratch, quota: Quota = SCRATCH_QUOTA, root = "/"): FileSystem {
  const inside = (folder: string): FoundFile[] => {
    const prefix = folder === "/" ? "/" : `${folder}/`;
    return scratch
      .paths()
      .filter((path) => path.startsWith(prefix))
      .sort()
      .map((path) => ({ path, below: path.slice(prefix.length) }));
  };

  const read = (path: string): string => {
    const text = scratch.get(path);
    if (text !== undefined) return text;
    throw refusal(inside(path).length > 0 ? `${path} is a folder.` : `${path} does not exist.`);
  };

  const write = (path: string, text: string): void => {
    if (path.length > MOST_PATH_CHARS) throw refusal(`A path has at most ${MOST_PATH_CHARS} characters.`);
    if (path === root || inside(path).length > 0) throw refusal(`${path} is a folder.`);
    const others = scratch.paths().filter((other) => other !== path);
    const inTheWay = others.find((other) => path.startsWith(`${other}/`));
    if (inTheWay) throw refusal(`${inTheWay} is a file, not a folder.`);
    const excess = excessOf([...others.map(read), text], quota);
    if (excess) throw refusal(excess, "Delete some first.");
    scratch.set(path, text);
  };

  const walk = (path: string): FoundFile[] => {
    if (scratch.get(path) !== undefined) return [{ path, below: posix.basename(path) }];
    const found = inside(path);
    if (found.length === 0 && path !== root) throw refusal(`${path} does not exist.`);
    return found;
  };

  return {
    read: async (path) => read(absolute(path)),
    write: async (path, text) => write(absolute(path), text),
    edit: async (path, change) => write(absolute(path), change(read(absolute(path)))),
    async remove(path) {
      read(absolute(path));
      scratch.delete(absolute(path));
    },
    async list(path) {
      const names = new Map(walk(absolute(path)).map(({ below }) => [below.replace(/\/.*/s, ""), below.includes("/")]));
      return [...names].map(([name, isFolder]) => ({ name, isFolder }));
    },
    walk: async (path) => walk(absolute(path)),
  };
}
