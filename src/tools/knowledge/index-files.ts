import { hashOf } from "../../base/digest.ts";
import { AgentServeError } from "../../base/errors.ts";
import { type Passage, SCANNED } from "../../documents/document.ts";
import type { DocumentReader } from "../../documents/document-reader.ts";
import { explained, readBytes } from "../files/disk.ts";
import type { Collection, IndexedFile } from "./collection.ts";
import type { KnowledgeFile } from "./find-files.ts";

const MOST_FILE_MEBIBYTES = 64;
const WRITTEN_AT_ONCE = 200;
/** Some file systems keep times this coarsely, so a file this new can change again and keep its stamp. */
const SETTLED_MS = 2000;
const PRIVATE_KEY = /-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:\s|\\n){1,8}(?:[\w+/]{40}|Proc-Type)/;

export interface Indexing {
  readonly collection: Collection;
  readonly reader: DocumentReader;
  readonly signal: AbortSignal;
  /** The stamps of files that took too long. That may have been the machine's load, so the next start tries again. */
  readonly tooSlow: Map<string, string>;
  onProgress(done: number, total: number): void;
}

export interface Indexed {
  /** How many files were cut anew, and how many removed. */
  readonly read: number;
  readonly removed: number;
  /** By path. */
  readonly faults: ReadonlyMap<string, string>;
}

type Update = IndexedFile & { readonly passages?: readonly Passage[] };

/** Brings the collection into line with the files, opening only those whose stamps have changed. */
export async function indexFiles(files: ReadonlyMap<string, KnowledgeFile>, indexing: Indexing): Promise<Indexed> {
  const { collection, signal, tooSlow } = indexing;
  const stored = new Map((await collection.files()).map((file) => [file.path, file]));
  const gone = [...stored.keys()].filter((path) => !files.has(path));
  await collection.remove(gone);
  const changed = [...files]
    .filter(([path, { stamp }]) => stamp !== stored.get(path)?.stamp && stamp !== tooSlow.get(path))
    .sort(([a], [b]) => (a < b ? -1 : 1));
  let batch: Update[] = [];
  let rows = 0;
  let read = 0;
  for (const [at, [path, file]] of changed.entries()) {
    signal.throwIfAborted();
    indexing.onProgress(at, changed.length);
    const update = await updateOf(path, file, stored.get(path), indexing);
    const { passages, ...row } = update;
    stored.set(path, row);
    batch.push(update);
    rows += 1 + (passages?.length ?? 0);
    if (passages?.length) read++;
    if (rows < WRITTEN_AT_ONCE && at < changed.length - 1) continue;
    await collection.write(batch);
    [batch, rows] = [[], 0];
  }
  const faults = [...stored.values()].flatMap(({ path, fault }): [string, string][] =>
    fault && files.has(path) ? [[path, fault]] : [],
  );
  return { read, removed: gone.length, faults: new Map(faults) };
}

async function updateOf(
  path: string,
  file: KnowledgeFile,
  stored: IndexedFile | undefined,
  { reader, signal, tooSlow }: Indexing,
): Promise<Update> {
  const stamp = Date.now() - file.changedAt > SETTLED_MS ? file.stamp : "";
  let digest = "";
  try {
    const bytes = await explained(path, () => readBytes(file.real, path, MOST_FILE_MEBIBYTES));
    digest = hashOf(bytes, "base64url");
    if (digest === stored?.digest) return { ...stored, stamp };
    const passages = await reader.read({ name: path, kind: file.kind, bytes }, "passages", signal);
    const fault = faultOf(file, passages);
    return { path, stamp, digest, fault: fault && `${path}: ${fault}`, passages: fault ? [] : passages };
  } catch (error) {
    signal.throwIfAborted();
    if (!(error instanceof AgentServeError) || error.code === "internal") throw error;
    if (error.code !== "limit_reached") return { path, stamp, digest, fault: error.message, passages: [] };
    tooSlow.set(path, file.stamp);
    return { path, stamp: "", digest: "", fault: error.message, passages: [] };
  }
}

function faultOf({ kind }: KnowledgeFile, passages: readonly Passage[]): string | null {
  if (passages.some(({ text }) => PRIVATE_KEY.test(text))) return "It holds a private key, so it is left out.";
  if (passages.length > 0) return null;
  return kind === "pdf" ? SCANNED : kind === "docx" ? "The file has no text." : null;
}
