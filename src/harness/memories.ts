import { untilAborted } from "../base/abort.ts";
import { AgentServeError } from "../base/errors.ts";
import { type Draft, memoryId } from "../run/draft.ts";
import type { Files } from "../run/file-draft.ts";
import type { MemoryKey } from "../run/record.ts";
import type { Commit, Memory, StoreSource } from "../store/store.ts";
import { excessOf, MEMORY_QUOTA } from "../tools/files/folders.ts";
import type { Asker, Memories } from "./harness.ts";
import { TurnQueue } from "./turn-queue.ts";

/** One run's turn to write the memories that it has edited, from the end of its work until its commit. */
export interface MemoryClaim {
  /** Waits for the turn, and gives the memories with the run's edits. Rejects if those cannot be kept. */
  merge(signal: AbortSignal): Promise<Pick<Commit, "memories" | "locks">>;
  release(): Promise<void>;
}

export class StoredMemories implements Memories {
  /** Whether they are in another store than the conversations, and so need a commit of their own. */
  readonly isApart: boolean;
  readonly #source: StoreSource;
  readonly #queue = new TurnQueue();

  constructor(source: StoreSource, isApart: boolean) {
    this.#source = source;
    this.isApart = isApart;
  }

  async *read(asker: Asker, filter: Partial<MemoryKey>): AsyncIterable<Memory> {
    if (this.#source.exists()) yield* (await this.#source.open()).readMemories({ ...filter, ...ownOf(asker) });
  }

  async clear(asker: Asker, key: MemoryKey): Promise<void> {
    if (this.#source.exists()) await (await this.#source.open()).deleteMemory({ ...key, ...ownOf(asker) });
  }

  async filesOf(key: MemoryKey): Promise<Files> {
    return new Map(Object.entries((await this.#find(key))?.files ?? {}));
  }

  async commit(commit: Commit): Promise<void> {
    await (await this.#source.open()).commit(commit);
  }

  /** Unset if the run has edited none. */
  claim(draft: Draft): MemoryClaim | undefined {
    const edited = [...draft.memories.values()].filter(({ files }) => files.edits.size > 0);
    if (edited.length === 0) return undefined;
    const locks = edited.map(({ key }) => `memory ${memoryId(key)}`);
    const ticket = this.#queue.join(locks);
    let locking: Promise<() => Promise<void>> | undefined;
    return {
      merge: async (signal) => {
        if (ticket.ready) await untilAborted(ticket.ready, signal);
        const store = await this.#source.open();
        signal.throwIfAborted();
        locking ??= store.lock(locks, signal).catch((error: unknown) => {
          locking = undefined;
          throw error;
        });
        await locking;
        const memories: Memory[] = [];
        for (const { key, files: drafted } of edited) {
          const { version = 0, files: stored = {} } = (await this.#find(key)) ?? {};
          const files = new Map(Object.entries(stored));
          for (const [path, text] of drafted.mergedWith(files)) {
            if (text === null) files.delete(path);
            else files.set(path, text);
          }
          const excess = excessOf([...files.values()], MEMORY_QUOTA);
          if (excess) {
            const hint = "Another run added to it meanwhile, and nothing of this run was kept.";
            throw new AgentServeError("tool_failed", excess, { hint });
          }
          memories.push({ ...key, version: version + 1, updatedAt: Date.now(), files: Object.fromEntries(files) });
        }
        return { memories, locks };
      },
      async release() {
        await (await locking?.catch(() => undefined))?.();
        ticket.release();
      },
    };
  }

  async #find(key: MemoryKey): Promise<Memory | undefined> {
    for await (const memory of this.read("operator", key)) return memory;
    return undefined;
  }
}

function ownOf(asker: Asker): Partial<MemoryKey> {
  return asker === "operator" ? {} : { principal: asker.name };
}
