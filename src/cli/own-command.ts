import { existsSync, realpathSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";
import { NODE } from "../base/own-node.ts";
import { storeFiles } from "../project/config/load-settings.ts";
import type { Project } from "../project/project.ts";
import type { Invocation } from "./invocation.ts";
import { namedStore } from "./with-harness.ts";
import { shellWord } from "./wording.ts";

/** The words that start this program from any folder, with no PATH. */
export function ownCommand({ definitions }: Pick<Invocation, "definitions">): [program: string, ...args: string[]] {
  // A program of the user's own may need a loader.
  return [NODE, ...(definitions ? process.execArgv : []), realpathSync(process.argv[1] ?? "")];
}

/** Makes the lines with which a person reaches this server's stored runs, from any folder. */
export function runsCommand(invocation: Invocation, project: Project): (words: string) => string {
  return (words) => {
    // Node finds the launcher without its extension, and so the line names the command that the docs do.
    const start = ownCommand(invocation).map((word) => word.replace(/(?<=[/\\]bin[/\\]agent-serve)\.js$/, ""));
    const place = `--workspace ${shellWord(project.workspace)}${storeFlag(invocation, project)}`;
    return `${start.map(shellWord).join(" ")} runs ${words} ${place}`;
  };
}

function storeFlag({ flags }: Invocation, project: Project): string {
  const store = namedStore(flags, project);
  if (store === undefined) return project.home === undefined ? "" : ` --home ${shellWord(project.home)}`;
  const [file] = storeFiles(store);
  if (file) return ` --store ${shellWord(`sqlite:${resolve(project.workspace, file)}`)}`;
  // A database's URL is not for callers to see. One that is in the workspace's .env is found there.
  const isGiven = flags.store !== undefined || process.env.AGENT_SERVE_STORE !== undefined;
  return isGiven && /^postgres/i.test(store) ? ' --store "$AGENT_SERVE_STORE"' : "";
}

/** Whether `agent-serve` is a command in any shell of the user's, and not only in one that npm has opened. */
export function isOnPath(): boolean {
  const folders = (process.env.PATH ?? "")
    .split(delimiter)
    .filter((folder) => folder && !folder.includes("node_modules"));
  return folders.some((folder) => existsSync(join(folder, "agent-serve")));
}
