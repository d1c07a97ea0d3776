import type { Project } from "../project/project.ts";
import type { ToolContext } from "./tool.ts";
import { refusal } from "./tool-parts.ts";

type WorkspaceSources = Pick<ToolContext, "host" | "clientWorkspace">;

/**
 * The folder that a run's file tools, shell and instruction files follow: an editor's, else the client's project, else
 * the server's own. Unset if there is no project.
 */
export function workspaceOf({ host, clientWorkspace }: WorkspaceSources, project: Project): string | undefined {
  if (host) return host.workspace;
  if (clientWorkspace !== undefined) return clientWorkspace ?? undefined;
  return project.hasWorkspace ? project.workspace : undefined;
}

/** For a tool that cannot work without one. */
export function requireWorkspace(run: WorkspaceSources, project: Project): string {
  const workspace = workspaceOf(run, project);
  if (workspace !== undefined) return workspace;
  if (run.clientWorkspace === null) {
    throw refusal(
      "There is no project to work in: the client has opened none, or only / or the home folder.",
      "Tell the user to open a project's folder in the client.",
    );
  }
  throw refusal(
    "There is no project to work in: the server was started in /, which is not a workspace.",
    "Tell the user to start it with --workspace <folder>.",
  );
}
