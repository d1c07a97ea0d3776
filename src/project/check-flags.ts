import { AgentServeError } from "../base/errors.ts";
import type { ProjectOptions } from "./project.ts";

const CONFLICTS: readonly (readonly [string, string, (options: ProjectOptions) => unknown])[] = [
  ["--sandbox", "--no-shell", ({ sandbox, shell }) => sandbox && shell === false],
  ["--subagent-model", "--no-subagents", ({ subagentModel, subagents }) => subagentModel && subagents === false],
  ["--auth", "--client-metadata-url", ({ auth, clientMetadataUrl, urls }) => auth && clientMetadataUrl && urls?.length],
  ["--force-model", "several models", ({ forceModel, model }) => forceModel && model?.includes(",")],
];

export function checkFlags(options: ProjectOptions): void {
  for (const [one, other, applies] of CONFLICTS) {
    if (applies(options)) throw new AgentServeError("usage", `${one} cannot be used with ${other}.`);
  }
}
