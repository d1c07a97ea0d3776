import { hasCode, messageOf } from "../base/errors.ts";
import { once } from "../base/once.ts";
import type { ModelChoice } from "../project/cards/card.ts";
import { attempt } from "./attempt.ts";
import { chooseModel } from "./automatic.ts";
import { Backends } from "./backends.ts";
import { mending } from "./mending/mend.ts";
import type { Models } from "./model.ts";
import { type Tariff, tariffOf } from "./prices.ts";
import { type Candidate, firstAnswer, placed } from "./retry.ts";
import { type ModelsOptions, resolveTarget, type Target } from "./target.ts";

export function createModels(options: ModelsOptions): Models {
  const backends = new Backends(options);
  const automatic = once(() => chooseModel(options, () => backends.transport()));

  async function firstChoice({ model, fallbackModels }: ModelChoice): Promise<string[]> {
    try {
      return [model ?? (await automatic()).model];
    } catch (error) {
      if (fallbackModels.length > 0 && hasCode(error, "no_model")) return [];
      throw error;
    }
  }

  async function targetsOf(choice: ModelChoice): Promise<[Target, ...Target[]]> {
    const resolve = (model: string, apiKey?: string): Target =>
      resolveTarget(model, { requestParams: choice.requestParams, chatModel: choice.chatModel, apiKey }, options);
    // A card's key is for the provider of the model that it names, and must reach no other.
    const keyed = choice.apiKey && choice.model ? resolve(choice.model) : undefined;
    const targets = [...(await firstChoice(choice)), ...choice.fallbackModels].map((model) => {
      const target = resolve(model);
      const same = target.provider === keyed?.provider && target.settings.base_url === keyed.settings.base_url;
      return same ? resolve(model, choice.apiKey) : target;
    });
    return targets as [Target, ...Target[]];
  }

  function candidate(target: Target): Candidate & { tariff(): Promise<Tariff | undefined> } {
    const backend = once(() => backends.open(target));
    const tariff = once(() => tariffOf(target, options.config.prices));
    const plain: Candidate["attempt"] = async (request) => attempt(await backend(), request, tariff);
    const warn = (message: string): void => options.log.warn(`${target.id}: ${message}`);
    if (target.entry.api === "acp") return { id: target.id, tariff, attempt: markingNoCall(plain) };
    // A test model says exactly what it is told to.
    return { id: target.id, tariff, attempt: target.entry.api === "test" ? plain : mending(plain, warn) };
  }

  async function problemOf(target: Target, connect: boolean): Promise<string | undefined> {
    try {
      await (await backends.open(target)).check?.(connect);
      return undefined;
    } catch (error) {
      return placed(error, target.id).message;
    }
  }

  return {
    automatic,
    embedder: (model) => backends.embedder(model),
    async get(choice) {
      const targets = await targetsOf(choice);
      const [{ provider, name, contextWindow }] = targets;
      const candidates = targets.map(candidate);
      const { config, log } = options;
      return {
        provider,
        name,
        contextWindow,
        hasEngine: targets.some(({ entry }) => entry.api === "acp"),
        generate: (request) => firstAnswer(candidates, request, config.llmRetries, log),
        async unpriced() {
          const tariffs = await Promise.all(candidates.map(({ tariff }) => tariff()));
          return [...new Set(candidates.filter((_, index) => !tariffs[index]).map(({ id }) => id))];
        },
      };
    },
    async check(choice, { connect }) {
      try {
        const problems = await Promise.all((await targetsOf(choice)).map((target) => problemOf(target, connect)));
        return problems.filter(Boolean).join(" ") || undefined;
      } catch (error) {
        return messageOf(error);
      }
    },
    close: () => backends.close(),
  };
}

/** An engine mends its own model's slips, and knows nothing of `tool_choice`. */
function markingNoCall(ask: Candidate["attempt"]): Candidate["attempt"] {
  return async (request) => {
    const reply = await ask(request);
    return request.toolChoice && !reply.message.toolCalls?.length ? { ...reply, slip: "no_call" } : reply;
  };
}
