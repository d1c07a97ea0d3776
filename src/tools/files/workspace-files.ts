import type { Dirent } from "node:fs";
import { stat } from "node:fs/promises";
import { basename, dirname, join, relative, sep } from "node:path";
import { setImmediate as nextTick } from "node:timers/promises";
import { sniffedType, typeByName } from "../../documents/media-type.ts";
import type { ToolContext } from "../tool.ts";
import { refusal } from "../tool-parts.ts";
import type { Boundary } from "./boundary.ts";
import { asText, explained, readBytes, readFolder, readText, removeEntry, writeText } from "./disk.ts";
import type { FileSystem, FolderEntry, FoundFile } from "./file-system.ts";
import { gitignoreFor, type IsIgnored } from "./gitignore.ts";

const MOST_FILES_WALKED = 200_000;
const ENTRIES_AT_A_STRETCH = 200;

/** Searched only when the search starts inside them. */
const SKIPPED_FOLDERS: ReadonlySet<string> = new Set([".git", "node_modules", ".venv", "__pycache__"]);

/** The last change that was begun on each real path, so that changes to one file take turns. */
export type FileLocks = Map<string, Promise<unknown>>;

export function workspaceFiles(
  boundary: Boundary,
  edits: FileLocks,
  { host, signal }: Pick<ToolContext, "host" | "signal">,
): FileSystem {
  // An editor knows its files by the folder that it opened, which may be a link.
  const inEditor = (real: string): string => join(boundary.folder, relative(boundary.root, real));

  const read = (real: string, shown: string, exact?: boolean): Promise<string> =>
    host?.readFile?.(inEditor(real), signal) ?? readText(real, shown, exact);

  const write = (real: string, text: string): Promise<void> =>
    host?.writeFile?.(inEditor(real), text, signal) ?? writeText(real, text);

  const change = (path: string, act: (real: string) => Promise<void>): Promise<void> =>
    explained(path, async () => {
      const real = await boundary.locate(path, "write");
      if (real === boundary.root) throw refusal(`${path} is the workspace itself.`);
      const start = async (): Promise<void> => {
        signal.throwIfAborted();
        await act(real);
      };
      const turn = Promise.resolve(edits.get(real)).then(start, start);
      edits.set(real, turn);
      await turn.finally(() => edits.get(real) === turn && edits.delete(real));
    });

  /** Unset for what an agent may not know of. */
  const entryOf = async (folder: string, dirent: Dirent): Promise<FolderEntry | undefined> => {
    const { name } = dirent;
    const path = join(folder, name);
    if (boundary.isPrivateEntry(folder, name)) return undefined;
    if (!dirent.isSymbolicLink()) return { name, isFolder: dirent.isDirectory() };
    return boundary
      .locate(path, "read")
      .then(async (real) => ({ name, isFolder: (await stat(real)).isDirectory() }))
      .catch(() => undefined);
  };

  const walk = async (start: string): Promise<FoundFile[]> => {
    const found: FoundFile[] = [];
    const add = (real: string, below: string): void => {
      if (found.push({ path: relative(boundary.root, real).replaceAll(sep, "/"), below }) > MOST_FILES_WALKED) {
        throw refusal(`There are over ${MOST_FILES_WALKED} files to search.`, "Give a narrower path.");
      }
    };
    const visit = async (folder: string, prefix: string, isIgnored: IsIgnored): Promise<void> => {
      signal.throwIfAborted();
      for (const [at, dirent] of (await readFolder(folder).catch(() => [])).entries()) {
        if ((at + 1) % ENTRIES_AT_A_STRETCH === 0) await nextTick();
        const entry = await entryOf(folder, dirent);
        if (!entry) continue;
        const path = join(folder, entry.name);
        if (await isIgnored(path, dirent.isDirectory())) continue;
        if (!entry.isFolder) add(path, prefix + entry.name);
        else if (dirent.isDirectory() && !SKIPPED_FOLDERS.has(entry.name)) {
          await visit(path, `${prefix}${entry.name}/`, isIgnored);
        }
      }
    };
    if ((await stat(start)).isDirectory()) await visit(start, "", await gitignoreFor(boundary.root, start));
    else add(start, basename(start));
    return found;
  };

  return {
    read: (path) => explained(path, async () => read(await boundary.locate(path, "read"), path)),
    readAny: (path) =>
      explained(path, async () => {
        const real = await boundary.locate(path, "read");
        if (host?.readFile && !typeByName(path)) return read(real, path);
        const bytes = await readBytes(real, path);
        const isShown = /\.(pdf|docx)$/i.test(path) || /^(image|application)\//.test(sniffedType(bytes) ?? "");
        return isShown ? bytes : asText(bytes, path);
      }),
    write: (path, text) => change(path, (real) => write(real, text)),
    edit: (path, edit) => change(path, async (real) => write(real, edit(await read(real, path, true)))),
    remove: (path) =>
      change(path, async () => removeEntry(join(await boundary.locate(dirname(path), "write"), basename(path)))),
    list: (path) =>
      explained(path, async () => {
        const folder = await boundary.locate(path, "read");
        const entries = await Promise.all((await readFolder(folder)).map((dirent) => entryOf(folder, dirent)));
        return entries.filter((entry) => entry !== undefined);
      }),
    walk: (path) => explained(path, async () => walk(await boundary.locate(path, "read"))),
  };
}
