import { appendFile, mkdir, readFile, realpath, stat } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { hashOf } from "../../base/digest.ts";
import { messageOf } from "../../base/errors.ts";
import type { Log } from "../../base/log.ts";
import { once } from "../../base/once.ts";
import type { Project } from "../../project/project.ts";
import {
  keyOf,
  lineOf,
  type Permission,
  type PermissionRow,
  rowsIn,
  TABLE_HEAD,
  type ToolRef,
} from "./permission-table.ts";

const TABLE = "auths.md";
const HOMES_IN_A_FOLDER = [".agent-serve", ".fast-agent"];

/**
 * The "always" answers for one folder. They are kept in home, which is the operator's and closed to agents' file
 * tools. A table in the folder itself may have come with a clone, so it can reject a tool, but never allow one.
 */
export class Permissions {
  readonly #folder: string;
  readonly #project: Pick<Project, "workspace" | "home">;
  readonly #log: Log;
  /** Those that are in no file. They last as long as the session. */
  readonly #unwritten: PermissionRow[] = [];

  constructor(folder: string, project: Pick<Project, "workspace" | "home">, log: Log) {
    this.#folder = folder;
    this.#project = project;
    this.#log = log;
  }

  /** Unset with `--no-home`. */
  readonly file = once(async (): Promise<string | undefined> => {
    const { workspace, home } = this.#project;
    if (!home) return undefined;
    const folder = await realpath(this.#folder);
    if (folder === (await realpath(workspace))) return join(home, TABLE);
    const hash = hashOf(folder, "hex").slice(0, 16);
    return join(home, `auths-${basename(folder).slice(0, 100)}-${hash}.md`);
  });

  /** Reads the tables each time, so that an edit counts at once. A rejection wins. */
  async find(tool: ToolRef): Promise<Permission | undefined> {
    const file = await this.file();
    const local = file ? HOMES_IN_A_FOLDER.map((name) => join(this.#folder, name, TABLE)) : [];
    const [own = [], ...others] = await Promise.all([file, ...local].map(async (path) => rowsIn(await textIn(path))));
    const key = keyOf(tool);
    const has = (rows: readonly PermissionRow[], permission: Permission): boolean =>
      rows.some((row) => row.key === key && row.permission === permission);
    const trusted = [...own, ...this.#unwritten];
    if (has([...trusted, ...others.flat()], "reject_always")) return "reject_always";
    return has(trusted, "allow_always") ? "allow_always" : undefined;
  }

  /** Only appends, so what a person or another editor window has written stays. */
  async remember(tool: ToolRef, permission: Permission): Promise<void> {
    const row = { key: keyOf(tool), permission };
    const file = await this.file();
    try {
      if (file) return await this.#append(file, row);
    } catch (error) {
      this.#log.warn(`An answer is kept for this session only, as ${file} cannot be written: ${messageOf(error)}`);
    }
    this.#unwritten.push(row);
  }

  async #append(file: string, row: PermissionRow): Promise<void> {
    const text = await textIn(file);
    const head = text.trim() ? "" : `# Tool permissions in ${this.#folder}\n\n${TABLE_HEAD}`;
    await mkdir(dirname(file), { recursive: true, mode: 0o700 });
    await appendFile(file, `${/[^\n]$/.test(text) ? "\n" : ""}${head}${lineOf(row)}`);
  }
}

const MOST_BYTES = 1024 * 1024;

/** A clone may hold a link to a device, which would never end. */
async function textIn(path: string | undefined): Promise<string> {
  const found = path ? await stat(path).catch(() => undefined) : undefined;
  if (!path || !found?.isFile()) return "";
  if (found.size > MOST_BYTES) throw new Error(`${path} is larger than ${MOST_BYTES} bytes.`);
  return readFile(path, "utf8");
}
