import { digest } from "../base/digest.ts";
import type { Message } from "../messages/messages.ts";
import { isOutput } from "../tools/files/folders.ts";
import { FileDraft, type Files } from "./file-draft.ts";
import type { Entry, Handed, MemoryKey, Turn } from "./record.ts";

/** An instance's histories and scratch files, as the runs that succeeded left them. */
export interface InstanceContents {
  readonly histories: ReadonlyMap<string, readonly Message[]>;
  readonly files: Files;
}

/** What one run adds to its instance. */
export interface Change {
  readonly turns: readonly Turn[];
  /** Scratch files written, or with `null` deleted. */
  readonly files: Readonly<Record<string, string | null>>;
  /** In a conversation, the run that made it. It has `messages` if they are not the ends of that agent's own turn. */
  readonly call?: {
    readonly runId: string;
    readonly agent: string;
    readonly messages?: readonly Message[] | undefined;
  };
}

/** One string for each memory. */
export function memoryId({ principal, agent, workspace }: MemoryKey): string {
  return JSON.stringify([principal, agent, workspace]);
}

/**
 * The instance and the memories as one run sees them: with the turns and files in the run's record. Those count only if
 * the run succeeds, and then all at once, so a failure or a crash cannot leave half a turn behind.
 */
export class Draft {
  readonly scratch: FileDraft;
  /** By `memoryId`. */
  readonly memories = new Map<string, { readonly key: MemoryKey; readonly files: FileDraft }>();
  /** The files in tools' results that go to the caller, by the tool's step. */
  readonly handed = new Map<string, Handed>();
  readonly #instance: InstanceContents;
  readonly #append: (entry: Entry) => void;
  readonly #turns = new Map<string, Turn>();

  constructor(instance: InstanceContents, append: (entry: Entry) => void) {
    this.#instance = instance;
    this.#append = append;
    this.scratch = new FileDraft(
      () => instance.files,
      // Each caller gets their own run's version of an output, so two runs have nothing to merge there.
      (path, { text, base }) =>
        append({ type: "wrote", at: Date.now(), path, text, base: isOutput(path) ? undefined : base }),
    );
  }

  add(entry: Entry): void {
    if (entry.type === "remembered") this.#turns.set(entry.id, entry.turn);
    else if (entry.type === "handed") this.handed.set(entry.id, entry);
    else if (entry.type === "wrote") {
      (entry.memory ? this.memories.get(memoryId(entry.memory))?.files : this.scratch)?.add(entry.path, entry);
    } else if (entry.type === "recalled") {
      const { memory } = entry;
      const found = new Map(entry.content.map(({ path, text }) => [path, text]));
      // Part of a memory is in the prompt, so every write has a base, whether or not the run read the file.
      const files = new FileDraft(
        () => found,
        (path, { text }) =>
          this.#append({ type: "wrote", at: Date.now(), memory, path, text, base: found.get(path) ?? null }),
      );
      this.memories.set(memoryId(memory), { key: memory, files });
    }
  }

  /** A memory as the run first found it, with its edits. That is recorded, so a resumed run merges against the same. */
  async recall(memory: MemoryKey, read: () => Promise<Files>): Promise<FileDraft | undefined> {
    const id = memoryId(memory);
    const found = this.memories.has(id) ? undefined : await read();
    if (found && !this.memories.has(id)) {
      const content = [...found].map(([path, text]) => ({ path, text }));
      this.#append({ type: "recalled", at: Date.now(), memory, content });
    }
    return this.memories.get(id)?.files;
  }

  /** A second time under one `stepId` does nothing. */
  hand(stepId: string, files: Handed): void {
    if (!this.handed.has(stepId)) this.#append({ type: "handed", at: Date.now(), id: stepId, ...files });
  }

  /** The agent's conversation as the step `stepId` finds it, also when it is resumed and has added to it. */
  history(agent: string, stepId: string): readonly Message[] {
    const before = [...this.#turns].filter(([id]) => !`${id}.`.startsWith(`${stepId}.`));
    return (
      this.#settle(before.map(([, turn]) => turn)).histories.get(agent) ?? this.#instance.histories.get(agent) ?? []
    );
  }

  /** A second time under one `stepId` does nothing. */
  remember(stepId: string, turn: Turn): void {
    if (!this.#turns.has(stepId)) this.#append({ type: "remembered", at: Date.now(), id: stepId, turn });
  }

  /**
   * What to add to the instance as it is now. Throws if another run has since changed the same lines of a file. An
   * instance that `isShared` keeps one caller's outputs only beside a turn, which shows them to the others anyway.
   */
  change(isShared: boolean): Change | undefined {
    const now = this.#instance.files;
    const dropsOutputs = isShared && this.#turns.size === 0;
    const files = this.scratch
      .mergedWith(now)
      .map(([path, text]) => [path, dropsOutputs && isOutput(path) ? null : text] as const)
      .filter(([path, text]) => text !== null || now.has(path));
    if (this.#turns.size === 0 && files.length === 0) return undefined;
    return { turns: this.#settle([...this.#turns.values()]).turns, files: Object.fromEntries(files) };
  }

  /** A summary is dropped if the history has grown since it was made, so that it erases no turn. */
  #settle(drafted: readonly Turn[]): { turns: Turn[]; histories: Map<string, readonly Message[]> } {
    const histories = new Map<string, readonly Message[]>();
    const turns = drafted.map(({ summary, ...turn }) => {
      const history = histories.get(turn.agent) ?? this.#instance.histories.get(turn.agent) ?? [];
      const holds = summary !== undefined && summary.of === digest(history);
      const settled: Turn = holds
        ? {
            ...turn,
            messages: [...summary.messages, ...turn.messages],
            reset: true,
            summarised: summary.messages.length,
          }
        : turn;
      histories.set(turn.agent, settled.reset ? settled.messages : history.concat(settled.messages));
      return settled;
    });
    return { turns, histories };
  }
}
