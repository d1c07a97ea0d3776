import { setMaxListeners } from "node:events";
import type { Log } from "../base/log.ts";
import { createHarness } from "../harness/create-harness.ts";
import type { Harness, HarnessOptions } from "../harness/harness.ts";
import { loadProject } from "../project/load-project.ts";
import type { Project } from "../project/project.ts";
import type { Flags } from "./flags.ts";
import type { Invocation } from "./invocation.ts";
import { projectOptions } from "./open-project.ts";
import { exitCodeOf, onCrash, onStopSignal } from "./signals.ts";

/** The variable keeps a database's password out of the process list. */
export function namedStore(flags: Flags, project: Project): string | undefined {
  return flags.store ?? (project.env.AGENT_SERVE_STORE || undefined);
}

/** For a command that needs only the place of the store, so that a broken card is no obstacle. */
export async function withStoreOnly(
  invocation: Invocation,
  use: (harness: Harness) => Promise<number>,
): Promise<number> {
  const project = await loadProject(projectOptions(invocation));
  process.chdir(project.workspace);
  return withHarness({ project, log: invocation.log, store: namedStore(invocation.flags, project) }, use);
}

/** Lends a harness to a one-off command, and ends its child processes however the command ends. */
export async function withHarness(
  options: HarnessOptions,
  use: (harness: Harness, signal: AbortSignal) => Promise<number>,
): Promise<number> {
  const harness = createHarness({ ...options, attended: true });
  return untilStopped(options.log, (signal) => use(harness, signal)).finally(() => harness.close());
}

/** The exit code of `work`, or of the signal or crash that comes first. */
export async function untilStopped(log: Log, work: (signal: AbortSignal) => Promise<number>): Promise<number> {
  const stopping = new AbortController();
  setMaxListeners(0, stopping.signal);
  const stopped = new Promise<number>((resolve) => {
    onStopSignal((signal) => resolve(exitCodeOf(signal)));
    onCrash(log, () => resolve(1));
  });
  return Promise.race([work(stopping.signal), stopped]).finally(() => stopping.abort());
}
