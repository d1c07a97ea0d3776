import { existsSync } from "node:fs";
import { isAbsolute, join, relative, sep } from "node:path";
import type { Env } from "../../project/config/config.ts";
import { resolveSource } from "../../project/files/files.ts";
import type { Project } from "../../project/project.ts";
import { isInside } from "../../tools/files/real-path.ts";
import { usageError } from "../flag-values.ts";
import { FLAGS, type Flag, type FlagKey, type Flags, type GivenFlag, longName } from "../flags.ts";
import type { Invocation } from "../invocation.ts";
import { isOnPath, ownCommand } from "../own-command.ts";
import type { ClientApp } from "./clients.ts";

export interface ServerCommand {
  readonly command: string;
  readonly args: readonly string[];
}

const NOT_PASSED_ON = new Set<FlagKey>([
  "print",
  "scope",
  "workspace",
  "transport",
  "serve",
  "watch",
  "clientWorkspace",
]);

const LOCAL_LAUNCHER = "node_modules/agent-serve/bin/agent-serve.js";

const SECRET_NAME = /key|token|secret|password/i;

/** Whether the agents work in whichever project the client has open, and not in the workspace. */
export function followsClient(client: ClientApp, flags: Flags): boolean {
  return flags.clientWorkspace ?? (flags.workspace === undefined && !client.hasNoProjects);
}

/**
 * The command that starts this server from any folder. With `projectFolder`, it is for that project's own file, and
 * names what is in the project by the client's word for the folder.
 */
export function entryFor(
  client: ClientApp,
  invocation: Invocation,
  project: Project,
  projectFolder?: string,
): ServerCommand {
  const { flags, typed } = invocation;
  const { workspace, home, env } = project;
  if (flags.transport?.some((name) => name !== client.transport) || flags.host || flags.port !== undefined) {
    const reason = `${client.title} starts the server itself, with --transport ${client.transport}.`;
    throw usageError("install", reason, "Leave out --transport, --host and --port.");
  }
  if (!project.hasWorkspace) throw usageError("install", `${workspace} is no workspace.`, "Name one with --workspace.");
  const passed = typed.filter(({ key }) => !NOT_PASSED_ON.has(key));
  for (const flag of passed) refuseSecret(flag, env);

  const portable = (path: string): string =>
    projectFolder && isAbsolute(path) && isInside(projectFolder, path)
      ? [client.project?.folder, ...relative(projectFolder, path).split(sep)].filter(Boolean).join("/")
      : path;
  const pathWord = (value: string): string => {
    const path = resolveSource(workspace, value);
    return portable(path) === path ? path : relative(workspace, path).replaceAll(sep, "/") || ".";
  };
  const wordsOf = ({ key, value }: GivenFlag): string[] => {
    const { path }: Flag = FLAGS[key];
    return value === undefined ? [longName(key)] : [longName(key), path ? pathWord(value) : value];
  };
  // The client will not have these variables.
  const movedHome = !flags.home && (env.AGENT_SERVE_HOME || env.FAST_AGENT_HOME) && home;
  const usual = (Object.entries(client.flags ?? {}) as [FlagKey, number][]).filter(([key]) => flags[key] === undefined);
  const [command, ...launcher] = projectFolder ? sharedCommand(invocation, projectFolder) : ownCommand(invocation);
  return {
    command,
    args: [
      ...launcher.map(portable),
      ...["serve", "--transport", client.transport, "--workspace", portable(workspace)],
      ...(followsClient(client, flags) ? ["--client-workspace"] : []),
      "--watch",
      ...passed.flatMap(wordsOf),
      ...(movedHome ? ["--home", pathWord(movedHome)] : []),
      ...usual.flatMap(([key, value]) => [longName(key), String(value)]),
    ],
  };
}

/** One that will also work for whoever clones the project, if there is any. */
function sharedCommand(invocation: Invocation, folder: string): [program: string, ...args: string[]] {
  const own = ownCommand(invocation);
  if (invocation.definitions) return isInside(folder, own.at(-1) ?? "") ? ["node", ...own.slice(1)] : own;
  if (existsSync(join(folder, LOCAL_LAUNCHER))) return ["node", join(folder, LOCAL_LAUNCHER)];
  return isOnPath() ? ["agent-serve"] : own;
}

const SHORTEST_SECRET = 8;

/** Clients' settings get synced, shared and pasted into bug reports. */
function refuseSecret({ key, value = "" }: GivenFlag, env: Env): void {
  const inUrl = /:\/\/[^/\s@]*:[^/\s@]+@|[?&][\w-]*(key|token|secret|password)=/i.test(value);
  const literalToken = key === "auth" && !/^\$(\w+|\{\w+\})$/.test(value);
  const known = Object.entries(env).some(
    ([name, secret = ""]) =>
      SECRET_NAME.test(name) && secret.length >= SHORTEST_SECRET && !/^[/~]/.test(secret) && value.includes(secret),
  );
  if (!inUrl && !literalToken && !known) return;
  const hints: Partial<Record<FlagKey, string>> = {
    auth: "Put it in .env, and pass its name: --auth '$MY_TOKEN'.",
    store: "Put AGENT_SERVE_STORE in .env instead.",
  };
  const hint = hints[key] ?? "Put it in .env, and name the server in agent-serve.yaml with ${VARIABLE}.";
  throw usageError(longName(key), "This holds a secret, which would be copied into the client's settings.", hint);
}
