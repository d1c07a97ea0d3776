import { loadProject } from "../project/load-project.ts";
import { login } from "../tools/upstream/login.ts";
import type { Invocation } from "./invocation.ts";
import { logProblems, projectOptions } from "./open-project.ts";

export async function signIn(invocation: Invocation): Promise<number> {
  const { log } = invocation;
  const [server = ""] = invocation.operands;
  const project = await loadProject(projectOptions(invocation));
  process.chdir(project.workspace);
  // A broken card is no obstacle, but a broken config may be why the server is unknown.
  logProblems(project.errors, log.warn);
  await login({ project, server, log });
  return 0;
}
