import { homedir } from "node:os";
import { join } from "node:path";
import type { Log } from "../../base/log.ts";
import { settingsInEnv } from "../../project/config/environment.ts";
import { PROVIDER_VARIABLES } from "../../project/config/providers.ts";
import { loadProject } from "../../project/load-project.ts";
import type { Project, ProjectOptions } from "../../project/project.ts";
import { childEnvironment } from "../../tools/process/child-environment.ts";
import { choose, usageError } from "../flag-values.ts";
import type { Invocation } from "../invocation.ts";
import { modelWarnings } from "../model-warnings.ts";
import { logProblems, openProject, projectOptions } from "../open-project.ts";
import { warnOfShell } from "../shell-warning.ts";
import { count, someOf } from "../wording.ts";
import { CLIENTS, type ClientApp } from "./clients.ts";
import { entryFor } from "./entry.ts";
import { FORMATS, openSettings } from "./settings-file.ts";
import { tryEntry } from "./try-entry.ts";

export async function install(invocation: Invocation): Promise<number> {
  const { flags, log, stdout } = invocation;
  const { client, file, name } = targetOf(invocation);
  const source = projectOptions(invocation);
  const project = await openProject(source, log);
  const entry = entryFor(client, invocation, project);
  const fields = { ...client.fields, ...entry };
  if (flags.print) {
    log.info(`For ${file}:`);
    stdout.write(FORMATS[client.format].set("", [client.key, name], fields));
    return 0;
  }

  openSettings(client, file, name);
  const tools = await tryEntry(entry, client, project.workspace);
  // Read again, as a client that is running rewrites its settings at any time.
  const settings = openSettings(client, file, name);
  const changed = settings.write(fields);

  if (settings.entry && ![settings.entry.args].flat().includes(project.workspace)) {
    log.warn(`This replaced another server called "${name}". To keep several, give each its own --name.`);
  }
  if (entry.args.some((word) => /[/\\]_npx[/\\]/.test(word))) {
    log.warn("The entry points into npx's cache, which npm may clear. Install agent-serve, and run this again.");
  }
  warnOfShell(project, log, { remote: false });
  logProblems(modelWarnings(project, log), log.warn);
  await warnOfShellVariables(source, project, client, log);
  const done = settings.entry ? "Updated" : "Added";
  stdout.write(changed ? `${done} "${name}" in ${file}\n` : `"${name}" is already in ${file}\n`);
  stdout.write(
    `It starts, with ${count(tools.length, client.transport === "acp" ? "agent" : "tool")}: ${someOf(tools)}\n`,
  );
  if (changed) stdout.write(`Restart ${client.title} to use it.\n`);
  return 0;
}

export async function uninstall(invocation: Invocation): Promise<number> {
  const { client, file, name } = targetOf(invocation);
  const changed = openSettings(client, file, name).write(undefined);
  invocation.stdout.write(changed ? `Removed "${name}" from ${file}\n` : `There is no "${name}" in ${file}\n`);
  return 0;
}

function targetOf({ operands, flags }: Invocation): { client: ClientApp; file: string; name: string } {
  const client = CLIENTS[choose(operands[0] ?? "", undefined, Object.keys(CLIENTS) as (keyof typeof CLIENTS)[])];
  const { name = "agent-serve" } = flags;
  if (!/^[a-z0-9][\w-]*$/i.test(name)) throw usageError("--name", "Clients take only letters, digits, - and _.");
  return { client, name, file: client.file({ platform: process.platform, home: homedir(), env: process.env }) };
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
