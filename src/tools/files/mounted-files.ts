import { posix } from "node:path";
import type { PlainCard } from "../../project/cards/card.ts";
import type { Project } from "../../project/project.ts";
import type { Scratch, ToolContext } from "../tool.ts";
import { refusal } from "../tool-parts.ts";
import { workspaceOf } from "../workspace.ts";
import type { FileSystem } from "./file-system.ts";
import { isOutput, MEMORIES, MEMORY_QUOTA, OUTPUTS, SCRATCH_QUOTA } from "./folders.ts";
import { absolute, scratchFiles } from "./scratch-files.ts";

const NO_FILES: Scratch = { get: () => undefined, set() {}, delete() {}, paths: () => [] };

/** The card's `own` files, with `/outputs/` and `/memories/` laid over them. A tool that `memory` gave has only those. */
export function mountedFiles(
  card: PlainCard,
  project: Project,
  context: ToolContext,
  own: (() => Promise<FileSystem>) | undefined,
): FileSystem {
  const isVirtual = card.filesystem === "scratch";
  const mounts = new Map<string, FileSystem>();
  if (context.memory) mounts.set(MEMORIES, scratchFiles(context.memory, MEMORY_QUOTA, MEMORIES));
  // In a container, the workspace itself may be /outputs.
  const workspace = posix.join(workspaceOf(context, project) ?? "", "/");
  const ownsOutputs = own && (isVirtual || isOutput(workspace));
  if (!ownsOutputs) mounts.set(OUTPUTS, scratchFiles(context.scratch, SCRATCH_QUOTA, OUTPUTS));

  let opened: Promise<FileSystem> | undefined;
  const isRoot = (path: string): boolean => (isVirtual || !own) && absolute(path) === "/";
  const at = async (path: string): Promise<FileSystem> => {
    // A relative path is the workspace's, where there is one.
    const mounted = (isVirtual || /^[/\\]/.test(path)) && mounts.get(`/${absolute(path).split("/")[1]}`);
    if (mounted) return mounted;
    if (own) {
      opened ??= own();
      return opened;
    }
    if (isRoot(path)) return scratchFiles(NO_FILES);
    const hint = `Begin the path with ${MEMORIES}/ for your notes, or ${OUTPUTS}/ for a file that the caller gets.`;
    throw refusal(`This tool cannot reach ${path}.`, hint);
  };

  return {
    read: async (path) => (await at(path)).read(path),
    async readAny(path) {
      const files = await at(path);
      return (files.readAny ?? files.read)(path);
    },
    write: async (path, text) => (await at(path)).write(path, text),
    edit: async (path, change) => (await at(path)).edit(path, change),
    remove: async (path) => (await at(path)).remove(path),
    async list(path) {
      const entries = await (await at(path)).list(path);
      if (!isRoot(path)) return entries;
      const folders = [...mounts.keys()].map((folder) => ({ name: folder.slice(1), isFolder: true }));
      return [...entries.filter(({ name }) => !mounts.has(`/${name}`)), ...folders];
    },
    async walk(path) {
      const found = await (await at(path)).walk(path);
      if (!isRoot(path)) return found;
      const mounted = (await Promise.all([...mounts].map(([folder, files]) => files.walk(folder)))).flat();
      const unhidden = found.filter(({ path }) => !mounts.has(`/${path.split("/")[1]}`));
      return [...unhidden, ...mounted.map(({ path }) => ({ path, below: path.slice(1) }))];
    },
  };
}
