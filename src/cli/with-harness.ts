import { createHarness } from "../harness/create-harness.ts";
import type { Harness, HarnessOptions } from "../harness/harness.ts";
import type { Project } from "../project/project.ts";
import type { Flags } from "./flags.ts";
import { exitCodeOf, onCrash, onStopSignal } from "./signals.ts";

/** The variable keeps a database's password out of the process list. */
export function namedStore(flags: Flags, project: Project): string | undefined {
  return flags.store ?? (project.env.AGENT_SERVE_STORE || undefined);
}

/** Lends a harness to a one-off command, and ends its child processes however the command ends. */
export async function withHarness(
  options: HarnessOptions,
  use: (harness: Harness) => Promise<number>,
): Promise<number> {
  const harness = createHarness({ ...options, attended: true });
  const stopped = new Promise<number>((resolve) => {
    onStopSignal((signal) => resolve(exitCodeOf(signal)));
    onCrash(options.log, () => resolve(1));
  });
  try {
    return await Promise.race([use(harness), stopped]);
  } finally {
    await harness.close();
  }
}
