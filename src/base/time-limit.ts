import { createContext, Script } from "node:vm";
import { requireDescriptors } from "./descriptors.ts";

/** Unset if the time ran out. */
type Finished<T> = { readonly result: T } | undefined;

/** Node's timer for a script has an event loop of its own, and aborts the process if that cannot be opened. */
const TIMER_DESCRIPTORS = 8;

const script = new Script("work()");
const context = createContext();

/** Stops `work` after `ms`, also in the middle of a regular expression. Its `catch` and `finally` blocks do not run. */
export function withinTime<T>(ms: number, work: () => T): Finished<T> {
  requireDescriptors(TIMER_DESCRIPTORS);
  context.work = work;
  try {
    return { result: script.runInContext(context, { timeout: Math.ceil(ms), displayErrors: false }) };
  } catch (error) {
    if (Object(error).code === "ERR_SCRIPT_EXECUTION_TIMEOUT") return undefined;
    throw error;
  } finally {
    context.work = undefined;
  }
}

const FIRST_TRY_MS = 10;
const SECOND_TRY = { ms: 200, msPerCharacter: 200 / 1e6, mostMs: 1500, mostWaitMs: 3000 };

let secondTries: Promise<unknown> = Promise.resolve();

/**
 * For work on a stranger's text that is nearly always quick, and may be endless. It is tried briefly. What takes longer
 * gets one more try, in proportion to its size: those take turns, and leave the event loop half of the time.
 */
export async function withoutStalling<T>(work: () => T, characters: () => number): Promise<Finished<T>> {
  const first = withinTime(FIRST_TRY_MS, work);
  if (first) return first;
  const { ms, msPerCharacter, mostMs, mostWaitMs } = SECOND_TRY;
  const queued = performance.now();
  let began = queued;
  const tried = secondTries.then(() => {
    began = performance.now();
    return began - queued > mostWaitMs
      ? undefined
      : withinTime(Math.min(ms + characters() * msPerCharacter, mostMs), work);
  });
  const rest = (): Promise<void> => new Promise((resolve) => setTimeout(resolve, performance.now() - began));
  secondTries = tried.then(rest, rest);
  return tried;
}
