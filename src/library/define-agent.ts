import { jsonSchemaOf, type Schema } from "../agents/code-schema.ts";
import { AgentServeError } from "../base/errors.ts";
import { isJsonObject, type JsonObject } from "../base/json.ts";
import type { ChatModel } from "../project/cards/card.ts";
import { toToolName } from "../project/cards/card-name.ts";

export interface AgentDefinition<Input = string, Output = undefined> {
  readonly name: string;
  readonly description?: string | undefined;
  readonly instruction?: string | undefined;
  /** A model string, or any LangChain chat model. */
  readonly model?: string | ChatModel | undefined;
  /** By default, one message. */
  readonly input?: Schema<unknown> & {
    readonly "~standard"?: { readonly types?: { readonly input: Input } | undefined };
  };
  readonly output?: Schema<Output>;
  /** Results of `defineTool`, LangChain tools and plain functions. */
  readonly tools?: readonly unknown[];
  /** Children, offered to the model as tools. They are not published unless they are also listed themselves. */
  readonly agents?: readonly AnyAgent[];
  /** MCP servers of this program, by name. Each function makes a server for one connection. */
  readonly servers?: Readonly<Record<string, () => unknown>>;
  /** A compiled LangGraph graph, in place of the instruction, the model and the tools. */
  readonly graph?: unknown;
  /** Any other field of a card, as a card file writes it. */
  readonly card?: JsonObject;
}

export interface Agent<Input = string, Output = undefined> {
  readonly name: string;
  readonly definition: AgentDefinition<Input, Output>;
}

export type AnyAgent = Agent<unknown, unknown>;

/** What a schema takes or gives. JSON Schema has no type of its own. */
type ValueOf<Given, Side extends "input" | "output", Unset> = Given extends undefined
  ? Unset
  : Given extends { readonly "~standard": { readonly types?: Record<Side, infer Value> | undefined } }
    ? Value
    : JsonObject;

/**
 * ```ts
 * const poet = defineAgent({ name: "poet", instruction: "Answer in verse." });
 * ```
 */
export function defineAgent<
  Input extends Schema<unknown> | undefined = undefined,
  Output extends Schema<unknown> | undefined = undefined,
>(
  definition: Omit<AgentDefinition, "input" | "output"> & { readonly input?: Input; readonly output?: Output },
): Agent<ValueOf<Input, "input", string>, ValueOf<Output, "output", undefined>>;
export function defineAgent(definition: AgentDefinition<unknown, unknown>): AnyAgent {
  const { name, model, tools = [], agents = [], servers = {} } = definition;
  if (typeof name !== "string" || !name) throw new AgentServeError("invalid_card", 'An agent needs a "name".');
  const refuse = (reason: string, hint: string): never => {
    throw new AgentServeError("invalid_card", reason, { place: `agent "${name}"`, hint });
  };
  if (Object(model) === model && typeof Object(model).stream !== "function") {
    refuse(
      '"model" must be a model string or a LangChain chat model.',
      'Write model: "sonnet", or model: new ChatOpenAI(…).',
    );
  }
  if (!Array.isArray(tools)) refuse('"tools" must be a list.', "Write tools: [add, search].");
  if (!areAgents(agents)) {
    refuse('"agents" must be a list of defineAgent results.', 'Name a card with card: { agents: ["name"] }.');
  }
  if (!isJsonObject(servers) || Object.values(servers).some((make) => typeof make !== "function")) {
    const hint = 'Name a server of the config with card: { servers: ["name"] }.';
    refuse('"servers" must be like { name: () => new McpServer(…) }.', hint);
  }
  return { name: toToolName(name), definition };
}

function areAgents(given: unknown): boolean {
  return Array.isArray(given) && given.every((agent) => isJsonObject(agent?.definition));
}

/** The name that a chat model has in results, logs and `prices`. */
function modelStringOf(chatModel: ChatModel): string {
  const own = Object(chatModel).bound ?? chatModel;
  const name = [own.model, own.modelName, own._llmType?.()].find((each) => each && typeof each === "string");
  return `langchain.${(name ?? "model").replaceAll("?", "")}`;
}

export function nameOf(agent: AnyAgent | string): string {
  return typeof agent === "string" ? agent : agent.name;
}

/** The agents and all their children, as the fields of cards. */
export function cardFieldsOf(agents: readonly AnyAgent[]): JsonObject[] {
  if (!areAgents(agents)) {
    throw new AgentServeError("usage", "The agents must be a list of defineAgent results.", {
      hint: 'For example: [defineAgent({ name: "poet" })]',
    });
  }
  const all = new Set(agents);
  for (const { definition } of all) for (const child of definition.agents ?? []) all.add(child);
  return [...all].map((agent) => {
    const { card, model, input, output, tools, agents: children, servers, ...plain } = agent.definition;
    const fields = {
      ...plain,
      ...(model && typeof model === "object" ? { model: modelStringOf(model), code_model: () => model } : { model }),
      tool_input_schema: input && jsonSchemaOf(input, "input"),
      tool_output_schema: output && jsonSchemaOf(output, "output"),
      tool_only: agents.includes(agent) ? undefined : true,
      agents: children && [card?.agents ?? [], children.map(nameOf)].flat(),
      code_tools: tools,
      code_servers: servers,
    };
    return { ...card, ...Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined)) };
  });
}
