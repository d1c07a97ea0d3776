import { Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";

export interface ClaimedStdout {
  readonly stdout: Writable;
  /** Resolves when all that was written has left the process, so that it may exit. */
  flush(): Promise<void>;
}

const STDERR_PATIENCE_MS = 1000;

/** Keeps stdout for the protocol or the answer: from now on, what any module prints there goes to stderr. */
export function claimStdout(): ClaimedStdout {
  const { stdout: real, stderr } = process;
  const write = real.write.bind(real);
  // The console, and modules that are already loaded, hold on to the stream itself.
  real.write = stderr.write.bind(stderr);
  // Loggers write to `process.stdout.fd`.
  Object.defineProperty(process, "stdout", { value: stderr, configurable: true });

  const stdout = new Writable({ write: (chunk, _encoding, done) => void write(chunk, done) });
  // A reader that has gone, such as `head`, is no reason to crash.
  for (const stream of [real, stderr, stdout]) stream.on("error", () => {});

  const flushed = (stream: Writable): Promise<unknown> => new Promise((resolve) => stream.write("", resolve));
  return {
    stdout: Object.assign(stdout, { isTTY: real.isTTY }),
    async flush() {
      // Some hosts never read a server's stderr.
      await Promise.all([flushed(stdout), Promise.race([flushed(stderr), sleep(STDERR_PATIENCE_MS)])]);
    },
  };
}

export function isTerminal(stream: object): boolean {
  return "isTTY" in stream && stream.isTTY === true;
}

/** Resolves once the reader has taken it, so that a long output does not pile up in memory. */
export function written(stdout: Writable, text: string): Promise<unknown> {
  return new Promise((resolve) => stdout.write(text, resolve));
}

export function printJson(stdout: Writable, value: unknown): void {
  stdout.write(`${JSON.stringify(value, undefined, 2)}\n`);
}
