import type { Effect, Rule } from "./card.ts";

/** From the mildest. */
export const EFFECTS: readonly Effect[] = ["allow", "ask", "deny"];

export function strictest(effects: readonly Effect[]): Effect {
  return EFFECTS.findLast((effect) => effects.includes(effect)) ?? "allow";
}

export function effectOf(rules: readonly Rule[], applies: (rule: Rule) => boolean): Effect {
  return rules.findLast(applies)?.effect ?? "allow";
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
