import { textBlocks } from "../../messages/messages.ts";
import type { RouterCard } from "../../project/cards/card.ts";
import type { Agent } from "../agent.ts";
import { historyOf } from "../history.ts";
import { decide } from "./decide.ts";
import { systemWithRoster } from "./member-list.ts";
import { callMember, type WorkflowAnswer, workflowAgent } from "./workflow.ts";

const INSTRUCTION = "You route requests. Choose the one agent that is best suited to the user's request.";

interface RouterState {
  readonly agent?: string;
  readonly reply?: WorkflowAnswer;
  readonly next: "route" | "answer" | "end";
}

/** A model picks one agent, which gets the request as it came. */
export function routerAgent(card: RouterCard): Agent {
  const outputSchema = {
    type: "object",
    properties: {
      agent: { type: "string", enum: card.agents },
      confidence: { type: "string", description: "high, medium or low" },
      reasoning: { type: ["string", "null"] },
    },
    required: ["agent"],
  };
  return workflowAgent<RouterState>(
    { next: "route" },
    {
      async route(_, { input, call }) {
        if (card.agents.length === 1) return { agent: card.agents[0], next: "answer" };
        const history = historyOf(card, input, call);
        const asked = input.messages.slice(-1);
        const messages = [...card.seedMessages, ...(history?.messages ?? []), ...asked];
        const system = await systemWithRoster(card, INSTRUCTION, call);
        const choice = await decide<{ agent: string }>(card, { system, messages, outputSchema }, call, "route");
        const said = { role: "assistant", content: textBlocks(JSON.stringify(choice)) } as const;
        history?.add([...asked, said]);
        return { agent: choice.agent, next: "answer" };
      },
      async answer({ agent = "" }, workflow) {
        const { content } = await callMember(agent, workflow, {
          key: "a",
          messages: workflow.input.messages,
          afresh: !card.useHistory,
          final: true,
        });
        return { reply: { content }, next: "end" };
      },
    },
  );
}
