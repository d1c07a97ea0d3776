import type { Settings } from "../config/settings.ts";
import type { Files } from "../files/files.ts";
import type { Path, Report } from "../files/problem.ts";
import type { Problem } from "../project.ts";
import type { AgentCard } from "./card.ts";
import type { Notice } from "./notices.ts";

/** One card, read without regard to the others. */
export interface Draft {
  readonly source?: string;
  readonly name: string;
  /** Other names by which a card may refer to it: the one it wrote, and its file's. */
  readonly aliases: readonly string[];
  /** Unset if there are errors. */
  readonly card?: AgentCard;
  readonly isCardTool: boolean;
  /** Members that it can do without. */
  readonly optionalMembers: readonly string[];
  readonly serverNames: readonly string[];
  readonly nameLine?: number;
  readonly memberLines: ReadonlyMap<string, number | undefined>;
  readonly errors: readonly Problem[];
  readonly warnings: readonly Problem[];
  readonly notices: readonly Notice[];
}

/** What each part of a card's reading is given. */
export interface CardContext {
  readonly settings: Settings;
  readonly files: Files;
  readonly report: Report;
  readonly written?: (path: Path) => string | undefined;
  readonly notices: Notice[];
  readonly source: string | undefined;
  /** What the card's paths are relative to. Unset for a remote card, which may name no file. */
  readonly folder: string | undefined;
}

/** The card's folder, for a field that names a file. */
export function localFolder({ folder, report }: CardContext, at: Path | number): string | undefined {
  if (!folder) report.error(at, "remote_card", "A remote card cannot use local files.", "Download the card first.");
  return folder;
}
