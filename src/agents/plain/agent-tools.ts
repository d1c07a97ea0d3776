import pLimit, { type LimitFunction } from "p-limit";
import { onAbort } from "../../base/abort.ts";
import { AgentServeError } from "../../base/errors.ts";
import { isJsonObject, type JsonSchema } from "../../base/json.ts";
import { type Message, userMessage } from "../../messages/messages.ts";
import type { AgentCard, PlainCard } from "../../project/cards/card.ts";
import { cardHash } from "../../project/cards/card-hash.ts";
import type { AgentInput, Call, Reply } from "../agent.ts";
import { inputSchemaOf } from "../agent-input.ts";
import { callAgent, messageFor } from "../call-agent.ts";
import { lastTurns } from "../history.ts";
import { renderInstruction } from "../instruction.ts";
import { AGENT_SOURCE, type OfferedTool, type TurnToolContext } from "./offered-tool.ts";

/** Another card's agent as a tool. Each call starts afresh, unless the parent's card says otherwise. */
export async function childTool(parent: PlainCard, child: AgentCard): Promise<OfferedTool> {
  const schema = inputSchemaOf(child);
  const selectable = child.type === "agent" && child.requestParams.toolResultMode === "selectable";
  const instruction = "instruction" in child ? await renderInstruction(child.instruction, () => undefined) : "";
  return {
    name: `agent__${child.name}`,
    description: child.description ?? (instruction.trim() || `Send a message to ${child.name}.`),
    inputSchema: selectable ? withResponseMode(schema) : schema,
    source: AGENT_SOURCE,
    target: cardHash(child),
    takesBigInt: true,
    annotations: {},
    async call(args, context) {
      const { response_mode: mode, ...rest } = args;
      const input: AgentInput = {
        messages: [await messageFor(child, selectable ? rest : args, context.call, context.conversation)],
        history: startingHistory(parent, child, context),
        passthrough: selectable && mode === "passthrough" ? true : undefined,
      };
      const reply = await delegate(parent, child, input, context);
      const target = { none: undefined, child: child.name, orchestrator: parent.name }[parent.historyMergeTarget];
      if (target && reply.messages)
        context.call.run.draft.remember(context.call.stepId, { agent: target, messages: reply.messages });
      return { content: reply.content };
    },
  };
}

const SUBAGENT_INSTRUCTION =
  "Another agent has handed you one task. Do it with the tools you have. Your reply is all that it will see, so make it a complete and concise report.";

/** The card's own tools and model, with a fresh context. */
export function taskTool(parent: PlainCard): OfferedTool {
  const { before_tool_call, after_tool_call, before_llm_call, after_llm_call } = parent.hooks;
  const subagent: PlainCard = {
    ...parent,
    ...(parent.subagentModel && { model: parent.subagentModel, apiKey: undefined }),
    instruction: [SUBAGENT_INSTRUCTION, "\n\n", { slot: "agentSkills" }],
    builtinTools: parent.builtinTools.filter((name) => name !== "task"),
    hooks: { before_tool_call, after_tool_call, before_llm_call, after_llm_call },
    requestParams: { ...parent.requestParams, toolChoice: undefined },
    outputSchema: undefined,
    historyMergeTarget: "none",
    budget: {},
  };
  return {
    name: "task",
    description:
      "Hand a self-contained task to a subagent that has your tools but none of this conversation. Gives its report.",
    inputSchema: {
      type: "object",
      properties: { description: { type: "string", description: "The task, with all that is needed to do it" } },
      required: ["description"],
    },
    source: AGENT_SOURCE,
    annotations: {},
    async call({ description }, context) {
      const input = { messages: [userMessage(String(description))], history: [] };
      return { content: (await delegate(parent, subagent, input, context)).content };
    },
  };
}

/** Holds one turn to the card's `max_parallel`. */
export function childLimit({ maxParallel }: PlainCard): LimitFunction | undefined {
  return maxParallel === undefined ? undefined : pLimit(maxParallel);
}

async function delegate(
  parent: PlainCard,
  child: AgentCard,
  input: AgentInput,
  context: TurnToolContext,
): Promise<Reply> {
  const work = (): Promise<Reply> =>
    withTimeout(parent.childTimeoutSeconds, child.name, context.call, (call) =>
      callAgent(child, input, call, { key: "a" }),
    );
  return context.childLimit ? context.childLimit(work) : work();
}

async function withTimeout(
  seconds: number | undefined,
  name: string,
  call: Call,
  work: (call: Call) => Promise<Reply>,
): Promise<Reply> {
  if (seconds === undefined) return work(call);
  const controller = new AbortController();
  const unlink = onAbort(call.signal, () => controller.abort(call.signal.reason));
  const late = (): AgentServeError =>
    new AgentServeError("tool_failed", `Agent "${name}" gave no answer in ${seconds} s (child_timeout_sec).`);
  const clear = call.run.after(seconds, () => controller.abort(late()));
  try {
    return await work({ ...call, signal: controller.signal });
  } finally {
    unlink();
    clear();
  }
}

function startingHistory(parent: PlainCard, child: AgentCard, context: TurnToolContext): readonly Message[] {
  const { call } = context;
  const seeds = "seedMessages" in child ? child.seedMessages : [];
  switch (parent.historySource) {
    case "none":
      return [];
    case "messages":
      return seeds;
    case "child":
      return [...seeds, ...lastTurns(call.run.draft.history(child.name, call.stepId), child, call)];
    case "orchestrator":
      return context.conversation;
  }
}

function withResponseMode(schema: JsonSchema): JsonSchema {
  const response_mode = {
    type: "string",
    enum: ["inherit", "postprocess", "passthrough"],
    default: "inherit",
    description: "passthrough gives the agent's tool output as it is",
  };
  return { ...schema, properties: { ...(isJsonObject(schema.properties) && schema.properties), response_mode } };
}
