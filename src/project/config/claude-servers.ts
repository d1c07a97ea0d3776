import { resolve } from "node:path";
import { isJsonObject, type JsonObject } from "../../base/json.ts";
import type { Path } from "../files/problem.ts";

const TRANSPORTS = new Map<unknown, string>([
  ["streamable-http", "http"],
  ["streamableHttp", "http"],
  ["local", "stdio"],
]);

/** The servers in one of Claude's files, with where each is. Those of the workspace's own project come last. */
export function claudeServers(data: JsonObject, workspace: string): { name: string; path: Path; block: unknown }[] {
  const projects = isJsonObject(data.projects) ? Object.entries(data.projects) : [];
  const own = projects.filter(([folder]) => resolve(folder) === workspace);
  const holders = [{ at: [], holder: data }, ...own.map(([folder, holder]) => ({ at: ["projects", folder], holder }))];
  return holders.flatMap(({ at, holder }) =>
    Object.entries(isJsonObject(holder) && isJsonObject(holder.mcpServers) ? holder.mcpServers : {})
      .filter(([, block]) => !(isJsonObject(block) && block.disabled === true))
      .map(([name, block]) => ({ name, path: [...at, "mcpServers", name], block: fromClaudeServer(block) })),
  );
}

/** A server as Claude and Copilot write it, with our names for its fields. */
export function fromClaudeServer(block: unknown): unknown {
  if (!isJsonObject(block)) return block;
  const { type, disabled: _, ...rest } = block;
  // Copilot's "remote" goes with a URL or with a command that bridges to one.
  if (type === undefined || type === "remote") return rest;
  return { ...rest, transport: TRANSPORTS.get(type) ?? type };
}
