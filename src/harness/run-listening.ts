import { onAbort, timerDelay } from "../base/abort.ts";
import type { RunEvent, RunView } from "../run/view.ts";
import type { Execution } from "./execution.ts";
import type { LiveRun } from "./live-run.ts";

/** Resolves when the run asks, is answered or ends, or else on the time or the signal. */
export function nextChange(run: LiveRun, ms: number, signal: AbortSignal | undefined): Promise<void> {
  return listenUntil(run, ({ type }) => type === "question" || type === "answered" || type === "finished", signal, ms);
}

/** Passes on a live run's events. Its end is left for the caller to read, as it may go on elsewhere. */
export function relay(execution: Execution, onEvent: (event: RunEvent) => void, signal: AbortSignal): Promise<void> {
  const isLast = (event: RunEvent): boolean => {
    if (event.type !== "finished" && !execution.handedOver) onEvent(event);
    return event.type === "finished";
  };
  return listenUntil(execution.run, isLast, signal);
}

async function listenUntil(
  run: LiveRun,
  isLast: (event: RunEvent) => boolean,
  signal: AbortSignal | undefined,
  ms?: number,
): Promise<void> {
  const stops: (() => void)[] = [];
  await new Promise<void>((resolve) => {
    const listener = (event: RunEvent): void => void (isLast(event) && resolve());
    run.listeners.add(listener);
    const timer = ms === undefined ? undefined : setTimeout(resolve, timerDelay(ms));
    stops.push(
      () => run.listeners.delete(listener),
      () => clearTimeout(timer),
      onAbort(signal, resolve),
    );
  });
  for (const stop of stops) stop();
}

/** Turns views of a run into the events that a follower has not had yet. */
export function newsTeller(onEvent: (event: RunEvent) => void): {
  view(view: RunView): void;
  event(event: RunEvent): void;
} {
  const stepStates = new Map<string, string>();
  const open = new Set<string>();
  const event = (event: RunEvent): void => {
    if (event.type === "question" && open.has(event.question.id)) return;
    if (event.type === "step") stepStates.set(event.step.id, event.step.state);
    if (event.type === "question") open.add(event.question.id);
    if (event.type === "answered") open.delete(event.questionId);
    onEvent(event);
  };
  const view = ({ steps, questions, result }: RunView): void => {
    for (const questionId of open)
      if (questions.every(({ id }) => id !== questionId)) event({ type: "answered", questionId });
    for (const step of steps) if (stepStates.get(step.id) !== step.state) event({ type: "step", step });
    for (const question of questions) event({ type: "question", question });
    if (result) event({ type: "finished", result });
  };
  return { view, event };
}
