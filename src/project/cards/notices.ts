import { someOf } from "../../base/text.ts";
import type { Problem } from "../files/problem.ts";

const NOTICES = {
  withheld_tools: ["Tools withheld", "Pass --allow-write for writes, or --sandbox or --shell for those and a shell."],
  withheld_web: ["Web tools withheld", "Pass --allow-web."],
  unavailable_tools: ["Tools with no counterpart", "An MCP server's tools work once --config-path defines it."],
  unavailable_model: ["Models that are unknown or have no key", "The default model is used in their place."],
  ignored_field: ["Fields with no effect", undefined],
} as const;

const MOST_LISTED = 6;

/** Something that is true of many cards at once, and is said once for all of them. */
export interface Notice {
  readonly code: keyof typeof NOTICES;
  readonly item: string;
}

export function summariseNotices(cards: readonly { source?: string; notices: readonly Notice[] }[]): Problem[] {
  return Object.entries(NOTICES).flatMap(([code, [subject, hint]]) => {
    const affected = cards.filter(({ notices }) => notices.some((notice) => notice.code === code));
    if (affected.length === 0) return [];
    const notices = affected.flatMap((card) => card.notices).filter((notice) => notice.code === code);
    const items = [...new Set(notices.map(({ item }) => item))];
    const where = affected.length > 1 ? ` in ${affected.length} cards` : "";
    const message = `${subject}${where}: ${someOf(items, MOST_LISTED)}.`;
    return [{ file: where ? undefined : affected[0]?.source, code, message, hint }];
  });
}
