import { AgentServeError } from "../base/errors.ts";
import type { Call, Reply } from "./agent.ts";

/** For an agent whose steps we cannot checkpoint. A resumed run gets its reply again, or fails rather than repeat it. */
export async function atMostOnce({ run, stepId, agent }: Call, work: () => Promise<Reply>): Promise<Reply> {
  const key = `reply:${stepId}`;
  const recorded = run.journal?.get(key);
  if (recorded) return JSON.parse(recorded);
  if (recorded !== undefined) {
    throw new AgentServeError(
      "workflow_failed",
      `The server restarted while "${agent}" was at work, so its outcome is unknown.`,
    );
  }
  run.journal?.set(key, "");
  await run.journal?.flush();
  const reply = await work();
  run.journal?.set(key, JSON.stringify(reply));
  await run.journal?.flush();
  return reply;
}
