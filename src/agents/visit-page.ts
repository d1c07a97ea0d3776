import { setTimeout as sleep } from "node:timers/promises";
import { untilAborted, within } from "../base/abort.ts";
import { digest } from "../base/digest.ts";
import type { LiveRun } from "../run/live-run.ts";
import type { Place } from "../run/step.ts";
import type { Answer, Page } from "../tools/tool.ts";

/** How long a person who has agreed to open the page has to finish there. */
const PATIENCE_MS = 600_000;
const POLL_MS = { first: 200, last: 3000 };
const DONE: Answer = { action: "accept" };

const visits = new WeakMap<LiveRun, Map<string, Promise<boolean>>>();

/** Sends the person to a page, and gives whether they finished there. Steps that need the same page share a question. */
export function visitPage(place: Place, page: Page): Promise<boolean> {
  const open = visits.get(place.run) ?? new Map<string, Promise<boolean>>();
  const visit = open.get(page.url) ?? askAndWait(place, page).finally(() => open.delete(page.url));
  visits.set(place.run, open.set(page.url, visit));
  return visit;
}

/** For a resumed step that has found no need to send the person anywhere: they went while no server was up. */
export function endVisits({ run, stepId }: Place): void {
  for (const id of run.fold.questions.keys()) if (id.startsWith(`${stepId}.visit-`)) run.answer(id, DONE);
}

async function askAndWait({ run, stepId, agent, signal }: Place, { message, url, isDone }: Page): Promise<boolean> {
  const id = `${stepId}.visit-${digest(url).replace(/\W/g, "").slice(0, 8)}`;
  const left = new AbortController();
  // The page may be another replica's, so only the store can tell.
  const done = poll(isDone, left.signal);
  done.then(
    () => run.answer(id, DONE),
    () => {},
  );
  try {
    if ((await run.ask({ kind: "url", id, agent, message, url }, signal)).action !== "accept") return false;
    if (await isDone()) return true;
    // In MCP, to accept is only to agree to open the link.
    run.emit({ type: "progress", stepId, message: `${message} Waiting for ${url}` });
    const wait = (): Promise<Answer> =>
      within(PATIENCE_MS, signal, (limit) => untilAborted(done, limit)).catch(() => ({ action: "cancel" }));
    const answer = await run.keeper.whileWaiting(wait);
    signal.throwIfAborted();
    return answer === DONE;
  } finally {
    left.abort();
  }
}

async function poll(isDone: Page["isDone"], signal: AbortSignal): Promise<Answer> {
  for (let ms = POLL_MS.first; ; ms = Math.min(ms * 1.02, POLL_MS.last)) {
    await sleep(ms, undefined, { signal });
    if (await isDone().catch(() => false)) return DONE;
  }
}
