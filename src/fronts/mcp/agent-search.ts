import type { Tool } from "@modelcontextprotocol/server";
import { AgentServeError } from "../../base/errors.ts";
import { isJsonObject, type JsonObject, parseJson } from "../../base/json.ts";
import { once } from "../../base/once.ts";
import { clip } from "../../base/text.ts";
import { textBlocks } from "../../messages/messages.ts";
import type { OwnTool } from "./own-tools.ts";

export const FIND_AGENTS = "find_agents";
export const CALL_AGENT = "call_agent";

const MOST_FOUND = 8;
const MOST_NAMED = 500;
const MOST_QUERY_CHARS = 500;

/** Searches the tools that the agents would otherwise be published as. */
export function findAgentsTool(agentsFor: (handles: boolean) => readonly Tool[]): OwnTool {
  const searchIn = once(async () => (await import("../../base/keyword-search.ts")).keywordSearch(agentsFor(false)));
  return {
    definition: {
      name: FIND_AGENTS,
      description: `Finds agents for a task, best first, with their descriptions and schemas. Then use ${CALL_AGENT}.`,
      inputSchema: {
        type: "object",
        properties: { query: { type: "string", description: "Keywords for the task, or an agent's name." } },
        required: ["query"],
      },
      annotations: { readOnlyHint: true, openWorldHint: false },
    },
    async run({ query = "" }, { handles }) {
      if (typeof query !== "string") {
        throw new AgentServeError("invalid_input", '"query" must be a string.', { place: FIND_AGENTS });
      }
      const isOpen = !/[\p{L}\p{N}]/u.test(query);
      const agents = new Map(agentsFor(handles).map((tool) => [tool.name, tool]));
      const found = isOpen ? [...agents.values()] : (await searchIn())(clip(query, MOST_QUERY_CHARS));
      const shown = found.slice(0, MOST_FOUND).flatMap(({ name }) => agents.get(name) ?? []);
      // Names are cheap, and let a model that has not hit on the right word choose for itself.
      const others = (shown.length === 0 ? [...agents.values()] : found.slice(MOST_FOUND)).map(({ name }) => name);
      const structuredContent = {
        agents: shown.map(({ name, description, inputSchema, outputSchema }) => ({
          ...{ name, description, inputSchema },
          ...(outputSchema && { outputSchema }),
        })),
        ...(shown.length === 0 && { note: "No agent matches. Try other words, or one of the other names." }),
        ...(others.length > 0 && {
          other_names: others.slice(0, isOpen || shown.length === 0 ? MOST_NAMED : MOST_FOUND * 3),
        }),
      };
      return { content: textBlocks(JSON.stringify(structuredContent)), structuredContent };
    },
  };
}

export function callAgentTool(agents: readonly Tool[]): Tool {
  return {
    name: CALL_AGENT,
    description: `Gives a whole task to an agent, and returns its answer. ${FIND_AGENTS} gives names and schemas.`,
    inputSchema: {
      type: "object",
      properties: {
        agent: { type: "string", description: "The agent's name." },
        arguments: {
          type: "object",
          additionalProperties: true,
          description: 'As its inputSchema says. Most take { "message": "the task" }.',
        },
      },
      required: ["agent", "arguments"],
    },
    annotations: {
      readOnlyHint: agents.every(({ annotations }) => annotations?.readOnlyHint),
      destructiveHint: agents.some(({ annotations }) => annotations?.destructiveHint),
      openWorldHint: agents.some(({ annotations }) => annotations?.openWorldHint),
    },
  };
}

/** The agent that a `call_agent` names, and its arguments. Models also send those as JSON text, or beside `agent`. */
export function unwrapCall({ agent, arguments: given, ...beside }: JsonObject): { name: string; args: JsonObject } {
  const refuse = (reason: string): AgentServeError =>
    new AgentServeError("invalid_input", reason, { place: CALL_AGENT });
  if (typeof agent !== "string") throw refuse('"agent" must be the name of an agent.');
  const args = typeof given === "string" ? parseJson(given) : (given ?? {});
  if (!isJsonObject(args)) throw refuse('"arguments" must be an object, such as { "message": "the task" }.');
  return { name: agent, args: { ...beside, ...args } };
}
