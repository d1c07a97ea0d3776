import { fork } from "node:child_process";
import { EventEmitter } from "node:events";
import { Worker } from "node:worker_threads";
import { IS_EMBEDDED } from "../base/own-node.ts";
import { READ_LIMITS, type ReadReply, type ReadRequest } from "./document.ts";

// The build puts the program there. It is given no key, nor anything else of the environment.
const PROGRAM = new URL("document-reader/main.js", import.meta.url);
const HEAP_MEBIBYTES = READ_LIMITS.mebibytes / 2;

interface Events {
  message: [reply: ReadReply];
  error: [error: Error];
  exit: [ending: { readonly isSwollen: boolean; readonly how: string }];
}

/** A running reader. It does not keep this process alive. */
export type ReaderProgram = EventEmitter<Events> & { send(request: ReadRequest): void; kill(): void };

export function startReader(): ReaderProgram {
  return IS_EMBEDDED ? onThread() : inProcess();
}

function inProcess(): ReaderProgram {
  const events = new EventEmitter<Events>();
  const child = fork(PROGRAM, [], {
    env: {},
    execArgv: [`--max-old-space-size=${HEAP_MEBIBYTES}`],
    serialization: "advanced",
    stdio: ["ignore", "ignore", "ignore", "ipc"],
  });
  child.on("message", (reply: ReadReply) => events.emit("message", reply));
  child.on("error", (error) => events.emit("error", error));
  child.on("exit", (code, signal) => {
    // Its own watchdog kills it, or V8 aborts. Windows has no signals, and gives a code for either.
    const isSwollen = signal === "SIGKILL" || signal === "SIGABRT" || process.platform === "win32";
    events.emit("exit", { isSwollen: isSwollen && !child.killed, how: String(signal ?? code) });
  });
  child.unref();
  child.channel?.unref();
  return Object.assign(events, {
    send: (request: ReadRequest) => void child.send(request, () => {}),
    kill: () => void child.kill("SIGKILL"),
  });
}

/** A thread's own limit leaves out buffers, which is where a compressed file swells, so the process's size is watched. */
function onThread(): ReaderProgram {
  const events = new EventEmitter<Events>();
  const resourceLimits = { maxOldGenerationSizeMb: HEAP_MEBIBYTES };
  const worker = new Worker(PROGRAM, { env: {}, execArgv: [], resourceLimits, stdout: true, stderr: true });
  let isSwollen = false;
  let watch: NodeJS.Timeout | undefined;
  worker.on("message", (reply: ReadReply) => {
    clearInterval(watch);
    events.emit("message", reply);
  });
  worker.on("error", (error: NodeJS.ErrnoException) => {
    isSwollen = error.code === "ERR_WORKER_OUT_OF_MEMORY";
    if (!isSwollen) events.emit("error", error);
  });
  worker.on("exit", (code) => {
    clearInterval(watch);
    events.emit("exit", { isSwollen, how: String(code) });
  });
  worker.unref();
  return Object.assign(events, {
    send(request: ReadRequest) {
      const most = process.memoryUsage.rss() + READ_LIMITS.mebibytes * 2 ** 20;
      watch = setInterval(() => {
        isSwollen ||= process.memoryUsage.rss() > most;
        if (isSwollen) void worker.terminate();
      }, 20).unref();
      worker.postMessage(request);
    },
    kill: () => void worker.terminate(),
  });
}
