import { setTimeout as sleep } from "node:timers/promises";
import { digest } from "../base/digest.ts";
import { AgentServeError, hasCode } from "../base/errors.ts";
import { excessIn } from "../base/json.ts";
import type { StoreSource } from "../store/store.ts";
import type { RunHandle, Runs } from "./harness.ts";
import { mintId } from "./instances.ts";

/** How long a process has to store the run for a key that it took. If it dies before that, the key is then free. */
const RESERVED_MS = 60_000;
const POLL_MS = 100;

export async function runOnce(
  { principal, name, request }: Parameters<Runs["once"]>[0],
  start: (id: string) => Promise<RunHandle>,
  runs: Runs,
  source: StoreSource,
): Promise<RunHandle | string> {
  const excess = excessIn(request);
  if (excess) throw new AgentServeError("invalid_input", `The request is ${excess}.`);
  const store = await source.open();
  // Only hashes are stored, since the key and the request are the caller's own text.
  const wanted = { principal: principal.name, name: digest(name), requestHash: digest(request), runId: mintId("run") };
  for (; ; await sleep(POLL_MS)) {
    const key = { ...wanted, expiresAt: Date.now() + RESERVED_MS };
    const { runId, requestHash } = await store.claimKey(key);
    if (requestHash !== key.requestHash) {
      const hint = "Send the same request again, or use a new key.";
      throw new AgentServeError("invalid_input", "It was used for another request.", {
        place: "Idempotency-Key",
        hint,
      });
    }
    if (runId === key.runId) {
      try {
        const run = await start(runId);
        await run.detach();
        return run;
      } catch (error) {
        // A request that was refused may be sent again.
        await store.releaseKey(key).catch(() => {});
        throw error;
      }
    }
    const earlier = await runs
      .peek(runId, principal)
      .catch((error) => (hasCode(error, "unknown_run") ? undefined : Promise.reject(error)));
    if (earlier) return runId;
  }
}
