import { resolve } from "node:path";
import { isJsonObject } from "../../base/json.ts";
import { fieldOf, itemsOf } from "../files/fields.ts";
import type { SourceFiles } from "../files/files.ts";
import { noProblems, type Path, type Problems, type Report, reportTo, reportUnder } from "../files/problem.ts";
import type { Config, Env, ServerConfig } from "./config.ts";
import type { MergedConfig } from "./merged-config.ts";
import { parseServer, type ServerDefaults } from "./server.ts";
import { approvalRules, settingsRules } from "./server-rules.ts";
import type { Settings } from "./settings.ts";
import { expandVariables } from "./variables.ts";

/** Each server is checked by itself, so that a faulty one stops only the cards that use it. */
export async function configuredServers(
  { data, documents, serversAt, locate, written }: MergedConfig,
  env: Env,
  defaults: ServerDefaults,
  { folder, files }: { readonly folder: string; readonly files: SourceFiles },
): Promise<Pick<Settings, "serverProblems"> & Pick<Config, "servers">> {
  const servers = new Map<string, ServerConfig>();
  const serverProblems = new Map<string, Problems>();
  const add = async (name: string, path: Path, fill: (report: Report) => unknown): Promise<void> => {
    const problems = noProblems();
    const report = reportUnder(reportTo(problems, locate), ...path);
    const context = { report, defaults, folder, written: (inner: Path) => written([...path, ...inner]) };
    const server = parseServer(name, await fill(report), context);
    serverProblems.set(name, problems);
    if (server && problems.errors.length === 0) servers.set(name, server);
    else servers.delete(name);
  };

  const [first] = documents;
  if (first && (data.mcpServers || first.data.projects)) {
    const { fromForeignServer, originOf, serversIn } = await import("./foreign-servers.ts");
    const origin = originOf(first.file, first.data, { workspace: defaults.workspace, env, files });
    // Claude Code keeps the servers of each project in one file. Those of this one come last, and win.
    const projects = Object.entries(Object(first.data.projects)).filter(([at]) => resolve(at) === defaults.workspace);
    const off = projects.flatMap(([, one]) => itemsOf(Object(one).disabledMcpServers));
    const found = [
      ...serversIn(data.mcpServers, serversAt, first.data),
      ...projects.flatMap(([at, one]) => serversIn(Object(one).mcpServers, ["projects", at, "mcpServers"], {})),
    ].filter(({ name }) => !off.includes(name));
    for (const { name, path, block } of found) {
      await add(name, path, (to) => fromForeignServer(block, origin, to));
      const server = servers.get(name);
      const toolRules = [approvalRules(name, block), ...settingsRules(name, first.data)].filter(({ length }) => length);
      if (server && toolRules.length > 0) servers.set(name, { ...server, toolRules });
    }
  }
  const mcp = fieldOf(data, "mcp");
  const ours = isJsonObject(mcp) ? fieldOf(mcp, "servers") : undefined;
  for (const [name, block] of Object.entries(isJsonObject(ours) ? ours : {})) {
    await add(name, ["mcp", "servers", name], (report) => expandVariables(block ?? {}, env, report));
  }
  return { servers: Object.fromEntries(servers), serverProblems };
}
