import type { Problem } from "../project.ts";

/** Where a card came from, as a caller, a model or a log may see it. A URL can hold a secret in its query, or before its host. */
export function shownSource(source: string | undefined): string | undefined {
  return source?.replace(/^((?:https?|hf):\/\/)(?:[^/?#]*@)?([^?#]*).*/is, "$1$2");
}

export function shownProblem(problem: Problem): Problem {
  return { ...problem, file: shownSource(problem.file) };
}
