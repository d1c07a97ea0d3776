import { isUtf8 } from "node:buffer";
import { randomUUID } from "node:crypto";
import { constants, type Dirent, type Stats } from "node:fs";
import * as fs from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { systemCodeOf } from "../../base/errors.ts";
import { refusal } from "../tool-parts.ts";

const MOST_FILE_MEBIBYTES = 16;

/** With macOS's O_NOFOLLOW_ANY, which Node does not name, a link anywhere in the path fails the call. */
const NO_LINKS = process.platform === "darwin" ? 0x20000000 : (constants.O_NOFOLLOW ?? 0);

/**
 * A sandboxed command can swap a folder for a link after its path was checked.
 * On Linux the folder is therefore held open, checked again, and reached through its descriptor.
 */
async function inFolder<T>(real: string, act: (folder: string) => Promise<T>): Promise<T> {
  if (process.platform !== "linux") return act(real);
  const handle = await fs.open(real, constants.O_RDONLY | constants.O_DIRECTORY);
  try {
    const held = `/proc/self/fd/${handle.fd}`;
    if ((await fs.readlink(held)) !== real) throw refusal("The folder was moved while it was in use.");
    return await act(held);
  } finally {
    await handle.close();
  }
}

function atPath<T>(real: string, act: (path: string) => Promise<T>): Promise<T> {
  return inFolder(dirname(real), (folder) => act(join(folder, basename(real))));
}

export function readBytes(real: string, shown: string, mostMebibytes = MOST_FILE_MEBIBYTES): Promise<Buffer> {
  return atPath(real, async (path) => {
    // Without O_NONBLOCK, opening a named pipe waits for ever.
    const file = await fs.open(path, constants.O_RDONLY | (constants.O_NONBLOCK ?? 0) | NO_LINKS);
    try {
      const stats = await file.stat();
      if (!stats.isFile()) throw refusal(`${shown} is ${stats.isDirectory() ? "a folder" : "not a regular file"}.`);
      if (stats.size > mostMebibytes * 2 ** 20) {
        throw refusal(`${shown} is over the limit of ${mostMebibytes} MiB for one file.`);
      }
      return await file.readFile();
    } finally {
      await file.close();
    }
  });
}

/** `exact` refuses a file that could not be written back unchanged. */
export async function readText(real: string, shown: string, exact = false): Promise<string> {
  return asText(await readBytes(real, shown), shown, exact);
}

export function asText(bytes: Buffer, shown: string, exact = false): string {
  if (bytes.includes(0) || (exact && !isUtf8(bytes))) throw refusal(`${shown} is not UTF-8 text.`);
  return bytes.toString();
}

/** Keeps the file's owner, group and mode. */
export async function writeText(real: string, text: string): Promise<void> {
  await makeFolder(dirname(real));
  await atPath(real, async (path) => {
    const old = await fs.lstat(path).catch(() => undefined);
    if (old) await fs.access(path, constants.W_OK);
    if (!(await replace(path, text, old?.isFile() ? old : undefined))) await overwrite(path, text);
  });
}

/**
 * Written beside the file and renamed, so that a crash or a full disk never leaves half of it.
 * Gives false if we may not give the new file the old one's owner.
 */
async function replace(path: string, text: string, old: Stats | undefined): Promise<boolean> {
  const draft = join(dirname(path), `.${randomUUID()}.tmp`);
  const flags = constants.O_WRONLY | constants.O_CREAT | constants.O_EXCL | NO_LINKS;
  const file = await fs.open(draft, flags, old ? 0o600 : 0o666);
  try {
    try {
      if (old && !(await takeOwner(file, old))) return false;
      if (old) await file.chmod(old.mode & 0o777);
      await file.writeFile(text);
    } finally {
      await file.close();
    }
    await fs.rename(draft, path);
    return true;
  } finally {
    await fs.rm(draft, { force: true });
  }
}

async function takeOwner(file: fs.FileHandle, { uid, gid }: Stats): Promise<boolean> {
  const ours = await file.stat();
  if (ours.uid === uid && ours.gid === gid) return true;
  return file.chown(uid, gid).then(
    () => true,
    () => false,
  );
}

async function overwrite(path: string, text: string): Promise<void> {
  const file = await fs.open(path, constants.O_WRONLY | (constants.O_NONBLOCK ?? 0) | NO_LINKS);
  try {
    if ((await file.stat()).nlink > 1) throw refusal("The file is another user's, and has a hard link elsewhere.");
    await file.writeFile(text);
    await file.truncate(Buffer.byteLength(text));
  } finally {
    await file.close();
  }
}

async function makeFolder(real: string): Promise<void> {
  if (await fs.lstat(real).catch(() => undefined)) return;
  await makeFolder(dirname(real));
  await atPath(real, (path) => fs.mkdir(path)).catch((error: unknown) => {
    if (systemCodeOf(error) !== "EEXIST") throw error;
  });
}

/** A file, a link (not what it leads to) or an empty folder. */
export function removeEntry(real: string): Promise<void> {
  return atPath(real, async (path) => ((await fs.lstat(path)).isDirectory() ? fs.rmdir(path) : fs.unlink(path)));
}

export async function readFolder(real: string): Promise<Dirent[]> {
  const entries = await inFolder(real, (folder) => fs.readdir(folder, { withFileTypes: true }));
  return entries.sort((a, b) => (a.name < b.name ? -1 : 1));
}

const FAULTS: Readonly<Record<string, string>> = {
  ENOENT: "does not exist",
  ENOTDIR: "has a file where a folder is needed",
  EISDIR: "is a folder",
  ENOTEMPTY: "is a folder that is not empty",
  EACCES: "is not permitted by the operating system",
  EPERM: "is not permitted by the operating system",
  ELOOP: "is a link that cannot be followed",
  ENAMETOOLONG: "is too long a name",
};

/** Tells of a system error by the path that the model used. */
export async function explained<T>(shown: string, act: () => Promise<T>): Promise<T> {
  try {
    return await act();
  } catch (error) {
    if (!(error instanceof Error && "syscall" in error)) throw error;
    const code = systemCodeOf(error);
    throw refusal(`${shown} ${FAULTS[code] ?? `cannot be used (${code})`}.`);
  }
}
