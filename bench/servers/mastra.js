import { createServer } from "node:http";
import { Agent } from "@mastra/core/agent";
import { createTool } from "@mastra/core/tools";
import { MCPServer } from "@mastra/mcp";
import * as z from "zod";

const { port, tools, instruction, openai } = JSON.parse(process.argv[2]);

const url = process.env.GENERIC_BASE_URL;
const model = openai
  ? (await import("@ai-sdk/openai")).createOpenAI({ baseURL: url, apiKey: "none" }).chat(openai)
  : { id: "generic/scripted", url, apiKey: "none" };

const add = createTool({
  id: "add",
  description: "Adds two numbers.",
  inputSchema: z.object({ a: z.number(), b: z.number() }),
  execute: async ({ a, b }) => a + b,
});
const helper = new Agent({
  id: "helper",
  name: "helper",
  description: "Answers a question.",
  instructions: instruction,
  model,
  tools: tools ? { add } : {},
});
const server = new MCPServer({ id: "bench", name: "bench", version: "1.0.0", tools: {}, agents: { helper } });

if (port) {
  createServer((req, res) =>
    server.startHTTP({ url: new URL(req.url, `http://127.0.0.1:${port}`), httpPath: "/mcp", req, res }),
  ).listen({ port, host: "127.0.0.1", backlog: 4096 });
} else {
  await server.startStdio();
}
