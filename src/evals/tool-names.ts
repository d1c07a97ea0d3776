import { distance } from "fastest-levenshtein";
import picomatch from "picomatch";

/** A glob will do for a name, and an upstream's tool may go without its server's prefix. */
export function named(glob: string): (tool: { readonly name: string }) => boolean {
  if (!/[*?[{]/.test(glob)) return ({ name }) => name === glob || name.endsWith(`__${glob}`);
  const matches = picomatch([glob, `*__${glob}`], { bash: true, dot: true });
  return ({ name }) => matches(name);
}

export function unprefixed(tool: string): string {
  return tool.slice(tool.includes("__", 1) ? tool.indexOf("__", 1) + 2 : 0);
}

/** The tool whose name differs from `written` only in one letter, in the order of two, or in letter case. */
export function nearestTool(written: string, tools: readonly string[]): string | undefined {
  const sorted = (name: string): string => [...name.toLowerCase()].sort().join("");
  const isNear = (name: string): boolean =>
    distance(written.toLowerCase(), name.toLowerCase()) <= (sorted(written) === sorted(name) ? 2 : 1);
  return tools.find((tool) => isNear(tool) || isNear(unprefixed(tool)));
}
