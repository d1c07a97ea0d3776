import { choiceHint } from "../../base/errors.ts";
import { TRUST_HINT } from "../files/files.ts";
import type { Problem } from "../files/problem.ts";
import { noProblems, type Problems } from "../files/problem.ts";
import { type AgentCard, membersOf } from "./card.ts";
import type { CardDraft } from "./draft.ts";
import { settleNames } from "./name-clashes.ts";

export interface LinkedCards extends Problems {
  /** The cards that can run: each member is among them, and none reaches itself. */
  readonly cards: readonly AgentCard[];
  /** One for each sound card that needs a broken one. */
  readonly leftOut: readonly Problem[];
}

interface MemberLink {
  readonly written: string;
  readonly member: CardDraft;
  readonly isOptional: boolean;
}

// Finding the nearest name looks at every card, so it cannot be done for every card.
const MOST_HINTS = 50;

export function linkCards(read: readonly CardDraft[]): LinkedCards {
  const problems = noProblems();
  const drafts = settleNames(read, problems);
  const broken = new Set(drafts.filter(({ card }) => !card));
  const links = findLinks(drafts, broken, problems);
  const leftOut: Problem[] = [];
  const cards = new Map<CardDraft, AgentCard>();

  const finish = (draft: CardDraft): void => {
    const own = links.get(draft) ?? [];
    const missing = own.find(({ member, isOptional }) => !isOptional && !cards.has(member));
    if (!draft.card || broken.has(draft)) return;
    if (missing) {
      leftOut.push(at(draft, missing.written, "left_out", `This card is left out, as "${missing.written}" is.`));
      return;
    }
    const names = new Map(
      own.filter(({ member }) => cards.has(member)).map((link) => [link.written, link.member.name]),
    );
    // Whoever may call an agent can have it call its members.
    const inherited = own.flatMap(({ member }) => cards.get(member)?.requiredScopes ?? []);
    const requiredScopes = [...new Set([...draft.card.requiredScopes, ...inherited])];
    const card = withMembers(draft.card, names);
    cards.set(draft, inherited.length > 0 ? { ...card, requiredScopes } : card);
  };
  walk(drafts, links, finish, (cycle, { written }) => {
    const last = cycle.at(-1);
    if (!last || broken.has(last)) return;
    const path = [last, ...cycle].map(({ name }) => name).join(" -> ");
    problems.errors.push(
      at(last, written, "cycle", `These agents call each other in a circle: ${path}.`, "Remove one of the links."),
    );
    for (const draft of cycle) broken.add(draft);
  });
  return { ...problems, leftOut, cards: drafts.flatMap((draft) => cards.get(draft) ?? []) };
}

function at(draft: CardDraft, member: string, code: string, message: string, hint?: string): Problem {
  return { file: draft.source ?? `agent "${draft.name}"`, line: draft.memberLines.get(member), code, message, hint };
}

function findLinks(
  drafts: readonly CardDraft[],
  broken: Set<CardDraft>,
  problems: Problems,
): Map<CardDraft, MemberLink[]> {
  const named = new Map<string, CardDraft | undefined>();
  for (const draft of drafts) {
    for (const alias of new Set(draft.aliases)) named.set(alias, named.has(alias) ? undefined : draft);
  }
  for (const draft of drafts) named.set(draft.name, draft);
  const names = drafts.map(({ name }) => name);
  let hints = 0;

  const linksOf = (draft: CardDraft): MemberLink[] => {
    const optional = new Set(draft.optionalMembers);
    return (draft.card ? membersOf(draft.card) : []).flatMap((written) => {
      const member = named.get(written);
      const isOptional = optional.has(written);
      if (member && draft.confinedTo && member.confinedTo !== draft.confinedTo) {
        const isNeeded = draft.card?.type !== "agent";
        const message = `"${written}" is not of this card's repository, so ${isNeeded ? "the card is left out" : "it is withheld"}.`;
        problems.warnings.push(at(draft, written, "untrusted", message, TRUST_HINT));
        if (isNeeded) broken.add(draft);
        return [];
      }
      if (member && !isOptional && lacksSeeds(draft.card, member.card)) {
        const message = `"history_source: messages" needs "messages" on "${written}", which has none to send.`;
        problems.errors.push(at(draft, written, "invalid_field", message));
        broken.add(draft);
      }
      if (member) return [{ written, member, isOptional }];
      const hint = ++hints > MOST_HINTS ? undefined : choiceHint(written, names);
      const problem = at(draft, written, "unknown_agent", `No card is called "${written}".`, hint);
      (isOptional ? problems.warnings : problems.errors).push(problem);
      if (!isOptional) broken.add(draft);
      return [];
    });
  };
  return new Map(drafts.map((draft) => [draft, linksOf(draft)]));
}

function lacksSeeds(parent: AgentCard | undefined, child: AgentCard | undefined): boolean {
  const needsSeeds = parent?.type === "agent" && parent.historySource === "messages";
  return needsSeeds && child !== undefined && !("seedMessages" in child && child.seedMessages.length > 0);
}

/** Finishes each card after its members. It keeps a stack of its own, as a chain of cards can be of any length. */
function walk(
  drafts: readonly CardDraft[],
  links: ReadonlyMap<CardDraft, readonly MemberLink[]>,
  finish: (draft: CardDraft) => void,
  onCycle: (cycle: readonly CardDraft[], closing: MemberLink) => void,
): void {
  const depths = new Map<CardDraft, number | "done">();
  for (const root of drafts) {
    const stack = depths.has(root) ? [] : [{ draft: root, next: 0 }];
    for (let top = stack.at(-1); top; top = stack.at(-1)) {
      depths.set(top.draft, stack.length - 1);
      const link = links.get(top.draft)?.[top.next++];
      const depth = link && depths.get(link.member);
      if (!link) {
        depths.set(top.draft, "done");
        finish(top.draft);
        stack.pop();
      } else if (depth === undefined) {
        stack.push({ draft: link.member, next: 0 });
      } else if (depth !== "done") {
        onCycle(
          stack.slice(depth).map(({ draft }) => draft),
          link,
        );
      }
    }
  }
}

/** The card with each member under its final name, and without those that are not there. */
function withMembers(card: AgentCard, names: ReadonlyMap<string, string>): AgentCard {
  const one = (written: string): string => names.get(written) ?? written;
  switch (card.type) {
    case "chain":
      return { ...card, sequence: card.sequence.map(one) };
    case "parallel":
      return { ...card, fanOut: card.fanOut.map(one), fanIn: card.fanIn && one(card.fanIn) };
    case "evaluator_optimizer":
      return { ...card, generator: one(card.generator), evaluator: one(card.evaluator) };
    case "maker":
      return { ...card, worker: one(card.worker) };
    default:
      return "agents" in card ? { ...card, agents: [...new Set(names.values())] } : card;
  }
}
