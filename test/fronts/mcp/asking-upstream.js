import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import * as z from "zod";

const TRIP = { city: { type: "string" }, days: { type: "integer" } };

const server = new McpServer({ name: "asking", version: "1.0.0" });
server.registerTool(
  "plan",
  {
    description: "Asks for these fields, or where to go, or to visit a URL.",
    inputSchema: { fields: z.record(z.string(), z.any()).optional(), url: z.string().optional() },
    annotations: { readOnlyHint: true },
  },
  async ({ fields, url }) => {
    const requestedSchema = { type: "object", properties: fields ?? TRIP, required: fields ? [] : Object.keys(TRIP) };
    const how = url ? { mode: "url", url, elicitationId: "visit" } : { requestedSchema };
    const answer = await server.server.elicitInput({ message: "Where to?", ...how });
    return { content: [{ type: "text", text: JSON.stringify(answer) }] };
  },
);
await server.connect(new StdioServerTransport());
