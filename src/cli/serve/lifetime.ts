import { systemCodeOf } from "../../base/errors.ts";
import type { Log } from "../../base/log.ts";
import { onCrash, onStopSignal } from "../signals.ts";

interface StopRequest {
  readonly reason: string;
  /** Runs in progress get time to finish. */
  readonly drain?: boolean;
  readonly failed?: boolean;
}

export interface Lifetime {
  readonly stopped: Promise<StopRequest>;
  /** Resolves when a second signal says not to wait. */
  readonly hurried: Promise<void>;
  stop(stop: StopRequest): void;
}

const PARENT_POLL_MS = 1000;
// npm passes on a Ctrl-C that the terminal has already sent to the whole group.
const ECHO_MS = 500;

/** Gathers every reason for a server to end. With `onHangUp`, SIGHUP is not one. */
export function watchLifetime(log: Log, onHangUp: (() => void) | undefined): Lifetime {
  let stop!: (stop: StopRequest) => void;
  let hurry!: () => void;
  const stopped = new Promise<StopRequest>((resolve) => {
    stop = resolve;
  });
  const hurried = new Promise<void>((resolve) => {
    hurry = resolve;
  });

  let firstSignalAt: number | undefined;
  onStopSignal((signal) => {
    if (signal === "SIGHUP" && onHangUp) return onHangUp();
    firstSignalAt ??= performance.now();
    if (performance.now() - firstSignalAt > ECHO_MS) hurry();
    stop({ reason: signal, drain: signal === "SIGTERM" });
  });
  onCrash(log, () => stop({ reason: "an uncaught error", failed: true }));
  return { stopped, hurried, stop };
}

/** A host that is killed may leave our stdin open, in the hands of some other child of its own. */
export function onParentGone(listener: () => void): void {
  const parent = process.ppid;
  // Elsewhere an orphan gets a new parent. On Windows it keeps the id of the dead one.
  const gone = process.platform === "win32" ? () => !exists(parent) : () => process.ppid !== parent;
  setInterval(() => gone() && listener(), PARENT_POLL_MS).unref();
}

function exists(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return systemCodeOf(error) === "EPERM";
  }
}
