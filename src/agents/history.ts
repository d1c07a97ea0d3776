import { digest } from "../base/digest.ts";
import type { Log } from "../base/log.ts";
import type { Message } from "../messages/messages.ts";
import { type AgentCard, usesHistory } from "../project/cards/card.ts";
import type { AgentInput, Call } from "./agent.ts";
import { messageTokens } from "./tokens.ts";

const COSTLY_TOKENS = 50_000;

/** The agents that each log has been warned of. A log outlasts a reload. */
const warned = new WeakMap<Log, Set<string>>();

/** An agent's own conversation, as one call finds it. */
export interface History {
  readonly messages: readonly Message[];
  /** Adds the call's turn. `compacted` stands in for `messages` from now on. */
  add(turn: readonly Message[], compacted?: readonly Message[]): void;
}

/** Gives nothing if this call neither reads the agent's conversation nor adds to it. */
export function historyOf(card: AgentCard, input: AgentInput, call: Call): History | undefined {
  const { run, stepId, roster } = call;
  if (input.history || !usesHistory(card, run.started.inConversation === true)) return undefined;
  const stored = run.draft.history(card.name, stepId);
  const messages = lastTurns(stored, card, call);
  return {
    messages,
    add(turn, compacted) {
      // Dropping turns rewrites those that stay, so it waits until as many can go.
      const kept = compacted ?? (stored.length > 2 * messages.length ? messages : undefined);
      const summary = kept && { of: digest(stored), messages: kept };
      run.draft.remember(stepId, { agent: card.name, messages: turn, summary });
      if (!warned.get(roster.log)?.has(card.name))
        warnIfCostly(card, lastTurns([...(kept ?? messages), ...turn], card, call), roster.log);
    },
  };
}

/** As much of a history as `history_turns` keeps. */
export function lastTurns(history: readonly Message[], card: AgentCard, { roster }: Call): readonly Message[] {
  const most = ("historyTurns" in card ? card.historyTurns : undefined) ?? roster.project.config.historyTurns;
  if (most === undefined) return history;
  return most === 0 ? [] : history.slice(turnStarts(history).at(-most) ?? 0);
}

/** The index of each turn's first message. */
export function turnStarts(history: readonly Message[]): number[] {
  return history.flatMap((message, index) =>
    message.role === "user" && !message.isRepair && history[index - 1]?.role !== "user" ? [index] : [],
  );
}

function warnIfCostly({ name }: AgentCard, history: readonly Message[], log: Log): void {
  if (history.reduce((sum, message) => sum + messageTokens(message), 0) <= COSTLY_TOKENS) return;
  warned.set(log, (warned.get(log) ?? new Set<string>()).add(name));
  log.warn(
    `The history of "${name}" has passed 50,000 tokens, and each call sends it all. Keep only the last turns with history_turns, on the card or in the config, or none with "use_history: false".`,
  );
}
