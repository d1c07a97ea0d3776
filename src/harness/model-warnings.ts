import { messageOf } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import { someOf } from "../base/text.ts";
import type { Models } from "../models/model.ts";
import type { AgentCard } from "../project/cards/card.ts";

const MOST_NAMED = 5;

/** Says which model was chosen for the cards that name none. */
export async function reportChoice(cards: readonly AgentCard[], models: Models, log: Log): Promise<void> {
  if (!cards.some((card) => "requestParams" in card && card.model === undefined)) return;
  const chosen = await models.automatic().catch(() => undefined);
  if (chosen) log.info(`No model was named, so ${chosen.model} is used: ${chosen.reason}`);
}

/** Says, once for each cause, what will stop a call. */
export async function warnOfModels(cards: readonly AgentCard[], models: Models, log: Log): Promise<void> {
  const choosing = cards.filter((card) => "requestParams" in card);
  const problemOf = new Map<string, string | undefined>();
  const stopped = new Map<string, string[]>();
  for (const card of choosing) {
    const key = JSON.stringify([card.model, card.fallbackModels, card.apiKey !== undefined]);
    if (!problemOf.has(key)) problemOf.set(key, await models.check(card, { connect: false }).catch(messageOf));
    const problem = problemOf.get(key);
    if (problem && !stopped.get(problem)?.push(card.name)) stopped.set(problem, [card.name]);
  }
  for (const [problem, names] of stopped) {
    log.warn(`Calls to ${someOf(names, MOST_NAMED)} will fail. ${problem}`);
  }
}
