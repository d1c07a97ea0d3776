import { AgentServeError, choiceHint } from "../base/errors.ts";

/** A misspelt option would be ignored, and `token` for `tokens` would then leave a server open. */
export function refuseUnknownOptions<Options extends object>(
  place: string,
  given: Options,
  known: readonly (keyof Options & string)[],
): void {
  const unknown = Object.keys(given).find((name) => !known.some((option) => option === name));
  if (unknown === undefined) return;
  throw new AgentServeError("usage", `There is no option "${unknown}".`, { place, hint: choiceHint(unknown, known) });
}
