export type Effect = "allow" | "ask" | "deny";

/** `*` in a pattern is any text. Of the rules that match, the last decides; with none, the thing is allowed. */
export interface Rule {
  readonly pattern: string;
  readonly effect: Effect;
  /** It passes over a tool that is marked as read-only. */
  readonly sparesReaders?: boolean;
}

/** From the mildest. */
export const EFFECTS: readonly Effect[] = ["allow", "ask", "deny"];

export function strictest(effects: readonly Effect[]): Effect {
  return EFFECTS.findLast((effect) => effects.includes(effect)) ?? "allow";
}

export function effectOf(rules: readonly Rule[], applies: (rule: Rule) => boolean): Effect {
  return rules.findLast(applies)?.effect ?? "allow";
}

/** What lists of rules say of a tool that is not built in. */
export function effectOnTool(lists: readonly (readonly Rule[])[], tool: string, isReader: boolean): Effect {
  // OpenCode and Gemini CLI put one underscore after a server's name.
  const names = [tool, tool.replace("__", "_")].map((name) => name.toLowerCase());
  const applies = ({ pattern, sparesReaders }: Rule): boolean =>
    !(sparesReaders && isReader) && names.some((name) => matchesPattern(pattern.toLowerCase(), name));
  return strictest(lists.map((rules) => effectOf(rules, applies)));
}

/** `*` is any text. It never goes back, so a model's text cannot make it slow. */
export function matchesPattern(pattern: string, text: string): boolean {
  const [first = "", ...middle] = pattern.split("*");
  const last = middle.pop();
  if (last === undefined) return text === first;
  let at = text.startsWith(first) ? first.length : -1;
  for (const piece of middle) {
    const found = at < 0 ? -1 : text.indexOf(piece, at);
    at = found < 0 ? -1 : found + piece.length;
  }
  return at >= 0 && text.length - last.length >= at && text.endsWith(last);
}
