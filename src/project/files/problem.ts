import { AgentServeError } from "../../base/errors.ts";

/** Something wrong with a card, the config or a flag. */
export interface Problem {
  readonly file?: string;
  readonly line?: number;
  readonly code: string;
  readonly message: string;
  readonly hint?: string;
}

/** The keys that lead to a value in a file. */
export type Path = readonly PropertyKey[];

/** A field, or a line. */
export type Position = Path | number;

export type FileLine = Pick<Problem, "file" | "line">;

export interface Problems {
  readonly errors: Problem[];
  readonly warnings: Problem[];
}

/** Where the problems of one file go. */
export interface Report {
  error(at: Position, code: string, message: string, hint?: string): void;
  warn(at: Position, code: string, message: string, hint?: string): void;
}

const MOST_PER_FILE = 50;

/** `file:line: message hint` */
export function formatProblem({ file, line, message, hint }: Problem): string {
  const place = file ? `${shownSource(file)}${line ? `:${line}` : ""}: ` : "";
  return `${place}${message}${hint ? ` ${hint}` : ""}`;
}

export function noProblems(): Problems {
  return { errors: [], warnings: [] };
}

export function reportTo(problems: Problems, locate: (path: Path) => FileLine): Report {
  const addTo = (list: Problem[]): Report["error"] => {
    let added = 0;
    return (at, code, message, hint) => {
      if (++added > MOST_PER_FILE) return;
      const place = typeof at === "number" ? { ...locate([]), line: at } : locate(at);
      list.push({ ...place, code, message, ...(hint && { hint }) });
    };
  };
  return { error: addTo(problems.errors), warn: addTo(problems.warnings) };
}

/** The same report, for the block at `prefix`. */
export function reportUnder(report: Report, ...prefix: Path): Report {
  const place = (at: Position): Position => (typeof at === "number" ? at : [...prefix, ...at]);
  return {
    error: (at, ...rest) => report.error(place(at), ...rest),
    warn: (at, ...rest) => report.warn(place(at), ...rest),
  };
}

/** Warns of each field that is set although we do nothing with it. `hints` says what to use instead. */
export function warnOfIdleFields(fields: object, hints: Readonly<Record<string, string>>, report: Report): void {
  for (const [field, value] of Object.entries(fields)) {
    if (value === undefined || value === false || !Object.hasOwn(hints, field)) continue;
    report.warn([field], "ignored_field", `"${field}" has no effect here.`, hints[field]);
  }
}

/** Reports what was thrown while reading something. `subject` names it where the place does not. */
export function reportThrown(report: Report, at: Position, code: string, thrown: unknown, subject?: string): void {
  if (!(thrown instanceof AgentServeError)) throw thrown;
  const message = subject ? `${subject}: ${thrown.reason}` : thrown.reason;
  report.error(at, thrown.code === "limit_reached" ? thrown.code : code, message, thrown.hint);
}

/** Where a card came from, as a caller, a model or a log may see it. A URL can hold a secret in its query, or before its host. */
export function shownSource(source: string | undefined): string | undefined {
  return source?.replace(/^((?:https?|hf|git\+\w+):\/\/)(?:[^/?#]*@)?([^?#]*).*/is, "$1$2");
}

export function shownProblem(problem: Problem): Problem {
  return { ...problem, file: shownSource(problem.file) };
}
