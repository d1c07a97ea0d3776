import { delimiter, dirname } from "node:path";

const WINDOWS = process.platform === "win32";
const SYSTEM_PATH = WINDOWS ? "" : "/usr/local/bin:/usr/bin:/bin";

/**
 * The PATH of a child process, from the last of `envs` that has one. It ends with the running Node's folder, because
 * desktop hosts start us without the PATH of a login shell.
 */
export function searchPath(...envs: readonly Readonly<Record<string, string | undefined>>[]): string {
  const [, path = SYSTEM_PATH] =
    envs
      .flatMap((env) => Object.entries(env))
      .findLast(([name, value]) => value !== undefined && (WINDOWS ? name.toUpperCase() : name) === "PATH") ?? [];
  return [...new Set([...path.split(delimiter).filter(Boolean), dirname(process.execPath)])].join(delimiter);
}
