import { runCommand } from "./run-command.ts";

/** A short command, and the start of a server, are over by then. */
const SETTLED_MS = 1000;

setTimeout(() => import("./heap.ts").then(({ restrainHeap }) => restrainHeap()), SETTLED_MS).unref();

// A timer or a socket that a loaded module left open must not keep the process alive.
process.exit(await runCommand(process.argv.slice(2)));
