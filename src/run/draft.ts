import { digest } from "../base/digest.ts";
import { AgentServeError } from "../base/errors.ts";
import type { Message } from "../messages/messages.ts";
import type { Scratch } from "../tools/tool.ts";
import type { Entry, FileEdit, Turn } from "./record.ts";

/** An instance's histories and scratch files, as the runs that succeeded left them. */
export interface InstanceContents {
  readonly histories: ReadonlyMap<string, readonly Message[]>;
  readonly files: ReadonlyMap<string, string>;
}

/** What one run adds to its instance. */
export interface Change {
  readonly turns: readonly Turn[];
  /** Scratch files written, or with `null` deleted. */
  readonly files: Readonly<Record<string, string | null>>;
}

/**
 * The instance as one run sees it: with the turns and files in the run's record. Those count only if the run succeeds,
 * and then all at once, so a failure or a crash cannot leave half a turn behind.
 */
export class Draft implements Scratch {
  readonly #instance: InstanceContents;
  readonly #append: (entry: Entry) => void;
  readonly #turns = new Map<string, Turn>();
  readonly #edits = new Map<string, FileEdit>();
  /** Each file as the run first read it. */
  readonly #read = new Map<string, string | null>();

  constructor(instance: InstanceContents, append: (entry: Entry) => void) {
    this.#instance = instance;
    this.#append = append;
  }

  get hasFiles(): boolean {
    return this.#edits.size > 0;
  }

  add(entry: Entry): void {
    if (entry.type === "remembered") this.#turns.set(entry.id, entry.turn);
    if (entry.type === "wrote") {
      this.#edits.set(entry.path, { text: entry.text, base: (this.#edits.get(entry.path) ?? entry).base });
    }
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

  get(path: string): string | undefined {
    const edit = this.#edits.get(path);
    if (edit) return edit.text ?? undefined;
    if (!this.#read.has(path)) this.#read.set(path, this.#instance.files.get(path) ?? null);
    return this.#read.get(path) ?? undefined;
  }

  set(path: string, text: string | null): void {
    const base = this.#edits.has(path) ? undefined : this.#read.get(path);
    this.#append({ type: "wrote", at: Date.now(), path, text, base });
  }

  delete(path: string): void {
    this.set(path, null);
  }

  paths(): string[] {
    const seen = (path: string): unknown =>
      this.#edits.has(path) ? this.#edits.get(path)?.text : this.#read.get(path);
    return [...new Set([...this.#instance.files.keys(), ...this.#edits.keys()])].filter((path) => seen(path) !== null);
  }

  /** What to add to the instance as it is now. Throws if another run has since changed the same lines of a file. */
  change(): Change | undefined {
    if (this.#turns.size === 0 && this.#edits.size === 0) return undefined;
    const files = [...this.#edits].map(([path, edit]) => [path, merge(path, edit, this.#instance.files.get(path))]);
    return { turns: this.#settle([...this.#turns.values()]).turns, files: Object.fromEntries(files) };
  }

  /** A summary is dropped if the history has grown since it was made, so that it erases no turn. */
  #settle(drafted: readonly Turn[]): { turns: Turn[]; histories: Map<string, readonly Message[]> } {
    const histories = new Map<string, readonly Message[]>();
    const turns = drafted.map(({ summary, ...turn }) => {
      const history = histories.get(turn.agent) ?? this.#instance.histories.get(turn.agent) ?? [];
      const holds = summary !== undefined && summary.of === digest(history);
      const settled = holds ? { ...turn, messages: [...summary.messages, ...turn.messages], reset: true } : turn;
      histories.set(turn.agent, settled.reset ? settled.messages : history.concat(settled.messages));
      return settled;
    });
    return { turns, histories };
  }
}

/** Keeps both this run's edit and that of a run that ended meanwhile, if they are in different parts of the file. */
function merge(path: string, { text, base }: FileEdit, theirs: string | null = null): string | null {
  if (base === undefined || base === theirs || text === theirs) return text;
  if (base !== null && text !== null && theirs !== null) {
    const lines = linesOf(base);
    const [first, second] = [changedPart(lines, text), changedPart(lines, theirs)].sort((a, b) => a.from - b.from);
    if (first && second && first.to <= second.from && first.from < second.from) {
      const between = lines.slice(first.to, second.from);
      return [lines.slice(0, first.from), first.lines, between, second.lines, lines.slice(second.to)].flat().join("");
    }
  }
  throw new AgentServeError("tool_failed", `Another run changed ${path} while this one was editing it.`, {
    hint: "Nothing of this run was kept. Call again.",
  });
}

/** The one range of `base` outside which `text` is the same, and the lines that take its place. */
function changedPart(base: readonly string[], text: string): { from: number; to: number; lines: string[] } {
  const lines = linesOf(text);
  const shorter = Math.min(base.length, lines.length);
  let [from, kept] = [0, 0];
  while (from < shorter && base[from] === lines[from]) from++;
  while (from + kept < shorter && base.at(-1 - kept) === lines.at(-1 - kept)) kept++;
  return { from, to: base.length - kept, lines: lines.slice(from, lines.length - kept) };
}

function linesOf(text: string): string[] {
  return text.split(/(?<=\n)/);
}
