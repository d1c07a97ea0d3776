import { type Resource, ResourceNotFoundError, type Server } from "@modelcontextprotocol/server";
import type { JsonObject } from "../../base/json.ts";
import type { AgentInfo } from "../../harness/harness.ts";

const APP_MIME_TYPE = "text/html;profile=mcp-app";

export const APPS_CAPABILITIES = {
  resources: { listChanged: true },
  extensions: { "io.modelcontextprotocol/ui": {} },
};

/** Ties a tool to its page. Older hosts read the flat key. */
export function appMetaOf(agent: AgentInfo): JsonObject {
  return { ui: { resourceUri: uriOf(agent) }, "ui/resourceUri": uriOf(agent) };
}

/** Publishes the page of each agent that has one as a `ui://` resource. */
export function serveApps(server: Server, agents: () => Iterable<AgentInfo>): void {
  const withPages = (): AgentInfo[] => [...agents()].filter(({ ui }) => ui !== undefined);
  server.setRequestHandler("resources/list", () => ({ resources: withPages().map(resourceOf) }));
  server.setRequestHandler("resources/templates/list", () => ({ resourceTemplates: [] }));
  server.setRequestHandler("resources/read", async ({ params: { uri } }) => {
    const path = withPages().find((agent) => uriOf(agent) === uri)?.ui;
    if (path === undefined) throw new ResourceNotFoundError(uri);
    const { appPage } = await import("./app-page.ts");
    return { contents: [{ uri, mimeType: APP_MIME_TYPE, text: await appPage(path) }] };
  });
}

function uriOf({ name }: AgentInfo): string {
  return `ui://agent-serve/${name}.html`;
}

function resourceOf(agent: AgentInfo): Resource {
  const description = `Shows the results of ${agent.name}.`;
  return { uri: uriOf(agent), name: agent.name, description, mimeType: APP_MIME_TYPE };
}
