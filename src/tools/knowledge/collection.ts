import type { Passage } from "../../documents/document.ts";

/** What the index remembers of a file. */
export interface IndexedFile {
  /** From the workspace, with forward slashes. */
  readonly path: string;
  /** Its size and times. While they stay the same, the file is not opened. */
  readonly stamp: string;
  /** Of its content. While that stays the same, the file is not cut again. */
  readonly digest: string;
  /** Why it has no passages. */
  readonly fault: string | null;
}

export interface IndexedPassage extends Passage {
  /** Later passages have greater ids, and none is used twice. */
  readonly id: number;
  readonly path: string;
  /** Its number in the file, from 1. */
  readonly place: number;
}

export interface PassageVector {
  readonly id: number;
  /** Of `text`, so that a vector outlives edits elsewhere in its file. */
  readonly digest: string;
  readonly text: string;
  /** Base64, or null if the model has not seen this text. */
  readonly vector: string | null;
}

/** The stored index of one set of files. Methods reject with `store_failed`. */
export interface Collection {
  /** Runs `work` while no other process changes the collection. */
  update(signal: AbortSignal, work: () => Promise<void>): Promise<void>;
  files(): Promise<IndexedFile[]>;
  /** A file that comes with no `passages` keeps those that it has. */
  write(files: readonly (IndexedFile & { readonly passages?: readonly Passage[] })[]): Promise<void>;
  remove(paths: readonly string[]): Promise<void>;
  /** The ids of the passages that best match the words of `query`, best first. */
  search(query: string, limit: number): Promise<number[]>;
  /** Those that are still there, in the order given. */
  passages(ids: readonly number[]): Promise<IndexedPassage[]>;
  /** A file's passages in order, from that place and page on. */
  read(path: string, from: { readonly place: number; readonly page: number }, limit: number): Promise<IndexedPassage[]>;
  ids(): Promise<number[]>;
  /** In order of id. */
  vectors(model: string, afterId: number, limit: number): Promise<PassageVector[]>;
  saveVectors(model: string, vectors: ReadonlyMap<string, string>): Promise<void>;
}
