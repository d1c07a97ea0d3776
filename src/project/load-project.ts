import { AgentServeError } from "../base/errors.ts";
import { assembleProject } from "./assemble-project.ts";
import { checkFlags } from "./check-flags.ts";
import { Files, resolvePath } from "./files/files.ts";
import type { Project, ProjectOptions } from "./project.ts";
import { readProject } from "./read-project.ts";

/** Reads the flags, the config and the cards. It throws for wrong flags only; all else is in `errors`. */
export async function loadProject(options: ProjectOptions): Promise<Project> {
  checkFlags(options);
  const workspace = resolvePath(process.cwd(), options.workspace ?? ".");
  if (!new Files().isFolder(workspace)) {
    throw new AgentServeError("usage", `There is no folder ${workspace}.`, { place: "--workspace" });
  }
  return assembleProject(await readProject(options, workspace));
}
