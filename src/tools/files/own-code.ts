import { readFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import type { Project } from "../../project/project.ts";
import { modulesOf } from "../../project/sources.ts";
import { isInside, realPath } from "./real-path.ts";

const RELATIVE_IMPORT = /\b(?:from|import|require)\s*\(?\s*["'](\.\.?(?:\/[^"'\n]*)?)["']/g;

/** The code below `root` that the server may yet load: its own, and the user's modules with what they import. */
export async function ownCode(root: string, { cards, config }: Project): Promise<string[]> {
  const named = await Promise.all(modulesOf(cards, config).map((path) => realPath(path).catch(() => path)));
  const code = new Set(named.filter((path) => isInside(root, path)));
  for (const path of code) {
    const text = await readFile(path, "utf8").catch(() => "");
    for (const [, specifier = ""] of text.matchAll(RELATIVE_IMPORT)) {
      const imported = (await import("../load-module.ts")).resolveImport(specifier, path);
      if (imported && isInside(root, imported)) code.add(imported);
    }
  }
  const server = dirname(fileURLToPath(import.meta.url));
  if (isInside(root, server)) code.add(server);
  return code.size > 0 ? [...code, join(root, "node_modules")] : [];
}
