import { appendFileSync, existsSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

/** Makes home if need be, and keeps the files that match `pattern` in it out of git. */
export function makeHome(home: string, pattern: string): void {
  const isNew = mkdirSync(home, { recursive: true, mode: 0o700 }) !== undefined;
  const file = join(home, ".gitignore");
  const text = existsSync(file) ? readFileSync(file, "utf8") : "";
  // A home that was there before may hold cards that the user wants in git.
  const line = isNew ? "*" : `/${pattern}`;
  if (text.split(/\r?\n/).some((known) => known === "*" || known === line)) return;
  appendFileSync(file, `${/(^|\n)$/.test(text) ? "" : "\n"}${line}\n`, { mode: 0o600 });
}
