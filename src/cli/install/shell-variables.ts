import { PROVIDER_VARIABLES } from "../../models/providers.ts";
import { settingsInEnv } from "../../project/config/environment.ts";
import { loadProject } from "../../project/load-project.ts";
import type { ProjectOptions } from "../../project/project.ts";
import { childEnvironment } from "../../tools/process/child-environment.ts";

const OURS = /^(AGENT_SERVE_(MODEL|AUTO_MODEL|STORE)|FAST_AGENT_MODEL)$/;

/** The variables that the server would heed here, and that it lacks when a client starts it. */
export async function shellOnlyVariables(source: ProjectOptions): Promise<string[]> {
  const { env, warnings } = await loadProject({ ...source, env: childEnvironment(process.env) });
  const unset = warnings.filter(({ code }) => code === "unset_variable").map(({ message }) => message);
  const matters = (name: string): boolean =>
    PROVIDER_VARIABLES.has(name) ||
    OURS.test(name) ||
    settingsInEnv({ [name]: process.env[name] }).length > 0 ||
    unset.some((message) => message.includes(` ${name} `));
  return Object.keys(process.env).filter((name) => process.env[name] && !env[name] && matters(name));
}
