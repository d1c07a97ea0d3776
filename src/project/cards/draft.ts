import { join, relative, sep } from "node:path";
import type { JsonObject } from "../../base/json.ts";
import type { ServerConfig } from "../config/config.ts";
import type { Settings } from "../config/settings.ts";
import type { SourceFiles } from "../files/files.ts";
import type { Path, Position, Problem, Report } from "../files/problem.ts";
import type { YamlDocument } from "../files/yaml-document.ts";
import type { AgentCard, BuiltinTool, PlainCard } from "./card.ts";
import type { CardType } from "./card-schema.ts";
import type { Notice } from "./notices.ts";

/** A card's fields and body, from a file, from code or from flags. */
export interface CardInput {
  readonly data: JsonObject;
  readonly document?: YamlDocument;
  readonly source?: string;
  readonly body?: string;
  readonly bodyLine?: number;
  /** The file of the body, where there is no card file. */
  readonly bodyFile?: string;
  readonly isCardTool?: boolean;
  /** The files beside it are Claude Code's, so if it could be anybody's, it is too. */
  readonly isAmongClaudes?: boolean;
  /** Servers that flags give it. */
  readonly servers?: readonly ServerConfig[];
}

export interface NamedInput extends CardInput {
  readonly name: string;
  /** Set for another product's file: its body is no template, and it gets only the tools that it lists. */
  readonly foreign?: { readonly product: string; readonly instructionFiles: readonly string[] };
  readonly restrictions?: Restrictions;
}

/** What the fields of another product take away. No flag, and no other field, gives it back. */
export interface Restrictions extends Pick<PlainCard, "commandRules" | "toolRules"> {
  readonly denied: readonly BuiltinTool[];
  readonly asked: readonly string[];
  /** The fields to which only the sandbox can hold a shell. */
  readonly needingSandbox: readonly string[];
  readonly isReadOnly: boolean;
}

export interface TypedInput extends NamedInput {
  readonly type: CardType;
  /** The servers that `{{resource:…}}` may name. */
  readonly serverNames?: readonly string[];
}

/** One card, read without regard to the others. */
export interface CardDraft {
  readonly source?: string;
  readonly name: string;
  /** Other names by which a card may refer to it: the one it wrote, and its file's. */
  readonly aliases: readonly string[];
  /** Unset if there are errors. */
  readonly card?: AgentCard;
  readonly isCardTool: boolean;
  /** The root of its repository, if that is not trusted. It may call only cards of the same one. */
  readonly confinedTo?: string;
  /** It is read as a card of ours, but has nothing that a Claude Code file could not have. */
  readonly mayBeClaudes?: boolean;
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
  readonly files: SourceFiles;
  readonly report: Report;
  readonly written?: (path: Path) => string | undefined;
  readonly notices: Notice[];
  readonly source: string | undefined;
  /** What the card's paths are relative to. Unset for a remote card, which may name no file. */
  readonly folder: string | undefined;
}

/**
 * The folders at which a path of the card may start, the likeliest first. For a card of the operator's, that is the
 * workspace. In a repository, it is any folder above the card, since its author's workspace could have been any.
 */
export function startsOf({ settings, folder }: CardContext): string[] {
  const { repository, workspace } = settings;
  if (!repository || !folder) return [workspace];
  const names = relative(repository.root, folder).split(sep).filter(Boolean);
  const inside = [repository.root, ...names.map((_, at) => join(repository.root, ...names.slice(0, at + 1)))];
  return repository.isTrusted ? [...inside, workspace] : inside;
}

export function isUntrusted({ settings }: Pick<CardContext, "settings">): boolean {
  return settings.repository?.isTrusted === false;
}

/** The card's folder, for a field that names a file. */
export function localFolder({ folder, report }: CardContext, at: Position): string | undefined {
  if (!folder) report.error(at, "remote_card", "A remote card cannot use local files.", "Download the card first.");
  return folder;
}
