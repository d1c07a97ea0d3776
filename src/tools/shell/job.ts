import { messageOf } from "../../base/errors.ts";
import { type Launch, ProcessTree } from "../process/process-tree.ts";
import type { Host } from "../tool.ts";
import { Output } from "./output.ts";

/** How long the pipes may stay open after the tree has ended. A process that left the tree can hold them for ever. */
const DRAIN_MS = 1000;

export interface Ending {
  readonly failed: boolean;
  readonly summary: string;
}

/** One command, here or in an editor's terminal. */
export interface Job {
  readonly output: Output;
  /** Once all output is in and nothing of the command is left. Never rejects. */
  readonly ended: Promise<Ending>;
  close(): Promise<void>;
}

function endingOf(code: number | null, signal: string | null): Ending {
  return { failed: code !== 0, summary: code === null ? `Ended by ${signal ?? "a signal"}.` : `Exit code ${code}.` };
}

export function localJob(launch: Launch, byteLimit: number): Job {
  const output = new Output(byteLimit);
  const tree = new ProcessTree(launch);
  const { stdin, stdout, stderr } = tree.child;
  const drained = new Promise((resolve) => tree.child.on("close", resolve));
  stdin?.end();
  for (const stream of [stdout, stderr]) stream?.setEncoding("utf8").on("data", (text: string) => output.add(text));
  const ended = tree.exited.then(async ({ code, signal, failure }) => {
    await tree.close();
    if (failure) return { failed: true, summary: failure };
    const timer = setTimeout(() => {
      stdout.destroy();
      stderr.destroy();
    }, DRAIN_MS);
    await drained;
    clearTimeout(timer);
    return endingOf(code, signal);
  });
  return {
    output,
    ended,
    async close() {
      await tree.close();
      await ended;
    },
  };
}

export function lentJob(
  execute: NonNullable<Host["execute"]>,
  launch: Launch & { cwd: string },
  byteLimit: number,
): Job {
  const output = new Output(byteLimit);
  const stop = new AbortController();
  const command = { program: launch.command, args: launch.args, cwd: launch.cwd };
  const ended = execute(command, { outputByteLimit: byteLimit, signal: stop.signal }).then(
    (result): Ending => {
      output.add(result.output);
      const { failed, summary } = endingOf(result.exitCode, null);
      return { failed, summary: result.truncated ? `The start of the output is left out. ${summary}` : summary };
    },
    (error: unknown): Ending => ({ failed: true, summary: messageOf(error) }),
  );
  return {
    output,
    ended,
    async close() {
      stop.abort();
      await endWithin(ended, DRAIN_MS / 1000);
    },
  };
}

/** Unset if the time passes or the signal aborts first. */
export function endWithin(ended: Promise<Ending>, seconds: number, signal?: AbortSignal): Promise<Ending | undefined> {
  return new Promise((resolve) => {
    const settle = (ending?: Ending): void => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", giveUp);
      resolve(ending);
    };
    const giveUp = (): void => settle();
    const timer = setTimeout(giveUp, signal?.aborted ? 0 : seconds * 1000);
    signal?.addEventListener("abort", giveUp);
    void ended.then(settle);
  });
}
