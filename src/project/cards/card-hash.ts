import { digest } from "../../base/digest.ts";
import type { AgentCard } from "./card.ts";

/** Where the card is, and the objects of a program, which have no stable form. */
const LEFT_OUT = new Set(["source", "isDefault", "graph", "tool", "codeTools", "chatModel"]);

/** Tells one version of a card from another, also across processes. */
export function cardHash(card: AgentCard): string {
  return digest(Object.fromEntries(Object.entries(card).filter(([field]) => !LEFT_OUT.has(field)))).slice(0, 22);
}
