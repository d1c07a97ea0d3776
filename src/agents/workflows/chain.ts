import { textBlocks, textOf } from "../../messages/messages.ts";
import type { ChainCard } from "../../project/cards/card.ts";
import type { Agent } from "../agent.ts";
import { asUser, callMember, mediaOf, requestText, type WorkflowAnswer, workflowAgent } from "./workflow.ts";

interface ChainState {
  readonly replies: readonly WorkflowAnswer[];
  readonly reply?: WorkflowAnswer;
  readonly next: "link" | "end";
}

/** Each agent gets the reply of the one before. */
export function chainAgent({ sequence, cumulative }: ChainCard): Agent {
  return workflowAgent<ChainState>(
    { replies: [], next: "link" },
    {
      async link(state, workflow) {
        const index = state.replies.length;
        const isLast = index === sequence.length - 1;
        const earlier = state.replies.map(asUser);
        const messages = cumulative || index === 0 ? [...workflow.input.messages, ...earlier] : earlier.slice(-1);
        const combines = cumulative && !workflow.input.outputSchema;
        const reply = await callMember(sequence[index] ?? "", workflow, {
          key: `${index}`,
          messages,
          final: isLast && !combines,
        });
        const replies = [...state.replies, reply];
        if (!isLast) return { replies, next: "link" };
        if (!combines) return { replies: [], reply: { content: reply.content }, next: "end" };

        const parts = replies.map(
          ({ content }, at) => `<fastagent:response agent='${sequence[at]}'>${textOf(content)}</fastagent:response>`,
        );
        const text = [`<fastagent:request>${requestText(workflow)}</fastagent:request>`, ...parts].join("\n\n");
        return { replies: [], reply: { content: [...textBlocks(text), ...mediaOf(replies)] }, next: "end" };
      },
    },
  );
}
