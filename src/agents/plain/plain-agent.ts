import { once, onceEach } from "../../base/once.ts";
import type { Message } from "../../messages/messages.ts";
import type { Model } from "../../models/model.ts";
import type { PlainCard } from "../../project/cards/card.ts";
import type { Config, Profile } from "../../project/config/config.ts";
import { readModelKey } from "../../project/config/providers.ts";
import type { UpstreamContext } from "../../tools/sources.ts";
import type { Agent, Roster } from "../agent.ts";
import { Engines } from "../engine/engines.ts";
import { compileGraph } from "../graph.ts";
import { historyOf } from "../history.ts";
import { checkHooks, runTurnHook } from "../hooks.ts";
import { endVisits, visitPage } from "../visit-page.ts";
import { childLimit } from "./agent-tools.ts";
import { answerCalls, askModel } from "./loop.ts";
import { promptAndToolsOf } from "./prompt-and-tools.ts";
import { pagingTool } from "./tool-output.ts";
import type { Toolset } from "./toolset.ts";
import type { TurnContext, TurnState } from "./turn.ts";

/** A model that calls tools until it has an answer. */
export async function plainAgent(card: PlainCard, roster: Roster): Promise<Agent> {
  const { config } = roster.project;
  const graph = compileGraph<TurnState, TurnContext>({ model: askModel, tools: answerCalls });
  await checkHooks(card);
  const gather = await promptAndToolsOf(card, roster);
  const paging = pagingTool(config.limits.toolResultChars);
  const profile = once(async () => profileFor(config, await roster.model(card)));
  const searchIn = onceEach(async (toolset: Toolset) => (await import("./tool-search.ts")).toolSearch(toolset));

  return {
    async answer(input, call) {
      const { run, signal } = call;
      const model = await roster.model(card);
      const engines = model.hasEngine ? new Engines(call, card) : undefined;
      const context: UpstreamContext = {
        ...run.identity,
        ...{ signal, instance: run.keeper.instance, caller: run.request?.caller, baseUrl: run.started.baseUrl },
        visit: (page) => visitPage(call, page),
      };
      const { toolset, system } = await gather(await profile(), context, run.request);
      endVisits(call);
      const history = historyOf(card, input, call);
      const memory = card.memory && (await (await import("./memory.ts")).recall(card.memory.scope, call));
      const instruction = await system({ host: run.request?.host, clientWorkspace: run.started.clientWorkspace });
      const turn: TurnContext = {
        ...{ card, call, input, model, engines, toolset, paging },
        system: memory ? `${instruction}\n\n${memory.prompt}` : instruction,
        memory: memory?.files,
        seeds: input.history ? [] : card.seedMessages,
        history: input.history ?? history?.messages ?? [],
        // An engine lists its tools once, and has a search of its own.
        search: card.toolSearch && !engines ? await searchIn(toolset) : undefined,
        childLimit: childLimit(card),
      };
      const end = await graph({ messages: [...input.messages], rounds: 0, repairs: 0, next: "model" }, turn).finally(
        () => engines?.close(),
      );

      const trims = card.trimToolHistory && !card.hooks.after_turn_complete;
      const kept = trims ? withLastRoundOnly(end.messages) : end.messages;
      const messages = await runTurnHook(turn, "after_turn_complete", 0, kept);
      // A checkpoint's summary may be of an older history.
      history?.add(messages, run.checkpoints.has(call.stepId) ? undefined : end.compacted);
      return { content: end.messages.at(-1)?.content ?? [], structured: end.structured, messages };
    },

    async tools(context, host) {
      // The tools of an agent that has no model yet can still be shown.
      const { toolset } = await gather(
        await profile().catch(() => profileFor(config, { provider: "", name: "" })),
        context,
        { host },
      );
      return card.toolSearch ? (await searchIn(toolset)).offered([]) : toolset.all;
    },
  };
}

function withLastRoundOnly(messages: readonly Message[]): Message[] {
  const last = messages.findLastIndex((message) => message.role === "assistant" && message.toolCalls?.length);
  return messages.filter(
    (message, at) =>
      at >= last || message.role === "user" || (message.role === "assistant" && !message.toolCalls?.length),
  );
}

/** The model's profile over its provider's: sets unite, and what is unset is inherited. */
function profileFor({ profiles }: Config, { provider, name }: Pick<Model, "provider" | "name">): Profile {
  const keyed = Object.entries(profiles).map(([key, profile]) => ({ ...readModelKey(key), profile }));
  const named = (model: string): Profile | undefined =>
    keyed.find((key) => key.provider === provider && key.name === model)?.profile;
  const [general, specific] = [named(""), named(name)];
  return {
    excludedTools: [...(general?.excludedTools ?? []), ...(specific?.excludedTools ?? [])],
    toolDescriptionOverrides: { ...general?.toolDescriptionOverrides, ...specific?.toolDescriptionOverrides },
    systemPromptSuffix: specific?.systemPromptSuffix ?? general?.systemPromptSuffix,
    generalPurposeSubagent: specific?.generalPurposeSubagent ?? general?.generalPurposeSubagent,
  };
}
