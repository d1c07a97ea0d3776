import { existsSync, readdirSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { writeFileSync } from "atomically";
import * as z from "zod";
import { digest } from "../../base/digest.ts";
import { AgentServeError, messageOf } from "../../base/errors.ts";
import { parseJson } from "../../base/json.ts";
import type { Settings } from "../config/settings.ts";
import { makeHome } from "../files/home.ts";
import { parseAddress, publicUrl, type Remote, type RepositoryAddress } from "./address.ts";
import { fetchSnapshot, snapshotAt } from "./git.ts";

const FOLDER = "repositories";
const PIN = "pin.json";

const pinSchema = z.object({ url: z.string(), ref: z.string(), commit: z.string().regex(/^[0-9a-f]{40,64}$/) });

/** The commit to which each repository is pinned, and the files of those commits. */
export class Pins {
  readonly #settings: Settings;
  readonly #folder: string;

  constructor(settings: Settings) {
    const { home, env } = settings;
    this.#settings = settings;
    this.#folder = join(home ?? join(env.XDG_CACHE_HOME || join(homedir(), ".cache"), "agent-serve"), FOLDER);
  }

  addressOf(source: string): RepositoryAddress {
    return parseAddress(source, (remote) => existsSync(join(this.folderOf(remote), PIN)));
  }

  /** Holds its pin, and a folder for each commit that was fetched. */
  folderOf({ url, ref }: Remote): string {
    const name = /([\w.-]{1,24}?)(\.git)?$/.exec(url.slice(-40))?.[1]?.replace(/^\.+/, "") || "repository";
    return join(this.#folder, `${name}-${digest([publicUrl(url), ref]).slice(0, 10)}`);
  }

  all(): Remote[] {
    const names = existsSync(this.#folder) ? readdirSync(this.#folder).sort() : [];
    return names.flatMap((name) => readPin(join(this.#folder, name)) ?? []);
  }

  commitOf(remote: Remote): string | undefined {
    return readPin(this.folderOf(remote))?.commit;
  }

  /** The folder with the files of the pinned commit. Only a remote with no pin is asked what its ref is now. */
  async open(remote: Remote): Promise<string> {
    const folder = this.folderOf(remote);
    const commit = this.commitOf(remote) ?? (await this.move(remote));
    // So that a server which watches its cards sees the pin move.
    this.#settings.files.stat(join(folder, PIN));
    const { files } = snapshotAt(join(folder, commit));
    if (!existsSync(files)) await this.#fetch(remote, commit);
    return files;
  }

  /** Pins the commit that the ref names now, and gives it. */
  async move(remote: Remote): Promise<string> {
    const commit = await this.#fetch(remote, remote.ref);
    const pin = { url: publicUrl(remote.url), ref: remote.ref, commit };
    if (commit !== this.commitOf(remote)) {
      writeFileSync(join(this.folderOf(remote), PIN), `${JSON.stringify(pin, null, 2)}\n`);
    }
    return commit;
  }

  async #fetch(remote: Remote, ref: string): Promise<string> {
    const { home, env } = this.#settings;
    try {
      if (home) makeHome(home, FOLDER);
      return await fetchSnapshot({ url: remote.url, ref }, this.folderOf(remote), env);
    } catch (cause) {
      if (cause instanceof AgentServeError) throw cause;
      const reason = `It cannot be kept in ${this.#folder} (${messageOf(cause)}).`;
      throw new AgentServeError("invalid_input", reason, { hint: "Give a --home that can be written.", cause });
    }
  }
}

/** A damaged pin is never taken for a missing one, which would move it unseen. */
function readPin(folder: string): z.output<typeof pinSchema> | undefined {
  const file = join(folder, PIN);
  if (!existsSync(file)) return undefined;
  const { data } = pinSchema.safeParse(parseJson(readFileSync(file, "utf8")));
  if (data) return data;
  throw new AgentServeError("invalid_input", `${file} is damaged.`, { hint: "Delete it to pin the newest commit." });
}
