import { dirname, join, relative } from "node:path";
import { isJsonObject } from "../../base/json.ts";
import type { CardContext } from "../cards/draft.ts";
import { readConfigFile } from "../config/config-files.ts";
import {
  type ForeignServer,
  fromForeignServer,
  originOf,
  type ServerOrigin,
  serversIn,
} from "../config/foreign-servers.ts";
import { foreignServersOf } from "../config/merged-config.ts";
import { formatProblem, noProblems, reportTo } from "../files/problem.ts";
import { listOf } from "./foreign-tools.ts";

export interface AgentServer {
  /** Unset for one of the config's. */
  readonly block?: unknown;
  readonly tools: readonly string[];
  /** It is its plugin's or its project's, so the agent has it only as far as its `tools` go. */
  readonly isShared: boolean;
  readonly isUsable: boolean;
  /** The variables that it names and that are not set. */
  readonly needs: readonly string[];
}

const NARROWING = /^(enabled|(en|dis)abled_tools|default_tools_approval_mode)$/;

/** Where a plugin keeps its servers and its skills: the usual places, and those inside it that its manifest names. */
export async function pluginPlaces(
  plugin: string,
  { files }: CardContext,
): Promise<{ serverFiles: string[]; skillFolders: string[] }> {
  const path = join(plugin, ".claude-plugin", "plugin.json");
  // A fault in it is reported when its servers are read.
  const manifest = files.isFile(path) ? await readConfigFile(path, { files, problems: noProblems() }) : undefined;
  const named = (field: string): string[] =>
    [manifest?.data[field]]
      .flat()
      .filter((one) => typeof one === "string")
      .map((one) => join(plugin, one.replace("${CLAUDE_PLUGIN_ROOT}", ".")))
      .filter((one) => !relative(plugin, one).startsWith(".."));
  // An entry is a folder of skills, or one skill.
  const skillFolders = named("skills").map((one) => (files.isFile(join(one, "SKILL.md")) ? dirname(one) : one));
  return { serverFiles: [...new Set([join(plugin, ".mcp.json"), ...named("mcpServers"), path])], skillFolders };
}

/** The servers that an agent's file defines or names, and those of the `shared` files that its product would read. */
export async function agentServers(
  declared: unknown,
  shared: readonly string[],
  plugin: string | undefined,
  context: CardContext,
): Promise<Map<string, AgentServer>> {
  const { settings, files, notices, report, folder, source = "" } = context;
  const servers = new Map<string, AgentServer>();
  const surroundings = { workspace: settings.workspace, files, env: settings.env };

  const add = async ({ name, block }: ForeignServer, origin: ServerOrigin, isShared: boolean): Promise<void> => {
    const { tools: written, ...fields } = isJsonObject(block) ? block : { tools: undefined, target: block };
    // Codex has each tool's settings there.
    const tools = isJsonObject(written) ? undefined : written;
    if (!isShared && settings.serverProblems.has(name) && Object.keys(fields).every((field) => NARROWING.test(field))) {
      // Codex lays an agent's file over the config, so the file may only narrow a server that is defined there.
      const enabled = listOf(fields.enabled_tools ?? tools, "mcpServers", report) ?? ["*"];
      servers.set(name, { tools: enabled, isShared, isUsable: true, needs: [] });
      return;
    }
    const problems = noProblems();
    const filled = await fromForeignServer(
      fields,
      origin,
      reportTo(problems, () => ({})),
    );
    const { url } = Object(filled);
    // A file is often shared with its address still to be filled in, and its author's tool starts without the server.
    const isUsable = problems.errors.length === 0 && (typeof url !== "string" || URL.canParse(url));
    const needs = [...problems.errors, ...problems.warnings].map(
      ({ message, hint }) =>
        /^The variable (\S+)/.exec(message)?.[1] ??
        /^Set (\w+)/.exec(hint ?? "")?.[1]?.concat(` for ${message.split(" ")[0]}`) ??
        message,
    );
    servers.set(name, {
      block: filled,
      tools: listOf(tools, "mcpServers", report) ?? ["*"],
      isShared,
      isUsable,
      needs,
    });
  };

  for (const path of shared.filter((one) => files.isFile(one))) {
    const problems = noProblems();
    const file = await readConfigFile(path, { files, problems });
    for (const problem of problems.errors) report.error([], problem.code, formatProblem(problem));
    const found = file && (/plugin\.json$/.test(path) ? { blocks: file.data.mcpServers } : foreignServersOf(file));
    if (!file || !found) continue;
    // The operator's server of the same name wins.
    const theirs = serversIn(found.blocks, [], {}).filter(({ name }) => !settings.serverProblems.has(name));
    for (const server of theirs)
      await add(server, originOf(plugin ? join(plugin, ".mcp.json") : path, file.data, surroundings), true);
  }
  const home = originOf(plugin ? `${plugin}/.mcp.json` : source, {}, surroundings);
  // A remote file gets none of our variables or files.
  const origin = { ...home, hasBareVariables: true, ...(!folder && { env: {} }) };
  for (const entry of [declared ?? []].flat()) {
    if (typeof entry !== "string") {
      for (const server of serversIn(entry, [], {})) {
        await add(
          folder ? server : { ...server, block: { ...Object(server.block), envFile: undefined } },
          origin,
          false,
        );
      }
    } else if (servers.has(entry) || settings.serverProblems.has(entry)) {
      servers.set(entry, { tools: ["*"], isUsable: true, needs: [], ...servers.get(entry), isShared: false });
    } else {
      notices.push({ code: "unavailable_tools", item: entry });
    }
  }
  return servers;
}
