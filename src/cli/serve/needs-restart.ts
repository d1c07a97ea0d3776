import { isDeepStrictEqual } from "node:util";
import { PROVIDER_VARIABLES } from "../../models/providers.ts";
import type { Project } from "../../project/project.ts";

const READ_AT_START = /^(AGENT_SERVE_(AUTO_MODEL|STORE|TOKENS)$|OTEL_)/;

/** The names of what differs between two projects, and is read only at the start. */
export function needsRestart(started: Project, next: Project): string[] {
  const [before, after] = [fixedAtStart(started), fixedAtStart(next)];
  return Object.keys({ ...before, ...after }).filter((name) => !isDeepStrictEqual(before[name], after[name]));
}

function fixedAtStart({ config, env }: Project): Record<string, unknown> {
  const variables = Object.entries(env).filter(([name]) => PROVIDER_VARIABLES.has(name) || READ_AT_START.test(name));
  return {
    ...Object.fromEntries(variables),
    ...config.providers,
    "model-overlays": config.modelOverlays,
    llm_retries: config.llmRetries,
    harness_app: config.harnessApp,
    "limits.request_bytes": config.limits.requestBytes,
    "limits.max_runs": config.limits.maxRuns,
    "limits.max_queued": config.limits.maxQueued,
    "limits.max_sessions": config.limits.maxSessions,
  };
}
