import { execFileSync } from "node:child_process";
import { pathToFileURL } from "node:url";
import { workspace, writeFiles } from "./workspace.js";

/** A git repository on this machine with one commit of these files. `commit(files)` makes another, and gives its id. */
export function repository(files) {
  const folder = workspace();
  const env = { PATH: process.env.PATH, HOME: folder, GIT_CONFIG_NOSYSTEM: "1" };
  const identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"];
  const git = (...args) => execFileSync("git", [...identity, ...args], { cwd: folder, env, encoding: "utf8" }).trim();
  const commit = (more = {}) => {
    writeFiles(folder, more);
    git("add", "--all");
    git("commit", "--quiet", "--message", "Change the cards");
    return git("rev-parse", "HEAD");
  };
  git("init", "--quiet", "--initial-branch", "main");
  return { folder, git, commit, first: commit(files), source: `git+${pathToFileURL(folder).href}` };
}
