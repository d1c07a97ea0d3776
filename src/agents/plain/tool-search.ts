import { keywordSearch } from "../../base/keyword-search.ts";
import { type Message, textBlocks, textOf } from "../../messages/messages.ts";
import { LOOP_SOURCE, type OfferedTool } from "./offered-tool.ts";
import type { Toolset } from "./toolset.ts";

const NAME = "search_tools";
const MOST_MATCHES = 5;

export interface ToolSearch {
  readonly name: string;
  /** The search tool, and those that it has found in this conversation. */
  offered(conversation: readonly Message[]): OfferedTool[];
}

export function toolSearch({ all, byName }: Toolset): ToolSearch {
  const find = keywordSearch(all);
  const sources = [...new Set(all.map(({ source }) => source.replace("upstream:", "")))].join(", ");
  const search: OfferedTool = {
    name: NAME,
    description: `Find tools by keywords, and make them available. There are ${all.length}, from: ${sources}.`,
    inputSchema: { type: "object", properties: { query: { type: "string", maxLength: 500 } }, required: ["query"] },
    source: LOOP_SOURCE,
    annotations: { readOnlyHint: true },
    async call({ query }) {
      const matches = find(String(query)).slice(0, MOST_MATCHES);
      const lines = matches.map(({ name, description }) => `${name}: ${description.split("\n", 1)[0]}`);
      return { content: textBlocks(lines.join("\n") || "No tool matches. Try other words.") };
    },
  };
  return {
    name: NAME,
    // What was found is read back from the conversation, so it survives restarts with no state of its own.
    offered(conversation) {
      const results = conversation.filter((message) => message.role === "tool" && message.name === NAME);
      const lines = results.flatMap(({ content }) => textOf(content).split("\n"));
      const names = new Set(lines.map((line) => line.slice(0, line.indexOf(":"))));
      return [search, ...[...names].flatMap((name) => byName.get(name) ?? [])];
    },
  };
}
