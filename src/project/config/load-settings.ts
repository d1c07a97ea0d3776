import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { isUrl, resolvePath, type SourceFiles } from "../files/files.ts";
import { type Problems, reportTo, reportUnder } from "../files/problem.ts";
import type { Config, EngineCommand, Env } from "./config.ts";
import { CONFIG_NAMES, type ConfigSearch, findConfigFiles, readConfigFile, SECRETS_NAMES } from "./config-files.ts";
import { configuredServers } from "./configured-servers.ts";
import { loadEnv } from "./environment.ts";
import { mergeConfig, parseConfig } from "./merged-config.ts";
import { resolveModel, toReferences } from "./model-references.ts";
import { parseModuleRef } from "./module-ref.ts";
import { isRemote, PROVIDERS } from "./providers.ts";
import type { ServerDefaults } from "./server.ts";
import type { ProjectOptions, Settings } from "./settings.ts";
import { toConfig } from "./to-config.ts";
import { toWeb } from "./web.ts";

export async function loadSettings(
  options: ProjectOptions,
  workspace: string,
  problems: Problems,
  files: SourceFiles,
): Promise<Settings> {
  const env = await loadEnv(workspace, options.env ?? process.env, files, problems);
  files.env = env;
  const namedHome = options.home || (!options.workspace && (env.AGENT_SERVE_HOME || env.FAST_AGENT_HOME));
  // Desktop programs start their servers in `/`.
  const hasWorkspace = options.workspace !== undefined || !isRoot(workspace);
  const givenHome = namedHome || (hasWorkspace ? usualHome(workspace, files) : homeOutside(workspace, files, problems));
  const firstHome = options.home === false || !givenHome ? undefined : resolvePath(workspace, givenHome);
  const search = { workspace, home: firstHome, files, problems };
  const paths = findConfigFiles(options.configPath, search);
  const merged = mergeConfig(
    [await readConfigFile(paths.config, search), await readConfigFile(paths.secrets, search)],
    env,
  );
  const report = reportTo(problems, merged.locate);
  const fields = parseConfig(merged, env, problems);
  const home = firstHome && !namedHome && fields.home ? resolvePath(workspace, fields.home) : firstHome;
  const folder = paths.config && !isUrl(paths.config) ? dirname(paths.config) : workspace;

  const references = toReferences(fields.model_references);
  const flagReport = reportTo(problems, () => ({}));
  const fromFlag = (model: string | undefined): string | undefined => resolveModel(model, references, flagReport, []);
  const models = {
    forced: fromFlag(options.forceModel),
    flag: options.model?.includes(",") ? undefined : fromFlag(options.model?.trim()),
    configured:
      resolveModel(fields.default_model, references, report, ["default_model"]) ??
      fromFlag(env.AGENT_SERVE_MODEL || env.FAST_AGENT_MODEL),
  };
  const serverDefaults: ServerDefaults = {
    workspace,
    shared: options.shareServers ?? false,
    protocolMode: fields.mcp.defaults.protocol_mode,
    includeInstructions: fields.mcp.defaults.include_instructions,
    reconnectOnDisconnect: fields.mcp.defaults.reconnect_on_disconnect,
    autoSampling: fields.mcp.client?.auto_sampling ?? fields.auto_sampling ?? true,
    resolveModel: (model, to) => model && (models.forced ?? resolveModel(model, references, to, ["sampling", "model"])),
  };
  const { servers, serverProblems } = await configuredServers(merged, env, serverDefaults, { folder, files });

  if ((fields.default_environment ?? "local") !== "local" && !options.sandbox && options.shell !== false) {
    const hint = "Remove the setting, or pass --sandbox or --no-shell.";
    report.error(["default_environment"], "invalid_config", "A shell can only run on this machine.", hint);
  }
  const entrypoint = fields.harness_app?.entrypoint;
  const appFolders = [...new Set([folder, workspace])];
  const config: Config = {
    ...toConfig(fields, report),
    servers,
    web: toWeb(fields.web, { servers, serverProblems }, options.allowWeb === true, report),
    acpAgents: Object.fromEntries(
      Object.entries(fields.acp_agents).map(([name, one]) => [name, located(one, folder, files)]),
    ),
    modelOverlays: await overlaysIn(home, env, search),
    harnessApp: entrypoint
      ? parseModuleRef(entrypoint, appFolders, files, reportUnder(report, "harness_app"))
      : undefined,
  };
  const usualSkills = [...(home ? [join(home, "skills")] : []), ".agents/skills", ".claude/skills"];
  const skills = options.skillsDir ? [options.skillsDir] : (fields.skills?.directories ?? usualSkills);
  const agentCards =
    options.agentCards?.length || options.definitions?.length ? options.agentCards : fields.agent_cards;
  const unread = [CONFIG_NAMES, SECRETS_NAMES].flatMap((names) => files.listIfReadable(workspace, names));
  const privateFiles = [
    ...new Set([
      ".env",
      paths.config,
      paths.secrets,
      ...unread,
      ...(options.privateFiles ?? []),
      ...storeFiles(env.AGENT_SERVE_STORE),
    ]),
  ];
  return {
    options: { ...options, agentCards },
    workspace,
    hasWorkspace,
    home,
    env,
    config,
    configFiles: paths,
    files,
    privateFiles: privateFiles.flatMap((path) => (path && !isUrl(path) ? resolvePath(workspace, path) : [])),
    cardLimit: { bytes: config.limits.cardBytes, setting: "limits.card_bytes" },
    serverDefaults,
    serverProblems,
    references,
    models,
    skillFolders: skills.map((path) => resolvePath(workspace, path)),
    missingShellCwd: options.missingShellCwd ?? fields.shell_execution.missing_cwd_policy,
    hasKey(name) {
      const provider = PROVIDERS.get(name);
      const variables = provider && isRemote(provider) ? provider.keyVariables : [];
      const keys = [config.providers[name]?.api_key, ...variables.map((variable) => env[variable])];
      return keys.some((key) => key && key !== "<your-api-key-here>");
    },
  };
}

