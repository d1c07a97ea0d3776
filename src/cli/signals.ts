import { constants } from "node:os";
import { messageOf } from "../base/errors.ts";
import type { Log } from "../base/log.ts";

const STOP_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"] as const;

export type StopSignal = (typeof STOP_SIGNALS)[number];

export function onStopSignal(listener: (signal: StopSignal) => void): void {
  for (const signal of STOP_SIGNALS) process.on(signal, () => listener(signal));
}

/** What a shell reports for a command that this signal ended. */
export function exitCodeOf(signal: StopSignal): number {
  return 128 + constants.signals[signal];
}

/** Node would exit on the spot, and leave child processes behind. */
export function onCrash(log: Log, listener: () => void): void {
  function report(what: string, error: unknown): void {
    log.error(`${what}: ${messageOf(error)}`);
    if (error instanceof Error && error.stack) log.debug(error.stack);
  }
  // A promise that one function tool forgot must not end everybody's runs.
  process.on("unhandledRejection", (error) => report("A promise was rejected and nothing handled it", error));
  process.on("uncaughtException", (error) => {
    report("An error was thrown and nothing caught it", error);
    listener();
  });
}
