import { AgentServeError } from "../base/errors.ts";

const PRUNE_AT = 10_000;

/** Gives a check that counts one run of a principal, and throws if that is one too many. */
export function rateLimit({ runs, seconds }: { runs: number; seconds: number }): (principal: string) => void {
  const windowMs = seconds * 1000;
  const gapMs = windowMs / runs;
  // For each principal, the time at which its whole allowance is back.
  const fullAt = new Map<string, number>();
  let pruneAt = PRUNE_AT;
  return (principal) => {
    const now = performance.now();
    const debtMs = Math.max((fullAt.get(principal) ?? 0) - now, 0) + gapMs;
    const waitMs = debtMs - windowMs;
    if (waitMs >= 1) {
      const retryAfterSeconds = Math.ceil(waitMs / 1000);
      const hint = `Retry in ${retryAfterSeconds} s. The setting is --rate-limit.`;
      throw new AgentServeError("rate_limited", `You may start ${runs} runs in ${seconds} s.`, {
        hint,
        retryAfterSeconds,
      });
    }
    fullAt.set(principal, now + debtMs);
    if (fullAt.size < pruneAt) return;
    for (const [name, time] of fullAt) if (time < now) fullAt.delete(name);
    pruneAt = Math.max(PRUNE_AT, 2 * fullAt.size);
  };
}
