/** Rejects with the signal's reason as soon as it fires, even if `work` pays it no heed. */
export function untilAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const stop = onAbort(signal, () => reject(signal.reason));
    work.then(resolve, reject).finally(stop);
  });
}

/** Calls `listener` when the signal fires, or now if it has. Gives the way to stop listening. */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  if (signal?.aborted) listener();
  else signal?.addEventListener("abort", listener, { once: true });
  return () => signal?.removeEventListener("abort", listener);
}

/**
 * Runs `work` with a signal that fires with `outer` or after `ms`. On Node 20, `AbortSignal.any` leaks into
 * a long-lived signal, and lets a time-out be collected before it fires.
 */
export async function within<T>(ms: number, outer: AbortSignal, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  outer.throwIfAborted();
  const inner = new AbortController();
  const stop = (): void => inner.abort(outer.reason ?? new Error(`Nothing happened within ${ms / 1000} s.`));
  const timer = setTimeout(stop, ms);
  outer.addEventListener("abort", stop);
  try {
    return await work(inner.signal);
  } finally {
    clearTimeout(timer);
    outer.removeEventListener("abort", stop);
  }
}

/** Node fires a timer at once if it is set for longer. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** `ms`, or as much of it as a timer can wait. */
export function timerDelay(ms: number): number {
  return Math.min(ms, LONGEST_TIMER_MS);
}
