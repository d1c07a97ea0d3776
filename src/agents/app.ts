import { AgentServeError, choiceHint, messageOf } from "../base/errors.ts";
import type { JsonObject } from "../base/json.ts";
import type { AgentCard, Annotations, AppCard } from "../project/cards/card.ts";
import type { Project } from "../project/project.ts";
import type { ToolCallContext } from "../tools/define-tool.ts";
import { loadExport } from "../tools/load-export.ts";
import { jsonSchemaOf, type Schema } from "./code-schema.ts";

export interface AppToolContext extends ToolCallContext {
  /** Calls an agent in the caller's instance, within this run. It rejects if the agent fails. */
  callAgent(name: string, input: string | JsonObject): Promise<{ readonly text: string; readonly output: unknown }>;
}

export interface AppTool<Input = { message: string }> {
  readonly name: string;
  readonly description: string;
  /** By default, one `message` string. */
  readonly input?: Schema<Input>;
  readonly output?: Schema<unknown>;
  readonly annotations?: Annotations;
  /** The agents that it may call; all by default. A call waits for the conversations of all of these. */
  readonly agents?: readonly string[];
  /** A string is the answer, and anything else is sent as JSON. To refuse, throw. */
  run(input: Input, context: AppToolContext): unknown;
}

/** What the function named by `harness_app.entrypoint` is given. */
export interface App {
  readonly agents: readonly { readonly name: string; readonly description: string | undefined }[];
  registerTool<Input = { message: string }>(tool: AppTool<Input>): void;
}

/** Runs the operator's entry point, and gives the tools that it registers as cards. */
export async function loadApp({ config, cards }: Project): Promise<AppCard[]> {
  if (!config.harnessApp) return [];
  const place = `${config.harnessApp.path}:${config.harnessApp.exportName}`;
  const create = await loadExport(config.harnessApp);
  const tools: AppCard[] = [];
  const app: App = {
    agents: cards.map(({ name, description }) => ({ name, description })),
    registerTool: (tool) => void tools.push(cardOf(tool as AppTool<unknown>, cards, tools)),
  };
  try {
    if (typeof create !== "function") throw new Error("It is not a function.");
    await create(app);
    if (tools.length === 0) throw new Error("It registered no tool. Call app.registerTool.");
  } catch (cause) {
    throw new AgentServeError("invalid_config", `harness_app failed: ${messageOf(cause)}`, { place, cause });
  }
  return tools;
}

function cardOf(tool: AppTool<unknown>, cards: readonly AgentCard[], earlier: readonly AppCard[]): AppCard {
  const { name, description, annotations, input, output } = tool;
  const names = cards.map((card) => card.name);
  if (typeof name !== "string" || !/^[\w-]{1,64}$/.test(name))
    throw new Error(`"${name}" is no tool name: use letters, digits, _ and -.`);
  if (earlier.some((card) => card.name === name)) throw new Error(`Two tools are called "${name}".`);
  if (typeof tool.run !== "function") throw new Error(`The tool "${name}" has no run function.`);
  const unknown = tool.agents?.find((agent) => !names.includes(agent));
  if (unknown !== undefined)
    throw new Error(`The tool "${name}" names no agent: "${unknown}". ${choiceHint(unknown, names)}`);
  return {
    ...{ name, description, annotations, tool },
    type: "app",
    agents: tool.agents ?? names,
    inputSchema: input && jsonSchemaOf(input, "input"),
    outputSchema: output && jsonSchemaOf(output, "output"),
    isDefault: earlier.length === 0,
    toolOnly: false,
    requiredScopes: [],
    budget: {},
  };
}
