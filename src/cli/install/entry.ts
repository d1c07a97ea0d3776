import { realpathSync } from "node:fs";
import type { Env } from "../../project/config/config.ts";
import { resolveSource } from "../../project/files/files.ts";
import type { Project } from "../../project/project.ts";
import { usageError } from "../flag-values.ts";
import { FLAGS, type Flag, type FlagKey, type GivenFlag, longName } from "../flags.ts";
import type { Invocation } from "../invocation.ts";
import type { ClientApp } from "./clients.ts";

export interface ServerCommand {
  readonly command: string;
  readonly args: readonly string[];
}

const NOT_PASSED_ON = new Set<FlagKey>(["print", "workspace", "transport", "serve"]);

const SECRET_NAME = /key|token|secret|password/i;

/** The command that starts this server from any folder, with no PATH. */
export function entryFor(
  client: ClientApp,
  { flags, typed, definitions }: Invocation,
  project: Project,
): ServerCommand {
  const { workspace, home, env } = project;
  if (flags.transport?.some((name) => name !== client.transport) || flags.host || flags.port !== undefined) {
    const reason = `${client.title} starts the server itself, with --transport ${client.transport}.`;
    throw usageError("install", reason, "Leave out --transport, --host and --port.");
  }
  const passed = typed.filter(({ key }) => !NOT_PASSED_ON.has(key));
  for (const flag of passed) refuseSecret(flag, env);
  // The client will not have these variables.
  const movedHome = !flags.home && (env.AGENT_SERVE_HOME || env.FAST_AGENT_HOME) && home;
  const detach = flags.detachAfter === undefined ? client.detachAfterSeconds : undefined;
  return {
    command: process.execPath,
    args: [
      // A program of the user's own may need a loader.
      ...(definitions ? process.execArgv : []),
      realpathSync(process.argv[1] ?? ""),
      ...["serve", "--transport", client.transport, "--workspace", workspace],
      ...passed.flatMap((flag) => wordsOf(flag, workspace)),
      ...(movedHome ? ["--home", movedHome] : []),
      ...(detach ? ["--detach-after", String(detach)] : []),
    ],
  };
}

function wordsOf({ key, value }: GivenFlag, workspace: string): string[] {
  if (value === undefined) return [longName(key)];
  const { path }: Flag = FLAGS[key];
  return [longName(key), path ? resolveSource(workspace, value) : value];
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
