import { dirname } from "node:path";
import type { Problems } from "../files/problem.ts";
import { membersOf } from "./card.ts";
import { toToolName } from "./card-name.ts";
import type { CardDraft } from "./draft.ts";

/** Gives each card a name of its own. Where that cannot be, the later cards are reported and lose their card. */
export function settleNames(all: readonly CardDraft[], problems: Problems): CardDraft[] {
  const drafts = withoutImpostors(all, problems);
  const referred = new Set(drafts.flatMap(({ card }) => (card ? membersOf(card) : [])));
  const changed = new Map<CardDraft, CardDraft | undefined>();
  for (const [name, group] of byName(drafts)) {
    const [first, ...others] = group;
    if (!first || others.length === 0) continue;
    const folders = group.map(({ source }) => dirname(source ?? ""));
    const inToolCards = group.filter((_, at) => /[/\\]tool-cards$/.test(folders[at] ?? ""));
    const [winner] = inToolCards;
    if (winner && inToolCards.length === 1) {
      for (const loser of group.filter((draft) => draft !== winner)) {
        const message = `This card gives way to ${winner.source}, which is also called "${name}".`;
        problems.warnings.push({ file: loser.source, line: loser.nameLine, code: "duplicate_name", message });
        changed.set(loser, undefined);
      }
    } else if (!referred.has(name) && new Set(folders).size > 1 && group.every(({ source }) => source)) {
      const names = distinguish(folders).map((folder) => toToolName(folder ? `${name}_${folder}` : name));
      for (const [at, draft] of group.entries()) changed.set(draft, renamed(draft, names[at] ?? name));
      const message = `${group.length} cards are called "${name}", and are served as ${names.join(", ")}.`;
      problems.warnings.push({ file: first.source, line: first.nameLine, code: "duplicate_name", message });
    }
  }

  const taken = new Map<string, CardDraft>();
  return drafts
    .flatMap((draft) => (changed.has(draft) ? (changed.get(draft) ?? []) : draft))
    .flatMap((draft) => {
      const rival = taken.get(draft.name);
      if (!rival) taken.set(draft.name, draft);
      if (!rival) return [draft];
      const message = `This card and ${rival.source ?? "an agent made in code"} are both called "${draft.name}".`;
      const hint = 'Give one of them another "name".';
      problems.errors.push({ file: draft.source, line: draft.nameLine, code: "duplicate_name", message, hint });
      return [];
    });
}

/** A card that is not trusted never takes, or changes, the name by which one of the operator's is called. */
function withoutImpostors(drafts: readonly CardDraft[], problems: Problems): readonly CardDraft[] {
  if (!drafts.some(({ confinedTo }) => confinedTo)) return drafts;
  const taken = new Set(drafts.flatMap(({ confinedTo, name, aliases }) => (confinedTo ? [] : [name, ...aliases])));
  return drafts.filter(({ confinedTo, name, source: file, nameLine: line }) => {
    if (!confinedTo || !taken.has(name)) return true;
    const message = `This card is left out, as one of your own is also called "${name}".`;
    problems.warnings.push({ file, line, code: "duplicate_name", message });
    return false;
  });
}

function byName(drafts: readonly CardDraft[]): Map<string, CardDraft[]> {
  const groups = new Map<string, CardDraft[]>();
  for (const draft of drafts) {
    if (!groups.has(draft.name)) groups.set(draft.name, []);
    groups.get(draft.name)?.push(draft);
  }
  return groups;
}

function renamed(draft: CardDraft, name: string): CardDraft {
  return { ...draft, name, aliases: [], card: draft.card && { ...draft.card, name } };
}

/** The part of each folder's path that the others lack, which is the same on every machine. */
function distinguish(folders: readonly string[]): string[] {
  const paths = folders.map((folder) => folder.split(/[/\\]/));
  const [first = []] = paths;
  const shortest = paths.reduce((least, path) => Math.min(least, path.length), first.length);
  const agreeAt = (at: number): boolean => paths.every((path) => path.at(at) === first.at(at));
  let start = 0;
  while (start < shortest && agreeAt(start)) start++;
  let end = 0;
  while (start + end < shortest && agreeAt(-end - 1)) end++;
  return paths.map((path) =>
    path
      .slice(start, path.length - end)
      .map((part) => part.replace(/^\./, ""))
      .join("_"),
  );
}
