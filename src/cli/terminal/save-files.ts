import { access, constants, mkdir } from "node:fs/promises";
import { resolve } from "node:path";
import { messageOf } from "../../base/errors.ts";
import { saveFiles } from "../../harness/file-copies.ts";
import type { OutputFile } from "../../run/output-files.ts";
import type { RunResult } from "../../run/record.ts";
import { usageError } from "../flag-values.ts";

/** Before any model is paid. */
export async function prepareOutputDir(folder: string): Promise<void> {
  try {
    await mkdir(folder, { recursive: true });
    await access(folder, constants.W_OK);
  } catch (error) {
    throw usageError("--output-dir", `Files cannot be written to ${folder} (${messageOf(error)}).`);
  }
}

/** Gives the result with the path of each file in the folder. */
export async function saveInto(folder: string, result: RunResult, files: readonly OutputFile[]): Promise<RunResult> {
  const paths = await saveFiles(files, resolve(folder));
  return { ...result, files: result.files?.map((file, at) => ({ ...file, path: paths[at] })) ?? [] };
}
