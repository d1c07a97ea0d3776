import type { Tool } from "@modelcontextprotocol/server";
import { AgentServeError, choiceHint, unknownAgent } from "../../base/errors.ts";
import type { JsonObject } from "../../base/json.ts";
import { isClosed, withField } from "../../base/subschemas.ts";
import { someOf } from "../../base/text.ts";
import { type AgentInfo, ANONYMOUS } from "../../harness/harness.ts";
import type { FrontOptions } from "../front.ts";
import { CALL_AGENT, callAgentTool, FIND_AGENTS, findAgentsTool, unwrapCall } from "./agent-search.ts";
import { appMetaOf } from "./apps.ts";
import type { Vocabulary } from "./calls/results.ts";
import { type OwnTool, reloadTool, runTools } from "./own-tools.ts";
import { freeField, freeName, type ResultFields, resultFieldsOf, resultSchemaOf } from "./result-fields.ts";

const CONVERSATION_PROPERTY = {
  type: "string",
  description: "To continue a conversation, the id that an earlier result gave. Leave it out to begin a new one.",
};

const CONVERSATION_RESULT = { type: "string", description: "Pass it to continue this conversation." };

/** The tools that one principal sees. It lasts until a reload. */
export class PublishedTools implements Vocabulary {
  readonly agents: ReadonlyMap<string, AgentInfo>;
  readonly ownTools: ReadonlyMap<string, OwnTool>;
  readonly runTools: Vocabulary["runTools"];
  readonly hasApps: boolean;
  readonly #options: FrontOptions;
  readonly #bySearch: boolean;
  readonly #lists = new Map<boolean, Tool[]>();
  readonly #mirroring = new Map<AgentInfo, boolean>();
  #instructions: string | undefined;

  constructor(agents: readonly AgentInfo[], options: FrontOptions) {
    this.agents = new Map(agents.map((agent) => [agent.name, agent]));
    this.#options = options;
    this.#bySearch = options.publish === "search";
    this.hasApps = !this.#bySearch && agents.some(({ ui }) => ui !== undefined);
    const free = (name: string): string => freeName(name, (tried) => !this.#bySearch && this.agents.has(tried));
    if (options.detachAfterSeconds !== undefined || agents.some(({ canPause }) => canPause)) {
      this.runTools = { status: free("run_status"), cancel: free("run_cancel"), reply: free("run_reply") };
    }
    const own = [
      ...(this.#bySearch ? [findAgentsTool((handles) => this.#agentTools(handles))] : []),
      ...(this.runTools ? runTools(this.runTools, options) : []),
      ...(options.reload ? [reloadTool(free("reload_agent_cards"), options.reload, options)] : []),
    ];
    this.ownTools = new Map(own.map((tool) => [tool.definition.name, tool]));
  }

  get instructions(): string {
    this.#instructions ??= summaryOf([...this.agents.keys()], this.#bySearch);
    return this.#instructions;
  }

  runsCommand(words: string): string {
    return this.#options.harness.runsCommand(words);
  }

  /** Free in the agent's arguments and in its result. */
  conversationField(agent: string): string {
    const { inputSchema, outputSchema } = this.agents.get(agent) ?? {};
    return freeField("conversation_id", [inputSchema, outputSchema]);
  }

  resultFields(agent: string): ResultFields {
    const info = this.agents.get(agent);
    return info ? resultFieldsOf(info) : {};
  }

  /** The agent that a call of a tool means, if it is none of `ownTools`, and the arguments for it. */
  agentFor(tool: string, given: JsonObject): { agent: AgentInfo; args: JsonObject } {
    if (this.#bySearch && tool === CALL_AGENT) {
      const { name, args } = unwrapCall(given);
      const agent = this.agents.get(name);
      if (agent) return { agent, args };
      // The tool exists, so this is for the model to mend, and no error of the protocol.
      throw new AgentServeError("invalid_input", unknownAgent(name.slice(0, 200), [...this.agents.keys()]).message);
    }
    const agent = this.#bySearch ? undefined : this.agents.get(tool);
    if (agent) return { agent, args: given };
    const hint = choiceHint(
      tool,
      this.tools(false).map(({ name }) => name),
    );
    throw new AgentServeError("unknown_agent", `Unknown tool: ${tool.slice(0, 200)}.`, { hint });
  }

  /** Whether a 2026 client may have to repeat some of the tool's arguments in headers. */
  mirrorsArguments(name: string): boolean {
    const agent = this.agents.get(name);
    if (!agent) return false;
    const mirrors = this.#mirroring.get(agent) ?? JSON.stringify(agent.inputSchema).includes("x-mcp-header");
    this.#mirroring.set(agent, mirrors);
    return mirrors;
  }

  /** With `handles`, each agent also takes and gives a conversation's id. */
  tools(handles: boolean): Tool[] {
    const known = this.#lists.get(handles);
    if (known) return known;
    const agents = this.#agentTools(handles);
    const own = [...this.ownTools.values()].map(({ definition }) => definition);
    const list = this.#bySearch ? own.toSpliced(1, 0, callAgentTool(agents)) : [...agents, ...own];
    const chars = this.#options.maxResultChars;
    const limited = (tool: Tool): Tool => ({
      ...tool,
      _meta: { ...tool._meta, "anthropic/maxResultSizeChars": chars },
    });
    this.#lists.set(handles, chars === undefined ? list : list.map(limited));
    return this.tools(handles);
  }

  #agentTools(handles: boolean): Tool[] {
    return [...this.agents.values()].map((agent) => {
      const { name, title, description, inputSchema, annotations } = agent;
      const outputSchema = resultSchemaOf(agent);
      const field = handles && this.conversationField(name);
      return {
        name,
        ...(title !== undefined && { title }),
        description,
        inputSchema: (field
          ? withField(inputSchema, field, CONVERSATION_PROPERTY)
          : inputSchema) as Tool["inputSchema"],
        ...(outputSchema && {
          outputSchema:
            field && isClosed(outputSchema) ? withField(outputSchema, field, CONVERSATION_RESULT) : outputSchema,
        }),
        annotations,
        ...(agent.ui !== undefined && { _meta: appMetaOf(agent) }),
      };
    });
  }
}

/** The list as a client with every scope gets it. */
export function publishedTools(options: FrontOptions): Tool[] {
  return new PublishedTools(options.harness.agents(ANONYMOUS), options).tools(options.conversations === true);
}

const MOST_AGENTS_NAMED = 30;

function summaryOf(names: readonly string[], bySearch: boolean): string {
  const list = names.length > 0 ? `: ${someOf(names, MOST_AGENTS_NAMED)}` : "";
  const lead = bySearch ? `${FIND_AGENTS} and ${CALL_AGENT} reach agents` : "These tools are agents";
  return `${lead}, which take a whole task and return an answer${list}.`;
}
