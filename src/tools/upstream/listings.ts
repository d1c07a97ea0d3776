import type { Tool as McpTool } from "@modelcontextprotocol/client";
import { choiceHint } from "../../base/errors.ts";
import { isJsonObject } from "../../base/json.ts";
import type { Log } from "../../base/log.ts";
import { plainBlock, textBlocks } from "../../messages/messages.ts";
import type { ServerUse } from "../../project/cards/card.ts";
import type { ServerConfig } from "../../project/config/config.ts";
import type { UpstreamContext, UpstreamListing } from "../sources.ts";
import type { Tool } from "../tool.ts";
import type { ToolList } from "./connection.ts";
import { promptTools } from "./prompt-tools.ts";
import { resourceTools } from "./resource-tools.ts";
import { allowedBy, type ServerTool } from "./server-tool.ts";
import { placeOf, redact, targetOf } from "./setup.ts";
import type { Upstream } from "./upstream.ts";

const STARTED_ANEW =
  "[This conversation's connection to the server was closed while idle. What the server held for it may be gone.]";

/** Makes what a card sees of a tool list, once for each pair. */
export function listings(
  upstreamFor: (server: ServerConfig, context: UpstreamContext) => Upstream,
  log: Log,
): (use: ServerUse, toolList: ToolList) => UpstreamListing {
  const made = new WeakMap<ToolList, WeakMap<ServerUse, UpstreamListing>>();

  function make(use: ServerUse, toolList: ToolList): UpstreamListing {
    const { server } = use;
    const [included, excluded] = [(server.includeTools ?? []).map(allowedBy), allowedBy(server.excludeTools ?? [])];
    const visible = toolList.tools.filter(
      (tool) => isForModels(tool) && included.every((matches) => matches(tool.name)) && !excluded(tool.name),
    );
    warnOfIdleGlobs(use, visible, log);
    const allowed = allowedBy(use.tools);
    const own = new Map(visible.filter(({ name }) => allowed(name)).map((tool) => [tool.name, serverTool(tool)]));
    const added = [...resourceTools(use), ...promptTools(use)].map((tool) =>
      own.has(tool.name) ? { ...tool, name: `mcp_${tool.name}` } : tool,
    );
    const target = targetOf(server);
    const tools = [...own.values(), ...added].map(
      (tool): Tool => ({
        ...tool,
        name: `${server.name}__${tool.name}`,
        source: `upstream:${server.name}`,
        target,
        lane: placeOf(server),
        takesBigInt: server.transport !== "in-process",
        call: (args, context) => tool.call(upstreamFor(server, context), args, context),
      }),
    );
    return { tools, instructions: server.includeInstructions ? toolList.instructions : undefined };
  }

  return (use, toolList) => {
    const byUse = made.get(toolList) ?? new WeakMap<ServerUse, UpstreamListing>();
    const listing = byUse.get(use) ?? make(use, toolList);
    made.set(toolList, byUse.set(use, listing));
    return listing;
  };
}

function serverTool(tool: McpTool): ServerTool {
  const { title, ...annotations } = tool.annotations ?? {};
  return {
    name: tool.name,
    description: tool.description ?? tool.title ?? title ?? "",
    inputSchema: tool.inputSchema,
    annotations,
    async call(upstream, args, context) {
      const { callTool } = await import("./requests.ts");
      const { content, structuredContent, isError } = await upstream.request(`The tool "${tool.name}"`, context, (it) =>
        callTool(it, tool, args),
      );
      const blocks = (content ?? [])
        .map(plainBlock)
        .map((block) =>
          isError && block.type === "text" ? { ...block, text: redact(upstream.setup, block.text) } : block,
        );
      return {
        content: upstream.hasStartedAnew(context) ? [...blocks, ...textBlocks(STARTED_ANEW)] : blocks,
        ...(structuredContent !== undefined && { structuredContent }),
        ...(isError && { isError }),
      };
    },
  };
}

/** An MCP App may have tools that only its own page should call. */
function isForModels({ _meta }: McpTool): boolean {
  const visibility = isJsonObject(_meta?.ui) ? _meta.ui.visibility : undefined;
  return !Array.isArray(visibility) || visibility.includes("model");
}

function warnOfIdleGlobs({ server, tools = [] }: ServerUse, offered: readonly McpTool[], log: Log): void {
  const names = offered.map(({ name }) => name);
  for (const glob of tools.filter((each) => !names.some(allowedBy([each])))) {
    log.warn(`${placeOf(server)}: no tool matches "${glob}" in a card's tools. ${choiceHint(glob, names)}`);
  }
}
