import { availableParallelism } from "node:os";
import pLimit from "p-limit";
import { onAbort, untilAborted } from "../base/abort.ts";
import { AgentServeError, messageOf } from "../base/errors.ts";
import { type DocumentKind, type Extracts, READ_LIMITS, type ReadReply, unreadable } from "./document.ts";
import { type ReaderProgram, startReader } from "./reader-program.ts";

/** Two at least, so that one slow file does not hold up all others. */
const MOST_PROCESSES = Math.min(Math.max(availableParallelism(), 2), 4);
const MOST_WAITING = 200;
const IDLE_MS = 10_000;

export interface DocumentFile {
  /** Names it in errors. */
  readonly name: string;
  readonly kind: DocumentKind;
  readonly bytes: Uint8Array;
}

/** Reads documents in a few programs of its own, which come and go with the need. */
export class DocumentReader {
  readonly #turn = pLimit(MOST_PROCESSES);
  readonly #all = new Set<ReaderProgram>();
  readonly #idle = new Map<ReaderProgram, NodeJS.Timeout>();

  /** Rejects with `invalid_input`, naming the file, if it is broken, encrypted or too large; `limit_reached` if too slow. */
  read<Want extends keyof Extracts>(file: DocumentFile, want: Want, signal: AbortSignal): Promise<Extracts[Want]> {
    if (want === "text" && this.#turn.pendingCount >= MOST_WAITING) {
      const busy = new AgentServeError("overloaded", "Too many files are waiting to be read.", {
        retryAfterSeconds: 5,
      });
      return Promise.reject(busy);
    }
    const reading = this.#turn(async () => {
      signal.throwIfAborted();
      const reply = await this.#ask(file, want, signal);
      if ("fault" in reply) throw unreadable(reply.fault, file.name);
      return reply.value as Extracts[Want];
    });
    return untilAborted(reading, signal);
  }

  close(): void {
    for (const child of this.#all) this.#end(child);
  }

  async #ask({ name, kind, bytes }: DocumentFile, want: keyof Extracts, signal: AbortSignal): Promise<ReadReply> {
    const child = this.#take();
    const cleanUps: (() => void)[] = [];
    try {
      const reply = await new Promise<ReadReply>((resolve, reject) => {
        const timer = setTimeout(() => {
          this.#end(child);
          const reason = `Reading the file took over the limit of ${READ_LIMITS.seconds[want]} s.`;
          reject(new AgentServeError("limit_reached", reason, { place: name }));
        }, READ_LIMITS.seconds[want] * 1000);
        const failed = (why: string): void => reject(new AgentServeError("internal", `The document reader ${why}.`));
        const onError = (error: Error): void => failed(`cannot run: ${messageOf(error)}`);
        const onExit = ({ isSwollen, how }: { isSwollen: boolean; how: string }): void => {
          if (!isSwollen) failed(`ended early (${how})`);
          else resolve({ fault: `Reading the file took over the limit of ${READ_LIMITS.mebibytes} MiB of memory.` });
        };
        child.once("message", resolve).once("error", onError).once("exit", onExit);
        cleanUps.push(
          () => clearTimeout(timer),
          () => child.off("message", resolve).off("error", onError).off("exit", onExit),
          onAbort(signal, () => this.#end(child)),
        );
        child.send({ kind, bytes, want });
      });
      // A parser that has failed may have work or memory left over.
      if ("fault" in reply && (kind === "pdf" || kind === "docx")) this.#end(child);
      else if (this.#all.has(child)) this.#rest(child);
      return reply;
    } finally {
      for (const cleanUp of cleanUps) cleanUp();
    }
  }

  #take(): ReaderProgram {
    const [rested] = this.#idle.keys();
    if (rested) {
      this.#wake(rested);
      return rested;
    }
    // While it reads, the timer keeps this process alive.
    const child = startReader();
    child.on("error", () => this.#forget(child)).on("exit", () => this.#forget(child));
    this.#all.add(child);
    return child;
  }

  #rest(child: ReaderProgram): void {
    this.#idle.set(child, setTimeout(() => this.#end(child), IDLE_MS).unref());
  }

  #wake(child: ReaderProgram): void {
    clearTimeout(this.#idle.get(child));
    this.#idle.delete(child);
  }

  #end(child: ReaderProgram): void {
    this.#forget(child);
    child.kill();
  }

  #forget(child: ReaderProgram): void {
    this.#wake(child);
    this.#all.delete(child);
  }
}
