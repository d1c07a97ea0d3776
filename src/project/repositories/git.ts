import { execFile } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { devNull } from "node:os";
import { join, sep } from "node:path";
import { promisify } from "node:util";
import { AgentServeError, systemCodeOf } from "../../base/errors.ts";
import { redactMessage, secretsIn } from "../../base/redact.ts";
import type { Env } from "../config/config.ts";
import { realPathOf } from "../files/files.ts";
import { publicUrl, type Remote } from "./address.ts";

const MOST_SECONDS = 300;
const MOST_FILES = 100_000;
const MOST_MEBIBYTES = 1024;
const MOST_OUTPUT = 64 * 2 ** 20;

/** A git hook sets these for its own repository, and may be what started us. */
const OF_ANOTHER_REPOSITORY = /^GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|PREFIX|NAMESPACE|.*OBJECT_DIRECTOR.*)$/;

/** One commit on disk: git's own data, and its files. */
export function snapshotAt(folder: string): { readonly gitDir: string; readonly files: string } {
  return { gitDir: join(folder, "git"), files: join(folder, "files") };
}

/** Puts the commit that `remote` names into a folder of that name under `parent`, and gives the commit. */
export async function fetchSnapshot({ url, ref }: Remote, parent: string, env: Env): Promise<string> {
  mkdirSync(parent, { recursive: true });
  const staging = mkdtempSync(join(parent, ".fetching-"));
  try {
    const { gitDir, files } = snapshotAt(staging);
    const git = (...args: string[]): Promise<string> => runGit(gitDir, args, env, url);
    await git("init", "--quiet", "--bare", "--template=");
    const fetch = (...args: string[]): Promise<string> => git("fetch", "--quiet", "--no-recurse-submodules", ...args);
    const fetched = await fetch("--depth=1", "--no-tags", "--", url, ref || "HEAD").then(
      () => "FETCH_HEAD",
      // No server gives a commit by a short name, and some give none by its full one.
      async (error: unknown) => {
        if (!/^[0-9a-f]{4,64}$/i.test(ref)) throw error;
        await fetch("--tags", "--", url, "+refs/heads/*:refs/heads/*");
        return ref;
      },
    );
    const commit = (await git("rev-parse", "--verify", `${fetched}^{commit}`)).trim();
    if (existsSync(join(parent, commit))) return commit;

    const links = linksAmong(await git("ls-tree", "-r", "-l", "-z", commit));
    // The repository's own attributes could otherwise start a filter of the user's, such as Git LFS.
    mkdirSync(join(gitDir, "info"), { recursive: true });
    writeFileSync(join(gitDir, "info", "attributes"), "* -filter -text -ident -working-tree-encoding\n");
    mkdirSync(files);
    await git("--work-tree", files, "read-tree", "--reset", "-u", "--no-recurse-submodules", commit);
    removeLinksOut(links, realPathOf(files));
    try {
      renameSync(staging, join(parent, commit));
    } catch (error) {
      // Another process may have fetched it meanwhile.
      if (!existsSync(join(parent, commit))) throw error;
    }
    return commit;
  } finally {
    rmSync(staging, { recursive: true, force: true });
  }
}

/** What `git diff` says, with these options, of two commits whose snapshots are under `parent`. */
export function diffSnapshots(parent: string, from: string, to: string, options: string[], env: Env): Promise<string> {
  const older = join(snapshotAt(join(parent, from)).gitDir, "objects");
  const args = ["diff-tree", "-r", "--no-ext-diff", "--no-textconv", "--no-color", ...options, from, to];
  return runGit(snapshotAt(join(parent, to)).gitDir, args, env, "", { GIT_ALTERNATE_OBJECT_DIRECTORIES: older });
}

/** Takes the output of `ls-tree`, and throws if there is too much in it. */
function linksAmong(listing: string): string[] {
  const entries = [...listing.matchAll(/(\d+) \w+ \w+ +(\d+|-)\t([^\0]+)/g)];
  const bytes = entries.reduce((sum, [, , size]) => sum + (Number(size) || 0), 0);
  if (entries.length > MOST_FILES || bytes > MOST_MEBIBYTES * 2 ** 20) {
    const reason = `The repository is over the limit of ${MOST_FILES} files or ${MOST_MEBIBYTES} MiB.`;
    throw new AgentServeError("limit_reached", reason, { hint: "Clone it yourself, and name the folder." });
  }
  return entries.flatMap(([, mode, , path = ""]) => (mode === "120000" ? path : []));
}

/** Afterwards no path below `root` leads anywhere else, whoever follows it. */
function removeLinksOut(links: readonly string[], root: string): void {
  const leadsOut = (link: string): boolean => !existsSync(link) || !(realPathOf(link) + sep).startsWith(root + sep);
  for (const link of links.map((path) => join(root, path)).filter(leadsOut)) rmSync(link, { force: true });
}

async function runGit(gitDir: string, args: readonly string[], env: Env, url: string, more: Env = {}): Promise<string> {
  const inherited = Object.entries(env).filter(([name]) => !OF_ANOTHER_REPOSITORY.test(name));
  const settings = [`core.hooksPath=${devNull}`, "core.fsmonitor=false", "gc.auto=0", "maintenance.auto=false"];
  const running = promisify(execFile)("git", [...settings.flatMap((one) => ["-c", one]), ...args], {
    // There may be no terminal at which to ask for a password.
    env: { ...Object.fromEntries(inherited), ...more, GIT_DIR: gitDir, GIT_TERMINAL_PROMPT: "0" },
    cwd: join(gitDir, ".."),
    timeout: MOST_SECONDS * 1000,
    maxBuffer: MOST_OUTPUT,
    windowsHide: true,
  });
  running.child.stdin?.end();
  try {
    return (await running).stdout;
  } catch (error) {
    if (systemCodeOf(error) === "ENOENT") {
      throw new AgentServeError("invalid_input", "Cards from a repository need git.", { hint: "Install it." });
    }
    const { killed, stderr = "" } = Object(error);
    const [said = "it said nothing"] = /(?<=^(?:fatal|error): ).*[^.\s]/m.exec(stderr) ?? /\S.*/.exec(stderr) ?? [];
    const words = redactMessage(said.replaceAll(url, publicUrl(url)), secretsIn(url));
    const isTooLong = systemCodeOf(error) === "ERR_CHILD_PROCESS_STDIO_MAXBUFFER";
    const why = isTooLong ? "there is too much of it" : killed ? `it took over ${MOST_SECONDS} s` : words;
    throw new AgentServeError("invalid_input", `git cannot get it: ${why}.`, {
      hint: "Check the address and the ref, and that git can reach it without asking for a password.",
    });
  }
}
