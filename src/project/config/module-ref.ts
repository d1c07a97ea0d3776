import { resolvePath, type SourceFiles } from "../files/files.ts";
import type { Report } from "../files/problem.ts";
import type { ModuleRef } from "./config.ts";

/** Reads `file.ts:name`. The file is sought in each of `folders`. */
export function parseModuleRef(
  written: string,
  folders: readonly string[],
  files: SourceFiles,
  report: Report,
): ModuleRef | undefined {
  const [, file = written, exportName] = /^(.+):([\w$]+)$/.exec(written) ?? [];
  const places = folders.map((folder) => resolvePath(folder, file));
  const example = `${file.replace(/\.\w+$/, "")}.ts:${exportName ?? "name"}`;
  if (/\.py$/i.test(file) || (exportName && !/\.[cm]?[jt]sx?$/i.test(file))) {
    const hint = `Export the function from a TypeScript or JavaScript file, and write "${example}".`;
    report.error([], "needs_python", `"${written}" needs Python, which agent-serve does not run.`, hint);
  } else if (!exportName) {
    report.error([], "invalid_field", `"${written}" names no export.`, `Write it as "${example}".`);
  } else {
    const path = places.find((place) => files.isFile(place));
    if (path) return { path, exportName };
    report.error([], "missing_file", `There is no file "${file}".`, `Looked for ${places.join(" and ")}.`);
  }
  return undefined;
}
