import { someOf } from "../../base/text.ts";
import { TRUST_HINT } from "../files/files.ts";
import type { Problem } from "../files/problem.ts";

const NOTICES = {
  withheld_tools: ["Tools withheld", "Pass --allow-write for writes, or --sandbox or --shell for those and a shell."],
  untrusted: ["Withheld from a repository's cards", TRUST_HINT],
  withheld_web: ["Web tools withheld", "Pass --allow-web."],
  unavailable_tools: ["Tools with no counterpart", "An MCP server's tools work once --config-path defines it."],
  needs_sandbox: ["Restrictions that only the sandbox can apply", "The shell is withheld. Pass --sandbox."],
  unapplied_restriction: ["Restrictions that cannot be applied", "The tools that they restrict are withheld."],
  editor_tools: ["Tools of an editor's window", "They are left out, as they are by Copilot outside VS Code."],
  server_needs: ["Unset variables of servers", "Set them in the environment or in .env."],
  missing_skills: ["Skills that were not found", "Pass --skills-dir."],
  missed_field: ["Fields that are not supported", undefined],
  unavailable_model: ["Models that are unknown or have no key", "The default model is used in their place."],
  ignored_field: ["Fields with no effect", undefined],
} as const;

const MOST_LISTED = 6;

/** Something that is true of many cards at once, and is said once for all of them. */
export interface Notice {
  readonly code: keyof typeof NOTICES;
  readonly item: string;
  /** The tool that is withheld because of the item. */
  readonly tool?: string;
}

/** The tools that a card asks for and does not get. */
export function withheldIn(notices: readonly Notice[]): string[] {
  const isTool = (code: string): boolean => /^withheld_|_tools$/.test(code);
  return notices.flatMap(({ code, item, tool }) => tool ?? (isTool(code) ? item : []));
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
