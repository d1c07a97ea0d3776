import { once } from "node:events";
import { scriptedModel } from "../../src/testing/scripted-model.ts";
import { call } from "../support/http-calls.js";
import { agentServe, serveHttp } from "../support/serve.js";
import { card, newFolder, removeFolder, writeFiles } from "../support/workspace.js";

/** With this price, each reply of the model costs ten cents. */
export const PRICES = "prices: { generic.scripted: { input: 100, output: 0 } }\n";
const usage = { inputTokens: 1000, outputTokens: 10 };

const CARDS = {
  "agents/chat.md": card({ default: true, memory: "user", function_tools: ["tools.js:look"] }),
  "agents/payer.md": card({ function_tools: ["tools.js:pay"], approve: ["pay"], approvers: ["finance:approve"] }),
  "agents/clerk.md": card({ function_tools: ["tools.js:pay"], approve: ["pay"] }),
  "agents/office.md": card({ type: "chain", sequence: ["clerk"], approvers: ["finance:approve"] }, ""),
  "agents/costly.md": card({}),
  "agents/relay.md": card({ type: "chain", sequence: ["costly", "costly"] }, ""),
  "agents/payroll.md": card({ required_scopes: ["hr"] }),
  "agents/tools.js": `const input = { type: "object", properties: { note: { type: "string" } } };
    export const pay = { description: "Pays.", input, run: ({ note }) => "paid " + note };
    export const look = { description: "Looks.", input, run: ({ note }) => "saw " + note };`,
};

/** `look a; pay b` calls those tools in turn, `keep a` writes a memory, and any other message is echoed. */
async function reply({ messages, signal }) {
  const start = messages.findLastIndex(({ role }) => role === "user");
  const results = messages.slice(start).filter(({ role }) => role === "tool");
  const [name, note] = messages[start].content.split("; ")[results.length]?.split(" ") ?? [];
  if (name === "fail") return { status: 400, body: { error: { message: `No ${note}.` } } };
  if (name === "hang") await once(signal, "abort");
  if (name === "keep") {
    return {
      usage,
      toolCalls: [{ name: "write_file", arguments: { file_path: "/memories/MEMORY.md", content: note } }],
    };
  }
  if (name === "look" || name === "pay") return { usage, toolCalls: [{ name, arguments: { note } }] };
  return { usage, text: results.map(({ content }) => content).join("; ") || `Echo: ${messages[start].content}` };
}

export const secretOf = (name) => `${name}-secret-0123456789`;

/** A folder of cards and a priced model, from which servers and commands are started, until `close`. */
export async function company(files = {}) {
  const folder = newFolder();
  writeFiles(folder, { ...CARDS, "agent-serve.yaml": PRICES, ...files });
  const model = await scriptedModel(reply);
  const options = { cwd: folder, env: model.env, keep: true };
  const cards = ["--agent-cards", "agents", "--model", model.model];
  const servers = [];
  return {
    folder,
    model,
    cards,
    command: (...args) => agentServe(args, options),
    async serve(...args) {
      const server = await serveHttp([...cards, "--instance-scope", "connection", ...args], options);
      servers.push(server);
      return { ...server, as: (name, token = secretOf(name)) => callerOf(server.url, token) };
    },
    async close() {
      await Promise.all(servers.map((server) => server.stop()));
      await model.close();
      removeFolder(folder);
    },
  };
}

export function callerOf(url, token) {
  const send = (path, options) => call(url + path, { token, ...options });
  return {
    send,
    get: async (path) => (await send(path)).json,
    post: (path, body = {}) => send(path, { body }),
    ask: (prompt, agent, more) => send("/ask", { body: { prompt, agent, ...more } }),
    /** The run, once it has ended or waits. */
    settled: async (id) => (await send(`/api/runs/${id}?wait_seconds=50`)).json,
  };
}
