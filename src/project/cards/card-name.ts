import { hashOf } from "../../base/digest.ts";

// MCP allows more, but the model providers behind its clients do not.
const LONGEST = 64;

export function isToolName(name: string): boolean {
  return name.length <= LONGEST && /^[\w-]+$/.test(name);
}

/** A valid tool name that is as like `text` as can be, and the same at every start. */
export function toToolName(text: string): string {
  if (isToolName(text)) return text;
  const unaccented = text.normalize("NFKD").replace(/\p{M}/gu, "");
  const name = unaccented.replace(/[^\w-]+/g, "_");
  if (isToolName(name) && !/(?![\w-])[\p{L}\p{N}]/u.test(unaccented)) return name;
  // Letters were lost, so a digest keeps two such names apart.
  const digest = hashOf(text.normalize(), "hex").slice(0, 8);
  return `${/[^\W_]/.test(name) ? name.slice(0, LONGEST - 9) : "agent"}_${digest}`;
}

export function stemOf(source: string): string {
  const path = /^\w+:\/\//.test(source) ? source.replace(/[?#].*/s, "") : source;
  return (path.split(/[/\\]/).at(-1) ?? "").replace(/(\.agent|\.chatmode)?\.(md|markdown|ya?ml|toml|jsonc?)$/i, "");
}
