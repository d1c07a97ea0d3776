import { AgentServeError } from "../base/errors.ts";
import type { Scratch } from "../tools/tool.ts";
import type { FileEdit } from "./record.ts";

/** Texts by absolute POSIX path. */
export type Files = ReadonlyMap<string, string>;

/** Where lines that two runs add at the same place can both stay. In code or data, that could break the file. */
const NOTES = /^\/memories\/.*\.(md|txt)$/i;

/** Scratch files or a memory as one run sees them: its own edits, over what it found. */
export class FileDraft implements Scratch {
  readonly edits = new Map<string, FileEdit>();
  readonly #found: () => Files;
  readonly #write: (path: string, edit: FileEdit) => void;
  /** Each file as the run first read it. */
  readonly #read = new Map<string, string | null>();

  /** `write` puts an edit in the record, from which it comes back through `add`. */
  constructor(found: () => Files, write: (path: string, edit: FileEdit) => void) {
    this.#found = found;
    this.#write = write;
  }

  add(path: string, edit: FileEdit): void {
    this.edits.set(path, { text: edit.text, base: (this.edits.get(path) ?? edit).base });
  }

  get(path: string): string | undefined {
    const edit = this.edits.get(path);
    if (edit) return edit.text ?? undefined;
    if (!this.#read.has(path)) this.#read.set(path, this.#found().get(path) ?? null);
    return this.#read.get(path) ?? undefined;
  }

  set(path: string, text: string | null): void {
    this.#write(path, { text, base: this.edits.has(path) ? undefined : this.#read.get(path) });
  }

  delete(path: string): void {
    this.set(path, null);
  }

  paths(): string[] {
    const seen = (path: string): unknown => (this.edits.has(path) ? this.edits.get(path)?.text : this.#read.get(path));
    return [...new Set([...this.#found().keys(), ...this.edits.keys()])].filter((path) => seen(path) !== null);
  }

  /** The edits, made to the files as they are now. Throws if another run has since changed the same lines. */
  mergedWith(now: Files): [path: string, text: string | null][] {
    return [...this.edits].map(([path, edit]) => [path, merge(path, edit, now.get(path))]);
  }
}

/** Keeps both this run's edit and that of a run that ended meanwhile, unless they change the same lines. */
function merge(path: string, { text, base }: FileEdit, theirs: string | null = null): string | null {
  if (base === undefined || base === theirs || text === theirs) return text;
  if (text !== null && theirs !== null) {
    const isNotes = NOTES.test(path);
    const whole = (version: string): string =>
      isNotes && version && !version.endsWith("\n") ? `${version}\n` : version;
    const lines = linesOf(whole(base ?? ""));
    const parts = [changedPart(lines, whole(theirs)), changedPart(lines, whole(text))] as const;
    const [first, second] = parts[1].from < parts[0].from ? [parts[1], parts[0]] : parts;
    const bothAdd = isNotes && first.from === second.to && first.from === first.to;
    if (bothAdd || (first.to <= second.from && first.from < second.from)) {
      // Two runs that begin the same notes often give them the same heading.
      let same = 0;
      while (bothAdd && same < second.lines.length && first.lines[same] === second.lines[same]) same++;
      const between = lines.slice(first.to, second.from);
      const merged = [
        lines.slice(0, first.from),
        first.lines,
        between,
        second.lines.slice(same),
        lines.slice(second.to),
      ];
      return merged.flat().join("");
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
  return text ? text.split(/(?<=\n)/) : [];
}
