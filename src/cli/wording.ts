import { isAbsolute, relative } from "node:path";
import { formatProblem } from "../project/files/problem.ts";
import type { Problem } from "../project/project.ts";
import { oneLine } from "../telemetry/terminal-text.ts";

export function count(amount: number, noun: string): string {
  // Not `toLocaleString`: the first use of a locale loads its data, which every start would wait for.
  return `${String(amount).replace(/\B(?=(\d{3})+$)/g, ",")} ${noun}${amount === 1 ? "" : "s"}`;
}

const MOST_NAMES = 12;

export function someOf(names: readonly string[]): string {
  const more = names.length - MOST_NAMES;
  return `${names.slice(0, MOST_NAMES).join(", ")}${more > 0 ? ` and ${more} more` : ""}`;
}

/** A file under the current folder, by its short name. */
export function nearby(file: string): string {
  const short = isAbsolute(file) ? relative(".", file) : file;
  return short.startsWith("..") ? file : short || ".";
}

export function describeProblem(problem: Problem): string {
  return formatProblem({ ...problem, file: problem.file && nearby(problem.file) });
}

/** For a command that the reader may paste. */
export function shellWord(word: string): string {
  if (process.platform === "win32") return /^[\w@+=:./\\-]+$/.test(word) ? word : `"${word}"`;
  return /^[\w@+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** Columns, with numbers to the right. */
export function table(rows: readonly (readonly (string | number)[])[]): string {
  const cells = rows.map((row) => row.map((cell) => oneLine(cell.toLocaleString("en"))));
  const columns = (cells[0] ?? []).map((_heading, column) => ({
    width: cells.reduce((widest, row) => Math.max(widest, row[column]?.length ?? 0), 0),
    numeric: rows.some((row) => typeof row[column] === "number"),
  }));
  const line = (row: readonly string[]): string =>
    columns.map(({ width, numeric }, at) => (row[at] ?? "")[numeric ? "padStart" : "padEnd"](width)).join("  ");
  return cells.map((row) => `${line(row).trimEnd()}\n`).join("");
}
