import type { Resource, TextResourceContents } from "@modelcontextprotocol/server";
import type { JsonObject } from "../../base/json.ts";
import type { AgentInfo } from "../../harness/harness.ts";

const APP_MIME_TYPE = "text/html;profile=mcp-app";

export const APPS_CAPABILITIES = {
  extensions: { "io.modelcontextprotocol/ui": {} },
};

/** Ties a tool to its page. Older hosts read the flat key. */
export function appMetaOf(agent: AgentInfo): JsonObject {
  return { ui: { resourceUri: uriOf(agent) }, "ui/resourceUri": uriOf(agent) };
}

/** The page of each agent that has one, as a `ui://` resource. */
export function appResources(agents: readonly AgentInfo[]): Resource[] {
  return agents.filter(({ ui }) => ui !== undefined).map(resourceOf);
}

export async function readApp(agents: readonly AgentInfo[], uri: string): Promise<TextResourceContents | undefined> {
  const path = agents.find((agent) => uriOf(agent) === uri)?.ui;
  if (path === undefined) return undefined;
  const { appPage } = await import("./app-page.ts");
  return { uri, mimeType: APP_MIME_TYPE, text: await appPage(path) };
}

function uriOf({ name }: AgentInfo): string {
  return `ui://agent-serve/${name}.html`;
}

function resourceOf(agent: AgentInfo): Resource {
  const description = `Shows the results of ${agent.name}.`;
  return { uri: uriOf(agent), name: agent.name, description, mimeType: APP_MIME_TYPE };
}
