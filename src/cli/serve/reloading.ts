import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../../base/errors.ts";
import type { Harness } from "../../harness/harness.ts";
import { PROVIDER_VARIABLES } from "../../project/config/providers.ts";
import type { Problem, Project, ProjectOptions } from "../../project/project.ts";
import { reloadProject } from "../../project/reload-project.ts";
import { watchProject } from "../../project/watch-project.ts";
import type { Invocation } from "../invocation.ts";
import { modelWarnings } from "../model-warnings.ts";
import { logProblems } from "../open-project.ts";
import { projectWarnings } from "../project-warnings.ts";
import { shellAgents, warnOfShell } from "../shell-warning.ts";
import { someOf } from "../wording.ts";
import { describeTools } from "./endpoint.ts";

export interface Reloading {
  /** Never rejects. Gives the errors. */
  reload(by?: string): Promise<readonly Problem[]>;
  close(): void;
}

export function startReloading(harness: Harness, source: ProjectOptions, { flags, log }: Invocation): Reloading {
  const started = harness.project;
  const warningsOf = (project: Project): Problem[] => [
    ...projectWarnings(project, source),
    ...modelWarnings(project, log),
  ];

  function serve(project: Project, by?: string): readonly Problem[] {
    const old = harness.project;
    const known = warningsOf(old);
    const isNew = (warning: Problem): boolean => !known.some((one) => isDeepStrictEqual(one, warning));
    try {
      harness.reload(project, by);
    } catch (error) {
      const refusal = [{ code: "invalid_config", message: `Nothing was reloaded. ${messageOf(error)}` }];
      logProblems(refusal, log.error);
      return refusal;
    }
    logProblems(warningsOf(project).filter(isNew), log.warn);
    logProblems(project.errors, log.error);
    if (!isDeepStrictEqual(shellAgents(old), shellAgents(project))) warnOfShell(project, log, { remote: false });
    const pending = needsRestart(started, project);
    if (pending.length > 0) log.warn(`Restart the server to apply the change to ${someOf(pending)}.`);
    const kept = project.errors.length > 0 ? ", keeping the last good version of what is broken," : "";
    log.info(`Reloaded${kept} with ${describeTools(harness)}`);
    return project.errors;
  }

  const watcher = flags.watch ? watchProject(source, harness.project, serve) : undefined;
  // One at a time, so that a slow reading cannot replace a later one.
  let last: Promise<readonly Problem[]> = Promise.resolve([]);
  return {
    reload(by) {
      last = last
        .then(() => reloadProject(source, harness.project))
        .catch((error: unknown) => ({
          ...harness.project,
          errors: [{ code: "unreadable", message: messageOf(error) }],
        }))
        .then((project) => serve(project, by));
      return last;
    },
    close: () => void watcher?.close(),
  };
}

const READ_AT_START = /^(AGENT_SERVE_(AUTO_MODEL|STORE|TOKENS)$|OTEL_)/;

/** The names of what differs between two projects, and is read only at the start. */
function needsRestart(started: Project, next: Project): string[] {
  const [before, after] = [fixedAtStart(started), fixedAtStart(next)];
  return Object.keys({ ...before, ...after }).filter((name) => !isDeepStrictEqual(before[name], after[name]));
}

function fixedAtStart({ config, env }: Project): Record<string, unknown> {
  const variables = Object.entries(env).filter(([name]) => PROVIDER_VARIABLES.has(name) || READ_AT_START.test(name));
  return {
    ...Object.fromEntries(variables),
    ...config.providers,
    "model-overlays": config.modelOverlays,
    acp_agents: config.acpAgents,
    llm_retries: config.llmRetries,
    prices: config.prices,
    notify: config.notify,
    harness_app: config.harnessApp,
    "limits.request_bytes": config.limits.requestBytes,
    "limits.max_runs": config.limits.maxRuns,
    "limits.max_queued": config.limits.maxQueued,
    "limits.max_sessions": config.limits.maxSessions,
  };
}
