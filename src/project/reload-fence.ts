import { dirname, relative, resolve } from "node:path";
import { AgentServeError } from "../base/errors.ts";
import type { AgentCard } from "./cards/card.ts";
import { realPathOf } from "./files/files.ts";
import type { Project } from "./project.ts";

const WRITES = ["write_file", "edit_file", "delete"];

/** Whether an agent may write in the workspace but nowhere else. From a shell with no sandbox, nothing can be kept. */
export function hasConfinedWriter(cards: readonly AgentCard[], sandbox: boolean): boolean {
  return cards.some((card) => {
    if (card.type !== "agent") return false;
    if (card.builtinTools.includes("execute")) return sandbox;
    return card.filesystem === "workspace" && card.builtinTools.some((tool) => WRITES.includes(tool));
  });
}

export function notTaken(place: string | undefined): AgentServeError {
  return new AgentServeError("forbidden", "An agent could have written this, so a reload does not take it.", {
    place,
    hint: "Review it, and restart the server.",
  });
}

/** Gives a check that throws for all but what agents could not write: earlier sources, the home, and what is outside. */
export function fenceAround({ workspace, home, sources }: Project): (path: string, real: string) => void {
  const root = realPathOf(workspace);
  const guarded = new Set([...sources.values(), ...(home ? [realPathOf(home)] : [])]);
  const isWritable = (path: string): boolean =>
    path === root || (!guarded.has(path) && dirname(path) !== path && isWritable(dirname(path)));
  return (path, real) => {
    // Where the path itself is writable it may be a link, which is as good as a copy of any file.
    const written = resolve(root, relative(workspace, path));
    if (sources.get(path) !== real && [path, written, real].some(isWritable)) throw notTaken(path);
  };
}
