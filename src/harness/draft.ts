import type { Message } from "../messages/messages.ts";
import type { Change, Turn } from "../store/store.ts";
import type { Scratch } from "../tools/tool.ts";
import type { Instance } from "./instance.ts";
import type { RunJournal } from "./run-journal.ts";

/**
 * What a run has added to its instance. It counts only if the run succeeds, and then all at once, so a failure or
 * a crash cannot leave half a turn behind.
 */
export class Draft implements Scratch {
  readonly #instance: Instance;
  readonly #journal: RunJournal | undefined;
  readonly #turns = new Map<string, Turn>();
  readonly #files = new Map<string, string | null>();

  constructor(instance: Instance, journal: RunJournal | undefined) {
    this.#instance = instance;
    this.#journal = journal;
    const saved = (journal?.withPrefix("turn:") ?? []).map(([stepId, json]): [string, Turn & { order: number }] => [
      stepId,
      JSON.parse(json),
    ]);
    for (const [stepId, { order: _, ...turn }] of saved.sort((a, b) => a[1].order - b[1].order))
      this.#turns.set(stepId, turn);
    for (const [path, json] of journal?.withPrefix("file:") ?? []) this.#files.set(path, JSON.parse(json));
  }

  history(agent: string): readonly Message[] {
    let history = this.#instance.histories.get(agent) ?? [];
    for (const turn of this.#turns.values()) {
      if (turn.agent === agent) history = turn.reset ? turn.messages : [...history, ...turn.messages];
    }
    return history;
  }

  remember(stepId: string, turn: Turn): void {
    if (this.#turns.has(stepId)) return;
    this.#turns.set(stepId, turn);
    this.#journal?.set(`turn:${stepId}`, JSON.stringify({ ...turn, order: this.#turns.size }));
  }

  get(path: string): string | undefined {
    return (this.#files.has(path) ? this.#files.get(path) : this.#instance.files.get(path)) ?? undefined;
  }

  set(path: string, text: string | null): void {
    this.#files.set(path, text);
    this.#journal?.set(`file:${path}`, JSON.stringify(text));
  }

  delete(path: string): void {
    this.set(path, null);
  }

  paths(): string[] {
    return [...new Set([...this.#instance.files.keys(), ...this.#files.keys()])].filter(
      (path) => this.#files.get(path) !== null,
    );
  }

  change(): Change | undefined {
    if (this.#turns.size === 0 && this.#files.size === 0) return undefined;
    return { turns: [...this.#turns.values()], files: Object.fromEntries(this.#files) };
  }
}
