import type { Tool } from "@modelcontextprotocol/server";
import { propertiesOf } from "../../base/json.ts";
import { someOf } from "../../base/text.ts";
import type { AgentInfo } from "../../harness/harness.ts";
import type { FrontOptions } from "../front.ts";
import { appMetaOf } from "./apps.ts";
import type { Vocabulary } from "./calls/results.ts";
import { type OwnTool, reloadTool, runTools } from "./own-tools.ts";

const CONVERSATION_PROPERTY = {
  type: "string",
  description: "To continue a conversation, the id that an earlier result gave. Leave it out to begin a new one.",
};

/** The tools that one principal sees. It lasts until a reload. */
export class Catalog implements Vocabulary {
  readonly agents: ReadonlyMap<string, AgentInfo>;
  readonly ownTools: ReadonlyMap<string, OwnTool>;
  readonly runTools: Vocabulary["runTools"];
  readonly hasApps: boolean;
  readonly #lists = new Map<boolean, Tool[]>();
  readonly #mirroring = new Map<AgentInfo, boolean>();
  #instructions: string | undefined;

  constructor(agents: readonly AgentInfo[], options: FrontOptions) {
    this.agents = new Map(agents.map((agent) => [agent.name, agent]));
    this.hasApps = agents.some(({ ui }) => ui !== undefined);
    const free = (name: string): string => freeName(name, (tried) => this.agents.has(tried));
    if (options.detachAfterSeconds !== undefined || agents.some(({ canPause }) => canPause)) {
      this.runTools = { status: free("run_status"), cancel: free("run_cancel"), reply: free("run_reply") };
    }
    const own = [
      ...(this.runTools ? runTools(this.runTools, options) : []),
      ...(options.reload ? [reloadTool(free("reload_agent_cards"), options.reload, options)] : []),
    ];
    this.ownTools = new Map(own.map((tool) => [tool.definition.name, tool]));
  }

  get instructions(): string {
    this.#instructions ??= summaryOf([...this.agents.keys()]);
    return this.#instructions;
  }

  conversationField(agent: string): string {
    const properties = propertiesOf(this.agents.get(agent)?.inputSchema);
    return freeName("conversation_id", (tried) => Object.hasOwn(properties, tried));
  }

  /** Whether a 2026 client may have to repeat some of the tool's arguments in headers. */
  mirrorsArguments(name: string): boolean {
    const agent = this.agents.get(name);
    if (!agent) return false;
    const mirrors = this.#mirroring.get(agent) ?? JSON.stringify(agent.inputSchema).includes("x-mcp-header");
    this.#mirroring.set(agent, mirrors);
    return mirrors;
  }

  /** With `handles`, each agent also takes a conversation's id. */
  tools(handles: boolean): Tool[] {
    const list = this.#lists.get(handles) ?? [
      ...[...this.agents.values()].map((agent) => this.#toolOf(agent, handles)),
      ...[...this.ownTools.values()].map(({ definition }) => definition),
    ];
    this.#lists.set(handles, list);
    return list;
  }

  #toolOf(agent: AgentInfo, handles: boolean): Tool {
    const { name, title, description, outputSchema, annotations } = agent;
    const inputSchema = handles
      ? {
          ...agent.inputSchema,
          properties: { ...propertiesOf(agent.inputSchema), [this.conversationField(name)]: CONVERSATION_PROPERTY },
        }
      : agent.inputSchema;
    return {
      name,
      ...(title !== undefined && { title }),
      description,
      inputSchema: inputSchema as Tool["inputSchema"],
      ...(outputSchema && { outputSchema }),
      annotations,
      ...(agent.ui !== undefined && { _meta: appMetaOf(agent) }),
    };
  }
}

/** A card's names are published as written, so in a clash it is ours that changes. */
function freeName(name: string, isTaken: (name: string) => boolean): string {
  return isTaken(name) ? freeName(`agent_serve_${name}`, isTaken) : name;
}

const MOST_AGENTS_NAMED = 30;

function summaryOf(names: readonly string[]): string {
  const list = names.length > 0 ? `: ${someOf(names, MOST_AGENTS_NAMED)}` : "";
  return `These tools are agents, which take a whole task and return an answer${list}.`;
}
