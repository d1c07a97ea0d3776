import { once } from "node:events";
import { Worker } from "node:worker_threads";
import pLimit from "p-limit";
import { refusal } from "../tool-parts.ts";

const MOST_SECONDS = 5;
const MOST_THREADS = 8;
const IDLE_MS = 5_000;

const PROGRAM = `
const { parentPort } = require("node:worker_threads");
parentPort.on("message", ({ pattern, groups }) =>
  parentPort.postMessage(groups.map((texts) => texts.flatMap((text, index) => {
    const at = text.search(pattern);
    return at < 0 ? [] : [{ index, at }];
  }))));
`;

/** For each group, which of its texts match, and where. */
export type Matcher = (
  pattern: RegExp,
  groups: readonly (readonly string[])[],
) => Promise<{ index: number; at: number }[][]>;

const inTurn = pLimit(MOST_THREADS);
/** Each with the timer that ends it. */
const idle = new Map<Worker, NodeJS.Timeout>();

/**
 * Lends a search a thread, because a model's regular expression can backtrack for ever.
 * Searches past the number of threads wait before they read anything, which bounds their memory too.
 */
export function withMatcher<T>(signal: AbortSignal, search: (match: Matcher) => Promise<T>): Promise<T> {
  return inTurn(async () => {
    signal.throwIfAborted();
    const worker = takeWorker();
    const before = worker.performance.eventLoopUtilization().active;
    let isBusy = false;
    try {
      return await search(async (pattern, groups) => {
        const spentMs = worker.performance.eventLoopUtilization().active - before;
        const late = AbortSignal.timeout(Math.max(0, Math.ceil(MOST_SECONDS * 1000 - spentMs)));
        isBusy = true;
        worker.postMessage({ pattern, groups });
        try {
          const [hits] = await once(worker, "message", { signal: AbortSignal.any([signal, late]) });
          isBusy = false;
          return hits;
        } catch (error) {
          if (!late.aborted) throw error;
          throw refusal(`Matching took over ${MOST_SECONDS} s.`, "Use a simpler pattern or a narrower path.");
        }
      });
    } finally {
      if (isBusy) await worker.terminate();
      else giveBack(worker);
    }
  });
}

function takeWorker(): Worker {
  for (const [worker, timer] of idle) {
    clearTimeout(timer);
    idle.delete(worker);
    worker.ref();
    return worker;
  }
  return new Worker(PROGRAM, { eval: true, env: {}, execArgv: [] }).on("error", () => {});
}

function giveBack(worker: Worker): void {
  worker.unref();
  idle.set(worker, setTimeout(() => idle.delete(worker) && worker.terminate(), IDLE_MS).unref());
}
