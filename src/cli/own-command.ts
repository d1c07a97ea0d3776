import { existsSync, realpathSync } from "node:fs";
import { delimiter, join } from "node:path";
import type { Invocation } from "./invocation.ts";

/** The words that start this program from any folder, with no PATH. */
export function ownCommand({ definitions }: Pick<Invocation, "definitions">): [program: string, ...args: string[]] {
  // A program of the user's own may need a loader.
  return [process.execPath, ...(definitions ? process.execArgv : []), realpathSync(process.argv[1] ?? "")];
}

/** Whether `agent-serve` is a command in any shell of the user's, and not only in one that npm has opened. */
export function isOnPath(): boolean {
  const folders = (process.env.PATH ?? "")
    .split(delimiter)
    .filter((folder) => folder && !folder.includes("node_modules"));
  return folders.some((folder) => existsSync(join(folder, "agent-serve")));
}
