import { AgentServeError, messageOf, unknownAgent } from "../base/errors.ts";
import type { JsonObject } from "../base/json.ts";
import { textBlocks, textOf, userMessage } from "../messages/messages.ts";
import type { AppCard } from "../project/cards/card.ts";
import { parseInput } from "../tools/functions/input-schema.ts";
import { resultOf } from "../tools/functions/result.ts";
import type { Agent, Call } from "./agent.ts";
import { checkedText } from "./agent-input.ts";
import type { AppTool, AppToolContext } from "./app.ts";
import { callAgent, messageFor } from "./call-agent.ts";
import { mayCall } from "./required-scopes.ts";

/** A tool of the operator's app. After a restart its code runs again, and the agents that it calls go on. */
export function appAgent(card: AppCard): Agent {
  const tool = card.tool as AppTool<unknown>;
  return {
    async answer(input, call) {
      const text = textOf(input.messages.at(-1)?.content ?? []);
      try {
        const args = await parseInput(tool.input, input.arguments ?? (await argumentsOf(text, card, call)));
        const { content, structuredContent, isError } = resultOf(await tool.run(args, contextFor(card, call)));
        if (isError) throw new Error(textOf(content));
        return { content: structuredContent === undefined ? content : textBlocks(JSON.stringify(structuredContent)) };
      } catch (cause) {
        throw cause instanceof AgentServeError
          ? cause
          : new AgentServeError("tool_failed", messageOf(cause), { cause });
      }
    },
  };
}

/** A front that sends plain text must not get past the tool's schema. */
async function argumentsOf(message: string, card: AppCard, { roster }: Call): Promise<JsonObject> {
  return (await checkedText(card, { message }, roster.checks)).args;
}

function contextFor(card: AppCard, call: Call): AppToolContext {
  const { run, roster, signal, stepId } = call;
  let calls = 0;
  return {
    ...run.identity,
    signal,
    progress: (message) => run.emit({ type: "progress", stepId, message: String(message) }),
    async callAgent(name, given) {
      const key = `${calls++}`;
      // The name may come from the caller, so the card's required scopes still hold.
      const allowed = card.agents.filter((agent) => mayCall(run.started.scopes, roster.card(agent)));
      if (!allowed.includes(name)) throw unknownAgent(name, allowed);
      const member = roster.card(name);
      const message =
        typeof given === "string"
          ? userMessage(given)
          : await messageFor(member, (await checkedText(member, given, roster.checks)).args, call);
      const reply = await callAgent(member, { messages: [message] }, call, { key });
      return { text: textOf(reply.content), output: reply.structured };
    },
  };
}