/** An engine runs in each run's workspace, but the paths in its command start at the config's folder. */
function located({ command, args, env }: EngineCommand, folder: string, files: SourceFiles): EngineCommand {
  const isFile = (word: string): boolean => /^[^-].*\.\w+$/.test(word) && files.isFile(resolvePath(folder, word));
  return {
    command: /[\\/]/.test(command) ? resolvePath(folder, command) : command,
    args: args.map((word) => (isFile(word) ? resolvePath(folder, word) : word)),
    env,
  };
}

function usualHome(workspace: string, files: SourceFiles): string {
  const [ours, theirs] = [join(workspace, ".agent-serve"), join(workspace, ".fast-agent")];
  return !files.isFolder(ours) && files.isFolder(theirs) ? theirs : ours;
}

function isRoot(folder: string): boolean {
  return dirname(folder) === folder;
}

/** With no workspace, state is kept in the user's home folder, if there is one. */
function homeOutside(root: string, files: SourceFiles, problems: Problems): string | undefined {
  const unused = usualHome(root, files);
  if (files.isFolder(unused)) {
    const message = `${root} is not taken as a workspace, so ${unused} is not used.`;
    problems.warnings.push({ code: "no_workspace", message, hint: `To use it, pass --home ${unused}.` });
  }
  return isRoot(homedir()) || !files.isFolder(homedir()) ? undefined : join(homedir(), ".agent-serve");
}

async function overlaysIn(home: string | undefined, env: Env, search: ConfigSearch): Promise<Config["modelOverlays"]> {
  const paths = home ? search.files.listIfReadable(join(home, "model-overlays"), /^[^.].*\.ya?ml$/i) : [];
  if (!home || paths.length === 0) return {};
  const { loadOverlays } = await import("./model-overlays.ts");
  return loadOverlays(paths, home, env, search);
}

/** The files of a SQLite store, which holds every caller's history. */
export function storeFiles(url: string | undefined): string[] {
  const file = /^sqlite:(?:\/\/)?(.+)$/i.exec(url ?? "")?.[1];
  return file ? ["", "-wal", "-shm", "-processes", ".format-1"].map((ending) => file + ending) : [];
}
