import { join } from "node:path";
import { scriptedModel } from "../../src/testing/index.ts";
import { connectStdio } from "./mcp-clients.js";
import { newFolder, removeFolder, writeFiles } from "./workspace.js";

const textIn = ({ content }) => (typeof content === "string" ? content : content.map((part) => part.text).join(""));

/**
 * Serves the cards in `agents/` of a new workspace that holds `files`, with a model that makes the tool calls it is
 * told to and answers with their results. `outside` is the folder above the workspace. Call `close` at the end.
 */
export async function toolBench(files, { args = [], env = {}, cards = "agents", prepare } = {}) {
  const outside = newFolder();
  const root = join(outside, "workspace");
  writeFiles(root, files);
  prepare?.(root, outside);
  const model = await scriptedModel(({ messages }) => {
    const asked = messages.findLastIndex((message) => message.role === "user" && textIn(message).startsWith("[["));
    if (asked < 0) return "Ready.";
    const results = messages.slice(asked).filter(({ role }) => role === "tool");
    if (results.length > 0) return JSON.stringify(results.map(textIn));
    return { toolCalls: JSON.parse(textIn(messages[asked])).map(([name, given]) => ({ name, arguments: given })) };
  });
  const mcp = await connectStdio(["--agent-cards", cards, "--model", model.model, ...args], {
    cwd: root,
    env: { ...model.env, ...env },
    keep: true,
  });
  const useAll = async (agent, calls) =>
    JSON.parse((await mcp.call(agent, { message: JSON.stringify(calls) })).content[0].text);
  return {
    root,
    outside,
    model,
    mcp,
    /** The texts that the model is shown for `[name, arguments]` pairs, called in one turn. */
    useAll,
    use: async (agent, name, given = {}) => (await useAll(agent, [[name, given]]))[0],
    /** The system prompt and the tools, by name, that the model gets from an agent that has had no calls in its history. */
    async offered(agent) {
      await mcp.ask(agent, "Hello");
      const { tools = [], messages } = model.requests.at(-1);
      return {
        prompt: textIn(messages[0]),
        tools: Object.fromEntries(tools.map((tool) => [tool.function.name, tool.function])),
      };
    },
    async close() {
      await mcp.close();
      await model.close();
      removeFolder(outside);
    },
  };
}

/** A card with no history, so that each use of a tool stands by itself. */
export function toolCard(fields, body = "You help.") {
  return `---\n${JSON.stringify({ use_history: false, ...fields }, null, 1)}\n---\n${body}\n`;
}
