import { homedir } from "node:os";
import { isAbsolute, join } from "node:path";
import type { Log } from "../../base/log.ts";
import { settingsInEnv } from "../../project/config/environment.ts";
import { PROVIDER_VARIABLES } from "../../project/config/providers.ts";
import { loadProject } from "../../project/load-project.ts";
import type { Project, ProjectOptions } from "../../project/project.ts";
import { childEnvironment } from "../../tools/process/child-environment.ts";
import { clientWarnings } from "../client-warnings.ts";
import { choose, usageError } from "../flag-values.ts";
import type { Invocation } from "../invocation.ts";
import { modelWarnings } from "../model-warnings.ts";
import { logProblems, openProject, projectOptions } from "../open-project.ts";
import { isProject } from "../serve/client-workspace.ts";
import { logListCost } from "../serve/endpoint.ts";
import { warnOfShell } from "../shell-warning.ts";
import { count, someOf } from "../wording.ts";
import { CLIENTS, type ClientApp } from "./clients.ts";
import { entryFor, followsClient, type ServerCommand } from "./entry.ts";
import { FORMATS, openSettings } from "./settings-file.ts";
import { tryEntry } from "./try-entry.ts";

export async function install(invocation: Invocation): Promise<number> {
  const { flags, log, stdout } = invocation;
  const { client, file, name, projectFolder } = targetOf(invocation);
  const source = projectOptions(invocation);
  const project = await openProject(source, log);
  const entry = entryFor(client, invocation, project, projectFolder);
  const fields = { ...client.fields, ...entry };
  const agents = project.cards.filter(({ toolOnly }) => !toolOnly).map((card) => card.name);
  const limits = client.limits?.([
    ...(flags.publish === "search" ? ["find_agents", "call_agent"] : agents),
    "run_status",
    "run_reply",
  ]);
  if (projectFolder) warnIfNotPortable(entry, log);
  const sight =
    followsClient(client, flags) || client.transport === "acp"
      ? `The agents will see the project that is open in ${client.title}. Cards and config stay in ${project.workspace}`
      : `The agents will see ${project.workspace}, whatever is open in ${client.title}`;
  if (flags.print) {
    log.info(sight);
    log.info(`For ${file}:`);
    stdout.write(FORMATS[client.format].set("", [client.key, name], { ...fields, ...limits }));
    return 0;
  }

  openSettings(client, file, name);
  const tools = await tryEntry(entry, client, project.workspace, projectFolder);
  // Read again, as a client that is running rewrites its settings at any time.
  const settings = openSettings(client, file, name);
  const changed = settings.write(fields, limits);

  if (settings.entry && workspaceIn(settings.entry.args) !== workspaceIn(entry.args)) {
    log.warn(`This replaced another server called "${name}". To keep several, give each its own --name.`);
  }
  if (entry.args.some((word) => /[/\\]_npx[/\\]/.test(word))) {
    log.warn("The entry points into npx's cache, which npm may clear. Install agent-serve, and run this again.");
  }
  warnOfShell(project, log, { remote: false });
  logProblems([...modelWarnings(project, log), ...clientWarnings(project)], log.warn);
  await warnOfShellVariables(source, project, client, log);
  const isMcp = client.transport === "stdio";
  if (isMcp) logListCost(tools, log);
  const done = settings.entry ? "Updated" : "Added";
  stdout.write(changed ? `${done} "${name}" in ${file}\n` : `"${name}" is already in ${file}\n`);
  stdout.write(
    `It starts, with ${count(tools.length, isMcp ? "tool" : "agent")}: ${someOf(tools.map((tool) => tool.name))}\n`,
  );
  stdout.write(`${sight}\n`);
  if (changed) stdout.write(`Restart ${client.title} to use it.\n`);
  return 0;
}

export async function uninstall(invocation: Invocation): Promise<number> {
  const { client, file, name } = targetOf(invocation);
  const changed = openSettings(client, file, name).write(undefined);
  invocation.stdout.write(changed ? `Removed "${name}" from ${file}\n` : `There is no "${name}" in ${file}\n`);
  return 0;
}

/** Call it before moving into the workspace: with `--scope project`, the project is the current folder. */
function targetOf({ operands, flags }: Invocation): {
  client: ClientApp;
  file: string;
  name: string;
  projectFolder?: string;
} {
  const client = CLIENTS[choose(operands[0] ?? "", undefined, Object.keys(CLIENTS) as (keyof typeof CLIENTS)[])];
  const { name = "agent-serve" } = flags;
  if (!/^[a-z0-9][\w-]*$/i.test(name)) throw usageError("--name", "Clients take only letters, digits, - and _.");
  if (flags.scope !== "project") {
    return { client, name, file: client.file({ platform: process.platform, home: homedir(), env: process.env }) };
  }
  const projectFolder = process.cwd();
  if (!client.project)
    throw usageError("--scope project", `${client.title} reads no such entry from a project.`, "Leave it out.");
  if (!isProject(projectFolder))
    throw usageError("--scope project", `${projectFolder} is no project.`, "Run this in the project's folder.");
  return { client, name, projectFolder, file: join(projectFolder, client.project.file) };
}

function workspaceIn(args: unknown): unknown {
  return [args].flat().find((_word, at, words) => words[at - 1] === "--workspace");
}

function warnIfNotPortable({ command, args }: ServerCommand, log: Log): void {
  const paths = [command, ...args].filter((word) => isAbsolute(word));
  if (paths.length === 0) return;
  const remedy = isAbsolute(command)
    ? "Install agent-serve in the project (npm install --save-dev) or on PATH"
    : "Move what they name into the project";
  log.warn(
    `The entry is not fit to commit, as it has paths of this machine: ${someOf(paths)}. ${remedy}, and run this again.`,
  );
}

async function warnOfShellVariables(
  source: ProjectOptions,
  project: Project,
  client: ClientApp,
  log: Log,
): Promise<void> {
  const missing = await shellOnlyVariables(source);
  if (missing.length === 0) return;
  const advice = `Put those that your agents need in ${join(project.workspace, ".env")}`;
  log.warn(`${client.title} may not see what is set only in this shell: ${someOf(missing)}. ${advice}`);
}

const OURS = /^(AGENT_SERVE_(MODEL|AUTO_MODEL|STORE)|FAST_AGENT_MODEL)$/;

/** The variables that the server would heed here, and that it lacks when a client starts it. */
async function shellOnlyVariables(source: ProjectOptions): Promise<string[]> {
  const { env, warnings } = await loadProject({ ...source, env: childEnvironment(process.env) });
  const unset = warnings.filter(({ code }) => code === "unset_variable").map(({ message }) => message);
  const matters = (name: string): boolean =>
    PROVIDER_VARIABLES.has(name) ||
    OURS.test(name) ||
    settingsInEnv({ [name]: process.env[name] }).length > 0 ||
    unset.some((message) => message.includes(` ${name} `));
  return Object.keys(process.env).filter((name) => process.env[name] && !env[name] && matters(name));
}
