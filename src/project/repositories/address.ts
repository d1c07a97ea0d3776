import { existsSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { AgentServeError } from "../../base/errors.ts";

/** A repository, at a branch, a tag or a commit. */
export interface Remote {
  /** As git takes it. It may hold a password. */
  readonly url: string;
  /** Empty for the default branch. */
  readonly ref: string;
}

export interface RepositoryAddress extends Remote {
  /** The card, folder or glob in it. Empty if none is named. */
  readonly path: string;
}

const FORMS = "Write github:owner/repo/path#ref, or git+https://host/repo.git/path#ref.";

/** Git would run a helper program for any other scheme. No host starts with `-`, which ssh would take for an option. */
const HOST =
  /^(?:(?:https?|ssh|git):\/\/\w[^/]*\/|(?:https?|ssh|git):\/\/\[[^/]*\/|file:\/\/[^/]*\/|\w[\w.-]*@\w[\w.-]*:)/i;

/** Reads `github:owner/repo/path#ref` or `git+<url>#ref`. `isKnown` says whether a remote has been fetched before. */
export function parseAddress(source: string, isKnown: (remote: Remote) => boolean): RepositoryAddress {
  const [, written = "", ref = ""] = /^([^#]*)#?(.*)$/s.exec(source.trim()) ?? [];
  if (/^[-+]|[\s:*?[\\~^\p{Cc}]|\.\./u.test(ref)) refuse(`"${ref}" is no name of a branch, a tag or a commit.`);
  const [url, rest] = /^github:/i.test(written)
    ? onGitHub(written.slice("github:".length))
    : splitUrl(written.slice("git+".length), (url) => isKnown({ url, ref }));
  const names = rest.split(/[/\\]/).filter((name) => name && name !== ".");
  if (names.includes("..")) refuse("The path leads out of the repository.");
  return { url, ref, path: names.join("/") };
}

/** With no password or token in it. */
export function publicUrl(url: string): string {
  return url.replace(/^(https?:\/\/)[^/]*@/i, "$1").replace(/^(\w+:\/\/[^/:@]*):[^/]*@/, "$1@");
}

export function describeRemote({ url, ref }: Remote): string {
  return `${publicUrl(url)}${ref && `#${ref}`}`;
}

function onGitHub(written: string): [url: string, path: string] {
  const [, repository, path = ""] = /^(\w[\w-]*\/(?!\.\.?(?:\/|$))[\w.-]+?)(?:\.git)?(?:\/(.*))?$/s.exec(written) ?? [];
  return repository ? [`https://github.com/${repository}.git`, path] : refuse("This names no repository.");
}

/** The repository's part ends at `.git`, or before `//`. One on this machine is also found without either. */
function splitUrl(written: string, isKnown: (url: string) => boolean): [url: string, path: string] {
  const [host] = HOST.exec(written) ?? refuse("This is no https, ssh, git or file URL.");
  const rest = written.slice(host.length).replace(/\/+$/, "");
  const marked = /^(.+?\.git)\/(.*)$/s.exec(rest) ?? /^(.+?)\/\/(.*)$/s.exec(rest);
  if (marked) return [host + marked[1], marked[2] ?? ""];
  const names = /^file:/i.test(host) ? rest.split("/") : [];
  for (let end = names.length; end > 0; end--) {
    const url = host + names.slice(0, end).join("/");
    if (isKnown(url) || isLocalRepository(url)) return [url, names.slice(end).join("/")];
  }
  return [host + rest, ""];
}

function isLocalRepository(url: string): boolean {
  try {
    return [".git", "HEAD"].some((name) => existsSync(join(fileURLToPath(url), name)));
  } catch {
    return false;
  }
}

function refuse(reason: string): never {
  throw new AgentServeError("invalid_input", reason, { hint: FORMS });
}
