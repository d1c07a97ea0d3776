import { statSync } from "node:fs";
import { dirname, isAbsolute } from "node:path";
import { AgentServeError } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import { storeFiles } from "../project/config/load-settings.ts";
import { isRepository, isUrl, resolvePath } from "../project/files/files.ts";
import { loadProject } from "../project/load-project.ts";
import type { Problem, Project, ProjectOptions } from "../project/project.ts";
import { isInside } from "../tools/files/real-path.ts";
import type { Flags } from "./flags.ts";
import type { Invocation } from "./invocation.ts";
import { projectWarnings } from "./project-warnings.ts";
import { count, describeProblem } from "./wording.ts";

export function projectOptions({ flags, definitions }: Pick<Invocation, "flags" | "definitions">): ProjectOptions {
  const twice = (flags.shell ?? 0) > 1 || undefined;
  return {
    workspace: flags.workspace ? resolvePath(process.cwd(), flags.workspace) : workspaceApartFromClient(flags),
    home: flags.noHome ? false : flags.home,
    configPath: flags.configPath,
    agentCards: flags.agentCards,
    cardTools: flags.cardTools,
    definitions,
    agents: flags.agents,
    trustCards: flags.trustCards,
    skipInvalid: flags.skipInvalid,
    model: flags.model,
    forceModel: flags.forceModel,
    instruction: flags.instruction,
    servers: flags.servers?.join(","),
    urls: flags.urls,
    auth: flags.auth,
    clientMetadataUrl: flags.clientMetadataUrl,
    mcpProtocol: flags.mcpProtocol,
    npx: flags.npx,
    uvx: flags.uvx,
    stdio: flags.stdio,
    shareServers: flags.shareServers,
    shell: flags.noShell ? false : flags.shell ? true : undefined,
    sandbox: flags.sandbox,
    allowWrite: flags.allowWrite,
    allowWeb: flags.allowWeb,
    missingShellCwd: flags.missingShellCwd,
    subagents: flags.noSubagents ? false : (flags.subagents ?? twice),
    subagentModel: flags.subagentModel,
    skillsDir: flags.skillsDir,
    privateFiles: [...(flags.tokenFile ? [flags.tokenFile] : []), ...storeFiles(flags.store)],
  };
}

/**
 * The folder that we were started in may be the client's project, from which nothing is to be loaded. So if the flags
 * name a config or cards elsewhere, theirs is the workspace.
 */
function workspaceApartFromClient({ clientWorkspace, configPath, agentCards = [] }: Flags): string | undefined {
  const named = [configPath ?? [], agentCards].flat().filter((source) => !isUrl(source) && !isRepository(source));
  const paths = named.map((path) => resolvePath(process.cwd(), path));
  const [first] = paths;
  if (!clientWorkspace || !first || !named.every((path) => isAbsolute(path) || path.startsWith("~"))) return undefined;
  if (paths.some((path) => isInside(process.cwd(), path)) && dirname(process.cwd()) !== process.cwd()) return undefined;
  const folderOf = (path: string): string =>
    statSync(path, { throwIfNoEntry: false })?.isDirectory() ? path : folderOf(dirname(path));
  return folderOf(first);
}

/** Loads the project and moves into its workspace. It rejects with every error at once. */
export async function openProject(options: ProjectOptions, log: Log): Promise<Project> {
  const project = await loadProject(options);
  process.chdir(project.workspace);
  logProblems(projectWarnings(project, options), log.warn);
  throwProblems(project.errors);
  return project;
}

/** Throws one error that lists them all, if there are any. */
export function throwProblems(errors: readonly Problem[]): void {
  if (errors.length === 0) return;
  const lines = errors.map(describeProblem).join("\n");
  throw new AgentServeError("invalid_card", errors.length > 1 ? `${count(errors.length, "error")}:\n${lines}` : lines);
}

export function logProblems(problems: readonly Problem[], say: Log["warn"]): void {
  for (const problem of problems) say(describeProblem(problem));
}
