import { readFileSync, statSync } from "node:fs";
import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";
import { createJiti, type Jiti, type ModuleCache } from "jiti";
import { AgentServeError, messageOf } from "../base/errors.ts";
import type { JsonObject } from "../base/json.ts";
import { defineTool } from "./define-tool.ts";

/** The user's modules. An edit to any of them drops them all, since they may import each other. */
class UserModules {
  #modules: ModuleCache = {};
  readonly #versions = new Map<string, string>();
  #queue: Promise<unknown> = Promise.resolve();

  /** One at a time: jiti would hand a module that is still loading to a second importer. */
  load(path: string): Promise<JsonObject> {
    const loading = this.#queue.then(() => this.#loadNow(path));
    this.#queue = loading.catch(() => {});
    return loading;
  }

  async #loadNow(path: string): Promise<JsonObject> {
    if ([...this.#versions].some(([file, version]) => versionOf(file) !== version)) {
      this.#modules = {};
      this.#versions.clear();
    }
    try {
      const jiti = jitiFor(path);
      const filename = jiti.resolve(path);
      if (!this.#modules[filename]) {
        const source = readFileSync(filename, "utf8");
        // Node's own loader never forgets a module, so JavaScript takes the same way as TypeScript.
        await jiti.evalModule(source, { filename, cache: this.#modules, async: true, forceTranspile: true });
      }
      return Object(this.#modules[filename]?.exports);
    } catch (cause) {
      const reason = versionOf(path) ? `The module failed to load: ${messageOf(cause)}` : "There is no such file.";
      throw new AgentServeError("invalid_card", reason, { place: path, cause });
    } finally {
      for (const [file, module] of Object.entries(this.#modules)) {
        if (!module.loaded) delete this.#modules[file];
        else if (!this.#versions.has(file)) this.#versions.set(file, versionOf(file));
      }
    }
  }
}

// Modules belong to the process, as with `import`: a tool and a hook from one file share its variables.
const userModules = new UserModules();

export function loadModule(path: string): Promise<JsonObject> {
  return userModules.load(path);
}

/** The file that an import names, by the rules that loading follows. */
export function resolveImport(specifier: string, importer: string): string | undefined {
  const url = createJiti(importer, { fsCache: false }).esmResolve(specifier, { try: true });
  return url && fileURLToPath(url);
}

function versionOf(file: string): string {
  const stats = statSync(file, { throwIfNoEntry: false });
  return stats ? `${stats.mtimeMs}/${stats.size}` : "";
}

/** What a module may import although it is not installed beside it. */
const LENT: Readonly<Record<string, () => unknown>> = {
  "agent-serve": () => ({ defineTool }),
  zod: () => createRequire(import.meta.url)("zod"),
};

function jitiFor(path: string): Jiti {
  const virtualModules = {};
  // The file cache is off because it would run code from a temporary folder that other users can write to.
  const jiti = createJiti(path, { fsCache: false, moduleCache: false, virtualModules });
  for (const [name, get] of Object.entries(LENT)) {
    if (!jiti.esmResolve(name, { try: true })) Object.defineProperty(virtualModules, name, { get });
  }
  return jiti;
}
