import { messageOf } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import { someOf } from "../base/text.ts";
import { baseUrl } from "../models/provider-settings.ts";
import { lacksSearch } from "../models/provider-tools.ts";
import { type ModelsOptions, resolveTarget } from "../models/target.ts";
import type { PlainCard } from "../project/cards/card.ts";
import { modelsOf } from "../project/config/engines.ts";
import { isRemote } from "../project/config/providers.ts";
import type { Problem, Project } from "../project/project.ts";

/** Models that no key could make work. They stop calls and not the start, so they are no errors. */
export function modelWarnings({ cards, config, env }: Project, log: Log): Problem[] {
  const warnings = new Map<string, Problem>();
  for (const card of cards.filter((each) => "requestParams" in each)) {
    for (const model of modelsOf(card)) {
      try {
        const { provider, entry, settings } = resolveTarget(model, card, { config, env, log });
        if (isRemote(entry)) baseUrl(provider, entry, settings, env);
      } catch (error) {
        const message = messageOf(error);
        if (!warnings.has(message)) warnings.set(message, { file: card.source, code: "no_model", message });
      }
    }
  }
  return [...warnings.values()];
}

/** Says, once for each cause, which agents have a `web_search` that would search nothing, or an idle `knowledge_model`. */
export async function searchWarnings({ cards, config, env }: Project, log: Log): Promise<Problem[]> {
  const lacking = new Map<string, string[]>();
  for (const card of cards.filter((each) => each.type === "agent")) {
    const lacks = [await lacksSearch(card, { config, env, log }), await lacksEmbedder(card, { config, env, log })];
    for (const lack of lacks) if (lack) lacking.set(lack, [...(lacking.get(lack) ?? []), card.name]);
  }
  return [...lacking].map(([lack, names]) => ({ code: "no_search", message: `${someOf(names, 5)}: ${lack}` }));
}

async function lacksEmbedder({ knowledge }: PlainCard, options: ModelsOptions): Promise<string | undefined> {
  const model = knowledge?.model;
  if (model === undefined) return undefined;
  const models = (await import("../models/create-models.ts")).createModels(options);
  try {
    const { id } = await models.embedder(model);
    const choice = { model, fallbackModels: [], requestParams: {} };
    const problem = id.startsWith("local.") ? undefined : await models.check(choice, { connect: false });
    if (problem) throw new Error(problem);
    return undefined;
  } catch (error) {
    return `knowledge is searched by keywords alone. ${messageOf(error)}`;
  } finally {
    await models.close();
  }
}
