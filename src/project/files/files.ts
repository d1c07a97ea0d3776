import { readdirSync, readFileSync, realpathSync, type Stats, statSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { AgentServeError, messageOf } from "../../base/errors.ts";

export interface SizeLimit {
  readonly bytes: number;
  /** The setting that raises it. */
  readonly setting?: string;
}

const MOST_MEBIBYTES_WITHIN = 64;

/** The files of one load. It remembers how each looked, so that a watcher can tell when to load again. */
export class SourceFiles {
  readonly #looks = new Map<string, { readonly seen: string; readonly look: () => string }>();
  /** The files that were read, each with its real path. */
  readonly read = new Map<string, string>();
  /** For the proxy and the certificates of a download. */
  env: NodeJS.ProcessEnv = process.env;
  readonly #admit: ((path: string, real: string) => void) | undefined;
  #root: string | undefined;
  /** How many bytes all the views of each root have read. */
  #bytesWithin = new Map<string, number>();

  /** `admit` throws for a file that must not be read. */
  constructor(admit?: (path: string, real: string) => void) {
    this.#admit = admit;
  }

  /** A view in which nothing exists but what is under `root`, and no URL. */
  within(root: string): SourceFiles {
    const view = new SourceFiles(this.#admit);
    view.#root = realPathOf(root) + sep;
    view.#bytesWithin = this.#bytesWithin;
    return view;
  }

  #isHidden(path: string): boolean {
    return this.#root !== undefined && !(realPathOf(path) + sep).startsWith(this.#root);
  }

  stat(path: string): Stats | undefined {
    if (this.#isHidden(path)) return undefined;
    const stats = statOf(path);
    this.remember(path, stampOf(stats), () => stampOf(statOf(path)));
    return stats;
  }

  isFile(path: string): boolean {
    return this.stat(path)?.isFile() ?? false;
  }

  isFolder(path: string): boolean {
    if (this.#isHidden(path)) return false;
    const look = (): string => String(statOf(path)?.isDirectory() ?? false);
    const seen = look();
    this.remember(`folder:${path}`, seen, look);
    return seen === "true";
  }

  /** The paths in a folder whose names match, sorted. A missing folder has none. */
  list(folder: string, names: RegExp): string[] {
    if (this.#isHidden(folder)) return [];
    const look = (): string[] =>
      statOf(folder)?.isDirectory()
        ? readdirSync(folder)
            .filter((name) => names.test(name))
            .sort()
        : [];
    const found = attempt(look);
    this.remember(`list:${folder}:${names}`, found.join("/"), () => look().join("/"));
    return found.map((name) => join(folder, name));
  }

  /** For a folder that nobody named. A host may start us in one that we cannot list. */
  listIfReadable(folder: string, names: RegExp): string[] {
    try {
      return this.list(folder, names);
    } catch {
      return [];
    }
  }

  bytes(path: string, limit: SizeLimit): Buffer {
    const stats = this.stat(path);
    if (this.#isHidden(path)) throw outOfReach();
    if (!stats) throw new AgentServeError("invalid_input", "There is no such file.");
    if (!stats.isFile()) throw new AgentServeError("invalid_input", "This is not a file.");
    checkSize(stats.size, limit);
    if (this.#root) this.#countWithin(this.#root, stats.size);
    const real = realPathOf(path);
    this.#admit?.(path, real);
    this.read.set(path, real);
    return attempt(() => readFileSync(real));
  }

  /** A card can name one file any number of times. */
  #countWithin(root: string, size: number): void {
    const total = (this.#bytesWithin.get(root) ?? 0) + size;
    this.#bytesWithin.set(root, total);
    if (total <= MOST_MEBIBYTES_WITHIN * 2 ** 20) return;
    const reason = `The repository's cards and what they include are over the limit of ${MOST_MEBIBYTES_WITHIN} MiB.`;
    throw new AgentServeError("limit_reached", reason, { hint: TRUST_HINT });
  }

  /** The text of a file or a URL, with `\n` for every line end. */
  async text(source: string, limit: SizeLimit): Promise<string> {
    if (!isUrl(source)) return decodeText(this.bytes(source, limit));
    if (this.#root) throw outOfReach();
    const { download } = await import("./download.ts");
    return decodeText(await download(source, this.env, (size) => checkSize(size, limit)));
  }

  remember(key: string, seen: string, look: () => string): void {
    if (!this.#looks.has(key)) this.#looks.set(key, { seen, look });
  }

  changed(): boolean {
    for (const { seen, look } of this.#looks.values()) if (look() !== seen) return true;
    return false;
  }
}

export const TRUST_HINT = "Read the cards, and pass --trust-cards.";

function outOfReach(): AgentServeError {
  return new AgentServeError("forbidden", "This is not in the card's repository.", { hint: TRUST_HINT });
}

/** A path that leads nowhere stays as it is. */
export function realPathOf(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    return path;
  }
}

/** JSON or TOML. */
export function isDataFile(source: string): boolean {
  return /\.(jsonc?|toml)$/i.test(source);
}

export function isUrl(source: string): boolean {
  return /^(https?|hf):\/\//i.test(source);
}

/** `github:owner/repo`, or a git URL after `git+`. */
export function isRepository(source: string): boolean {
  return /^(github:|git\+[^/\\]*:)/i.test(source);
}

/** An absolute path for what a person typed: relative to `folder`, from `~`, or a `file:` URL. */
export function resolvePath(folder: string, path: string): string {
  if (/^file:\/\//i.test(path)) return pathOfUrl(path);
  return /^~([/\\]|$)/.test(path) ? join(homedir(), path.slice(1)) : resolve(folder, path);
}

export function resolveSource(folder: string, source: string): string {
  return isUrl(source) || isRepository(source) ? source : resolvePath(folder, source);
}

function checkSize(size: number, { bytes, setting }: SizeLimit): void {
  if (size <= bytes) return;
  const hint = setting && `Shorten it, or raise ${setting}.`;
  throw new AgentServeError("limit_reached", `The file is larger than ${bytes} bytes.`, { hint });
}

export function decodeText(bytes: Uint8Array): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes).replace(/\r\n?/g, "\n");
  } catch {
    throw new AgentServeError("invalid_input", "The file is not UTF-8 text.", { hint: "Save it as UTF-8." });
  }
}

function pathOfUrl(url: string): string {
  try {
    return fileURLToPath(url);
  } catch (cause) {
    throw new AgentServeError("usage", `${url} is not the URL of a file on this machine.`, { cause });
  }
}

function attempt<T>(read: () => T): T {
  try {
    return read();
  } catch (cause) {
    throw new AgentServeError("invalid_input", `It cannot be read (${messageOf(cause)}).`, { cause });
  }
}

function statOf(path: string): Stats | undefined {
  try {
    return statSync(path, { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}

function stampOf(stats: Stats | undefined): string {
  return stats ? `${stats.ino}:${stats.size}:${stats.mtimeMs}:${stats.ctimeMs}` : "";
}
