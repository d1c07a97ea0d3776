import { AgentServeError, choiceHint } from "../base/errors.ts";
import type { ModuleRef } from "../project/cards/card.ts";

/** One export of the user's TypeScript or JavaScript module. A module runs once, and again after an edit. */
export async function loadExport({ path, exportName }: ModuleRef): Promise<unknown> {
  const { loadModule } = await import("./load-module.ts");
  const exported = await loadModule(path);
  if (Object.hasOwn(exported, exportName)) return exported[exportName];
  if (exportName === "default" && typeof exported === "function") return exported;
  throw new AgentServeError("invalid_card", `The module does not export "${exportName}".`, {
    place: path,
    hint: choiceHint(exportName, Object.keys(exported)),
  });
}
