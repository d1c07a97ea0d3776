import { setMaxListeners } from "node:events";
import { onAbort } from "../../base/abort.ts";
import { textBlocks, textOf } from "../../messages/messages.ts";
import type { ParallelCard } from "../../project/cards/card.ts";
import type { Agent } from "../agent.ts";
import {
  asUser,
  callMember,
  mediaOf,
  requestText,
  type Workflow,
  type WorkflowAnswer,
  workflowAgent,
} from "./workflow.ts";

interface ParallelState {
  readonly reply?: WorkflowAnswer;
  readonly next: "fan_out" | "fan_in" | "end";
}

/** All agents get the request at once, and one more may combine their replies. */
export function parallelAgent({ fanOut, fanIn, includeRequest }: ParallelCard): Agent {
  return workflowAgent<ParallelState>(
    { next: "fan_out" },
    {
      async fan_out(_, workflow) {
        const replies = await allOrNone(fanOut, workflow);
        const request = [
          "Each agent was asked this:",
          `<fastagent:request>\n${requestText(workflow)}\n</fastagent:request>`,
        ];
        const parts = replies.map(
          ({ content }, at) => `<fastagent:response agent="${fanOut[at]}">\n${textOf(content)}\n</fastagent:response>`,
        );
        const text = [...(includeRequest ? request : []), ...parts].join("\n\n");
        return { reply: { content: [...textBlocks(text), ...mediaOf(replies)] }, next: fanIn ? "fan_in" : "end" };
      },
      async fan_in({ reply = { content: [] } }, workflow) {
        const { content } = await callMember(fanIn ?? "", workflow, {
          key: "in",
          messages: [asUser(reply)],
          final: true,
        });
        return { reply: { content }, next: "end" };
      },
    },
  );
}

/** One failure fails the call, so it stops the others. */
async function allOrNone(names: readonly string[], { input, call }: Workflow): Promise<WorkflowAnswer[]> {
  call.signal.throwIfAborted();
  const controller = new AbortController();
  // Each member listens, and there may be many.
  setMaxListeners(0, controller.signal);
  const unlink = onAbort(call.signal, () => controller.abort(call.signal.reason));
  const workflow = { input, call: { ...call, signal: controller.signal } };
  try {
    return await Promise.all(
      names.map((name, at) => callMember(name, workflow, { key: `${at}`, messages: input.messages })),
    );
  } catch (error) {
    controller.abort(error);
    throw error;
  } finally {
    unlink();
  }
}
