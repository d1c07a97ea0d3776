import { hashOf } from "../../base/digest.ts";

const LONGEST = 64;
/** Gemini refuses the whole request if one name starts with a digit or a dash. */
const LEGAL = /^[a-zA-Z_][a-zA-Z0-9_-]{0,63}$/;

/**
 * A name that every provider accepts. One that has to change ends in a hash of the original, so it stays distinct,
 * and the same at every start whichever other tools there are.
 */
export function legalName(name: string, taken: (name: string) => boolean): string {
  if (LEGAL.test(name) && !taken(name)) return name;
  const stem = name.replace(/[^a-zA-Z0-9_-]/g, "_").replace(/^(?![a-zA-Z_])/, "_");
  for (let salt = 0; ; salt++) {
    const hash = hashOf(`${salt}:${name}`, "hex").slice(0, 8);
    const candidate = `${stem.slice(0, LONGEST - hash.length - 1)}_${hash}`;
    if (!taken(candidate)) return candidate;
  }
}
