import { isJsonObject } from "../../base/json.ts";
import { fieldOf } from "../files/fields.ts";
import { noProblems, type Path, type Problems, reportTo, reportUnder } from "../files/problem.ts";
import { claudeServers } from "./claude-servers.ts";
import type { Config, Env, ServerConfig } from "./config.ts";
import type { MergedConfig } from "./merged-config.ts";
import { parseServer, type ServerDefaults } from "./server.ts";
import type { Settings } from "./settings.ts";
import { expandVariables } from "./variables.ts";

/** Each server is checked by itself, so that a faulty one stops only the cards that use it. */
export function configuredServers(
  { data, documents, locate, written }: MergedConfig,
  env: Env,
  defaults: ServerDefaults,
  folder: string,
): Pick<Settings, "serverProblems"> & Pick<Config, "servers"> {
  const mcp = fieldOf(data, "mcp");
  const ours = isJsonObject(mcp) ? fieldOf(mcp, "servers") : undefined;
  const entries = [
    ...claudeServers({ ...data, projects: documents[0]?.data.projects }, defaults.workspace),
    ...Object.entries(isJsonObject(ours) ? ours : {}).map(([name, block]) => ({
      name,
      block,
      path: ["mcp", "servers", name],
    })),
  ];
  const servers = new Map<string, ServerConfig>();
  const serverProblems = new Map<string, Problems>();
  for (const { name, path, block } of entries) {
    const problems = noProblems();
    const report = reportUnder(reportTo(problems, locate), ...path);
    const context = { report, defaults, folder, written: (inner: Path) => written([...path, ...inner]) };
    const server = parseServer(name, expandVariables(block ?? {}, env, report), context);
    serverProblems.set(name, problems);
    if (server && problems.errors.length === 0) servers.set(name, server);
    else servers.delete(name);
  }
  return { servers: Object.fromEntries(servers), serverProblems };
}
