export interface FolderEntry {
  readonly name: string;
  readonly isFolder: boolean;
}

/** What the file tools work on, for one call. Paths are as the model wrote them. */
export interface FileSystem {
  read(path: string): Promise<string>;
  /** As `read`, but gives the bytes of an image, a PDF or a Word file. Unset where there is only text. */
  readAny?(path: string): Promise<string | Uint8Array>;
  write(path: string, text: string): Promise<void>;
  /** Reads and writes with no other change in between. */
  edit(path: string, change: (text: string) => string): Promise<void>;
  remove(path: string): Promise<void>;
  list(path: string): Promise<FolderEntry[]>;
  /** The files below a folder, or the file itself. */
  walk(path: string): Promise<FoundFile[]>;
}

export interface FoundFile {
  /** As the other tools take it. */
  readonly path: string;
  /** From where the walk started, with forward slashes. */
  readonly below: string;
}
