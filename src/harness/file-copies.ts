import { mkdir, mkdtemp, readdir, realpath, rm, stat, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { digest } from "../base/digest.ts";
import { messageOf } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import type { OutputFile } from "../run/output-files.ts";
import type { Store } from "../store/store.ts";

/** A copy is made just before its run is stored. */
const YOUNG_MS = 60_000;

/** Real files for callers on this machine: in home for as long as their run is stored, or else until the process ends. */
export class FileCopies {
  readonly #inHome: string | undefined;
  readonly #log: Log;
  #temporary: Promise<string> | undefined;

  /** Each store that is named has a folder of its own, as it knows only its own runs. */
  constructor(home: string | undefined, store: string | undefined, log: Log) {
    this.#inHome = home && join(home, "outputs", store === undefined ? "" : `store-${digest(store).slice(0, 8)}`);
    this.#log = log;
  }

  /** Gives the paths. A failure is only logged, since the links still work. */
  async save(runId: string, files: readonly OutputFile[]): Promise<string[] | undefined> {
    const saveBelow = async (folder: string): Promise<string[]> => {
      const isNew = (await mkdir(folder, { recursive: true, mode: 0o700 })) !== undefined;
      if (isNew) await writeFile(join(folder, ".gitignore"), "*\n");
      return saveFiles(files, join(folder, runId));
    };
    try {
      const saved = this.#inHome && (await saveBelow(this.#inHome).catch(() => undefined));
      if (saved) return saved;
      this.#temporary ??= mkdtemp(join(tmpdir(), "agent-serve-outputs-"));
      return await saveBelow(await this.#temporary);
    } catch (error) {
      this.#log.warn(`The files of a run could not be copied to a folder: ${messageOf(error)}`, { run: runId });
      return undefined;
    }
  }

  /** Removes the copies of runs that the store no longer has. It never rejects. */
  async prune(store: Store, retentionMs: number): Promise<void> {
    if (!this.#inHome) return;
    for (const id of await readdir(this.#inHome).catch(() => [])) {
      const folder = join(this.#inHome, id);
      try {
        const isYoung = Date.now() - (await stat(folder)).mtimeMs < Math.min(YOUNG_MS, retentionMs);
        if (!/^run_\w+$/.test(id) || isYoung || (await store.readRun(id)).length > 0) continue;
        await rm(folder, { recursive: true, force: true });
      } catch (error) {
        this.#log.debug(`${folder} could not be removed: ${messageOf(error)}`);
      }
    }
  }

  async close(): Promise<void> {
    await this.#temporary?.then((folder) => rm(folder, { recursive: true, force: true })).catch(() => {});
  }
}

/** Each folder in home that may hold a run's copies, under its id. */
export async function foldersOfCopies(home: string): Promise<string[]> {
  const folder = join(home, "outputs");
  const names = await readdir(folder).catch(() => []);
  const ofStores = names.filter((name) => name.startsWith("store-")).map((name) => join(folder, name));
  return names.length > 0 ? [folder, ...ofStores] : [];
}

/**
 * Writes files into a folder, and gives their paths. A model chose the names, so none may follow a link out of the
 * folder, or become a hidden file such as `.git/config`.
 */
export async function saveFiles(files: readonly OutputFile[], folder: string): Promise<string[]> {
  const { bytesOf } = await import("../run/output-files.ts");
  await mkdir(folder, { recursive: true });
  const paths: string[] = [];
  for (const file of files) {
    const legal = process.platform === "win32" ? file.name.replace(/[<>:"|?*]/g, "_") : file.name;
    const parts = legal.split("/").map((part) => part.replace(/^\./, "_."));
    let real = await realpath(folder);
    for (const part of parts.slice(0, -1)) {
      real = join(real, part);
      await mkdir(real, { recursive: true });
      if ((await realpath(real)) !== real) throw new Error(`${real} is a link, which is not followed.`);
    }
    const path = join(folder, ...parts);
    await rm(path, { force: true });
    await writeFile(path, bytesOf(file), { flag: "wx" });
    paths.push(path);
  }
  return paths;
}
