import type {
  CreateMessageRequestParams,
  CreateMessageResultWithTools,
  SamplingMessage,
} from "@modelcontextprotocol/client";
import { type Block, type Message, plainBlock, textOf } from "../../messages/messages.ts";
import type { CallContext } from "./exchange.ts";
import type { Site } from "./site.ts";

/** The server's messages go to the model alone: it gets nothing of the agent's conversation or instruction. */
export async function sample(
  { server }: Site,
  params: CreateMessageRequestParams,
  context: CallContext | undefined,
): Promise<CreateMessageResultWithTools> {
  if (!context?.generate) throw new Error("Sampling is possible only during a tool call.");
  const offered = params.toolChoice?.mode === "none" ? [] : (params.tools ?? []);
  const mustCall = params.toolChoice?.mode === "required";
  const { message, model, cutOff } = await context.generate(
    {
      system: [params.systemPrompt, mustCall && "You must answer by calling a tool."].filter(Boolean).join("\n\n"),
      messages: toMessages(params.messages),
      tools: offered.map(({ name, description = "", inputSchema }) => ({ name, description, inputSchema })),
    },
    { model: server.sampling?.model, maxTokens: params.maxTokens },
  );
  const text = { type: "text", text: textOf(message.content) } as const;
  const uses = (message.toolCalls ?? []).map(
    ({ id, name, arguments: input }) => ({ type: "tool_use", id, name, input }) as const,
  );
  if (uses.length === 0 && mustCall && !cutOff) throw new Error("A tool call was required, and the model made none.");
  if (uses.length === 0)
    return { role: "assistant", model, stopReason: cutOff ? "maxTokens" : "endTurn", content: text };
  return { role: "assistant", model, stopReason: "toolUse", content: text.text ? [text, ...uses] : uses };
}

function toMessages(messages: readonly SamplingMessage[]): Message[] {
  const toolNames = new Map<string, string>();
  return messages.flatMap(({ role, content }): Message[] => {
    const blocks: Block[] = [];
    const toolCalls = [];
    const results: Message[] = [];
    for (const block of [content].flat()) {
      if (block.type === "tool_use") {
        toolNames.set(block.id, block.name);
        toolCalls.push({ id: block.id, name: block.name, arguments: block.input });
      } else if (block.type === "tool_result") {
        const { toolUseId: callId, isError } = block;
        const name = toolNames.get(callId) ?? "tool";
        results.push({ role: "tool", callId, name, content: block.content.map(plainBlock), isError });
      } else blocks.push(plainBlock(block));
    }
    if (role === "assistant") return [{ role, content: blocks, ...(toolCalls.length > 0 && { toolCalls }) }];
    return blocks.length > 0 ? [...results, { role, content: blocks }] : results;
  });
}
