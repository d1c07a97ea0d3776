import { AgentServeError } from "../base/errors.ts";
import { createHarness } from "../harness/create-harness.ts";
import type { Harness, HarnessOptions } from "../harness/harness.ts";
import { storeFiles } from "../project/config/load-settings.ts";
import { formatProblem } from "../project/files/problem.ts";
import { loadProject } from "../project/load-project.ts";
import type { Project, ProjectOptions } from "../project/project.ts";

/** Loads the cards and starts a harness on them, or rejects with all that is wrong with them. */
export async function openHarness(
  source: ProjectOptions,
  options: Omit<HarnessOptions, "project">,
  adjust: (project: Project) => Project = (project) => project,
): Promise<Harness> {
  const privateFiles = [...(source.privateFiles ?? []), ...storeFiles(options.store)];
  const project = adjust(await loadProject({ ...source, privateFiles }));
  for (const warning of project.warnings) options.log.warn(formatProblem(warning));
  if (project.errors.length > 0)
    throw new AgentServeError("invalid_card", project.errors.map(formatProblem).join("\n"));
  const harness = createHarness({ ...options, project });
  try {
    await harness.start();
  } catch (error) {
    await harness.close();
    throw error;
  }
  return harness;
}
