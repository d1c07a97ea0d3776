import type { ToolSpec } from "../model.ts";

const LEGAL = /^[\w-]{1,64}$/;
const LONGEST_READ = 300;
/** The namespaces in which chat templates and other products put tools. */
const NAMESPACE = /^(to=)?(functions?|tools?|default_api|mcp)(\.|:+|\/|__)/i;
/** A chat template's next token, the brackets of a call, or its number. */
const TRAILER = /(<|\(|\{|\n|:\d+$).*/s;

/**
 * The offered tool that a name means, if it differs only in letter case, separators, or what a template put around it.
 * A misspelling is never guessed at: `erase` and `erases` may be different tools.
 */
export function mendName(written: string, tools: readonly ToolSpec[]): { name: string; tool?: ToolSpec } {
  const exact = tools.find(({ name }) => name === written);
  if (exact) return { name: written, tool: exact };
  const bare = written.slice(0, LONGEST_READ).trim().replace(TRAILER, "");
  const readings = [bare, bare.replace(/^["'`]/, "").replace(NAMESPACE, "")].map(squashed);
  const isMeant = (name: string): boolean => {
    const key = squashed(name);
    // Some servers repeat the name in each piece of a stream.
    return key !== "" && readings.some((reading) => reading !== "" && reading.replaceAll(key, "") === "");
  };
  const [whole, ...others] = tools.filter(({ name }) => isMeant(name));
  if (whole && others.length === 0) return { name: whole.name, tool: whole };
  // A name without its server stays so. The agent decides, as it also knows the tools that are not on offer.
  const [tool, ...rivals] = whole ? [] : tools.filter(({ name }) => isMeant(withoutServer(name)));
  if (tool && rivals.length === 0) return { name: withoutServer(tool.name), tool };
  // Providers refuse a history in which a call has an illegal name.
  return { name: LEGAL.test(written) ? written : bare.replace(/[^\w-]/g, "_").slice(0, 64) || "unnamed" };
}

function squashed(name: string): string {
  return name.toLowerCase().replace(/[\s"'`_.:/\\-]/g, "");
}

function withoutServer(name: string): string {
  return name.replace(/^.+?__/, "");
}
