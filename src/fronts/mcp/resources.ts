import { type ReadResourceResult, ResourceNotFoundError, type Server } from "@modelcontextprotocol/server";
import { hasCode } from "../../base/errors.ts";
import type { Harness, Principal } from "../../harness/harness.ts";
import { appResources, readApp } from "./apps.ts";

/** The pages of MCP Apps, and the files that results link to. Those are not listed, as each belongs to one result. */
export function serveResources(server: Server, harness: Harness, principal: Principal): void {
  server.registerCapabilities({ resources: { listChanged: true } });
  server.setRequestHandler("resources/list", () => ({ resources: appResources(harness.agents(principal)) }));
  server.setRequestHandler("resources/templates/list", () => ({ resourceTemplates: [] }));
  server.setRequestHandler("resources/read", async ({ params: { uri } }) => {
    const found = (await readApp(harness.agents(principal), uri)) ?? (await readFile(harness, principal, uri));
    if (!found) throw new ResourceNotFoundError(uri);
    return { contents: [found] };
  });
}

async function readFile(
  { runs }: Harness,
  principal: Principal,
  uri: string,
): Promise<ReadResourceResult["contents"][number] | undefined> {
  const place = (await import("../../run/output-files.ts")).fileAt(uri);
  try {
    const file = place && (await runs.file(place.id, place.name, principal));
    return file && { uri, mimeType: file.mimeType, ...("text" in file ? { text: file.text } : { blob: file.blob }) };
  } catch (error) {
    if (hasCode(error, "unknown_run")) return undefined;
    throw error;
  }
}
