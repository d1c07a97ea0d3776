import { closeSync, openSync } from "node:fs";
import { devNull } from "node:os";
import { AgentServeError, systemCodeOf } from "./errors.ts";

/** Throws unless the process can open `count` more files. For the things that Node does not get over if it cannot. */
export function requireDescriptors(count: number): void {
  const opened: number[] = [];
  try {
    while (opened.length < count) opened.push(openSync(devNull, "r"));
  } catch (cause) {
    if (!["EMFILE", "ENFILE"].includes(systemCodeOf(cause))) return;
    const details = { hint: "Try again, or raise ulimit -n.", retryAfterSeconds: 1, cause };
    throw new AgentServeError("overloaded", "The server has too many open files.", details);
  } finally {
    for (const descriptor of opened) closeSync(descriptor);
  }
}
