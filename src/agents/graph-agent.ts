import { Command, INTERRUPT } from "@langchain/langgraph/web";
import { AgentServeError, messageOf } from "../base/errors.ts";
import { isJsonObject, type JsonObject, type JsonSchema, parseJson, propertiesOf } from "../base/json.ts";
import { type Message, textBlocks, textOf } from "../messages/messages.ts";
import { NO_MEDIA, readableText, requireSeen } from "../models/parts.ts";
import type { GraphCard } from "../project/cards/card.ts";
import type { Agent, AgentInput, Call, Reply } from "./agent.ts";
import { ANSWER_FORM } from "./answer-form.ts";
import { atMostOnce } from "./call-agent.ts";
import { withoutParentGraph } from "./graph.ts";
import { historyOf } from "./history.ts";

/** Judged by shape, since the graph was made with the user's copy of LangGraph. */
interface UserGraph {
  stream(input: unknown, config: JsonObject): Promise<AsyncIterable<[mode: string, payload: unknown]>>;
}

/** The user's own compiled graph. Its input is `messages`, and the arguments if the card has an input schema. */
export function graphAgent(card: GraphCard): Agent {
  if (typeof Object(card.graph).stream !== "function") {
    throw new AgentServeError("invalid_card", "This is not a compiled graph.", {
      place: card.name,
      hint: "Call compile() on it.",
    });
  }
  return {
    async answer(input, call) {
      const history = historyOf(card, input, call);
      const reply = await atMostOnce(call, async () =>
        replyOf(await runToEnd(card, input.history ?? history?.messages ?? [], input, call), input.outputSchema),
      );
      const messages: Message[] = [...input.messages, { role: "assistant", content: [...reply.content] }];
      history?.add(messages);
      return { ...reply, messages };
    },
  };
}

async function runToEnd(
  card: GraphCard,
  history: readonly Message[],
  input: AgentInput,
  call: Call,
): Promise<JsonObject> {
  const { run, stepId, agent, signal } = call;
  const spoken = [...history, ...input.messages].filter(({ role, content }) => role !== "tool" && content.length > 0);
  requireSeen(input.messages, NO_MEDIA);
  const messages = spoken.map(({ role, content }) => ({ role, content: readableText(content) }));
  let next: unknown = { ...(card.inputSchema && argumentsIn(input)), messages };
  for (let asked = 0; ; asked++) {
    const { state, interrupt } = await withoutParentGraph(() => watch(card.graph as UserGraph, next, call));
    if (!interrupt) return state;
    const message = typeof interrupt.value === "string" ? interrupt.value : JSON.stringify(interrupt.value);
    const { action, content } = await run.ask(
      { id: `${stepId}.q${asked}`, agent, kind: "form", message, schema: ANSWER_FORM },
      signal,
    );
    if (action !== "accept") throw new AgentServeError("cancelled", `The question of "${agent}" was not answered.`);
    next = new Command({ resume: { [String(interrupt.id)]: content?.answer } });
  }
}

async function watch(
  graph: UserGraph,
  input: unknown,
  call: Call,
): Promise<{ state: JsonObject; interrupt?: JsonObject }> {
  const { run, stepId, agent, signal, final } = call;
  const streamMode = ["values", "updates", "custom", ...(run.request?.stream ? ["messages"] : [])];
  // The history is ours, so a graph with its own checkpointer gets a new thread for each call.
  const config = { signal, streamMode, configurable: { thread_id: `${run.id}-${stepId}` } };
  const progress = (message: string): void => run.emit({ type: "progress", stepId, message });
  let state: JsonObject = {};
  let interrupt: JsonObject | undefined;
  try {
    for await (const [mode, payload] of await graph.stream(input, config)) {
      const fields: JsonObject = Object(payload);
      if (mode === "custom") progress(typeof payload === "string" ? payload : JSON.stringify(payload));
      else if (Array.isArray(fields[INTERRUPT])) interrupt = fields[INTERRUPT][0];
      else if (mode === "values") state = fields;
      else if (mode === "updates") for (const node of Object.keys(fields)) progress(`${node}: completed`);
      else if (Object(fields[0]).type === "ai") run.emit({ type: "text", stepId, text: textIn(fields[0]), final });
    }
  } catch (cause) {
    signal.throwIfAborted();
    throw new AgentServeError("workflow_failed", `The graph of "${agent}" failed: ${messageOf(cause)}`, { cause });
  }
  return { state, interrupt };
}

/** A workflow or a terminal may send plain text to an agent that has a schema. */
function argumentsIn({ messages }: AgentInput): JsonObject {
  const value = parseJson(textOf(messages.at(-1)?.content.slice(0, 1) ?? []));
  return isJsonObject(value) ? value : {};
}

function replyOf({ messages, structuredResponse, ...fields }: JsonObject, outputSchema: JsonSchema | undefined): Reply {
  const named = Object.keys(propertiesOf(outputSchema)).filter((name) => fields[name] !== undefined);
  const data =
    structuredResponse ??
    (named.length > 0 ? Object.fromEntries(named.map((name) => [name, fields[name]])) : undefined);
  if (data === undefined && Array.isArray(messages)) return { content: textBlocks(textIn(messages.at(-1))) };
  return { content: textBlocks(JSON.stringify(data ?? fields)) };
}

function textIn(message: unknown): string {
  const { content } = Object(message);
  return Array.isArray(content)
    ? content.map((part) => (part.type === "text" ? part.text : "")).join("")
    : String(content ?? "");
}
