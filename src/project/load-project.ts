import { AgentServeError } from "../base/errors.ts";
import { assembleProject } from "./assemble-project.ts";
import { resolvePath, SourceFiles } from "./files/files.ts";
import type { Project, ProjectOptions } from "./project.ts";
import { readProject } from "./read-project.ts";

/** Reads the flags, the config and the cards. It throws for wrong flags only; all else is in `errors`. */
export async function loadProject(options: ProjectOptions): Promise<Project> {
  return assembleProject(await readProject(options, checkedWorkspace(options)));
}

/** Throws if it is not there, or if the flags do not go together. */
export function checkedWorkspace(options: ProjectOptions): string {
  checkFlags(options);
  const workspace = resolvePath(process.cwd(), options.workspace ?? ".");
  if (!new SourceFiles().isFolder(workspace)) {
    throw new AgentServeError("usage", `There is no folder ${workspace}.`, { place: "--workspace" });
  }
  return workspace;
}

const CONFLICTS: readonly (readonly [string, string, (options: ProjectOptions) => unknown])[] = [
  ["--sandbox", "--no-shell", ({ sandbox, shell }) => sandbox && shell === false],
  ["--subagent-model", "--no-subagents", ({ subagentModel, subagents }) => subagentModel && subagents === false],
  ["--auth", "--client-metadata-url", ({ auth, clientMetadataUrl, urls }) => auth && clientMetadataUrl && urls?.length],
  ["--force-model", "several models", ({ forceModel, model }) => forceModel && model?.includes(",")],
];

function checkFlags(options: ProjectOptions): void {
  for (const [one, other, applies] of CONFLICTS) {
    if (applies(options)) throw new AgentServeError("usage", `${one} cannot be used with ${other}.`);
  }
}
