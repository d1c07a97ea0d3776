import { AgentServeError, messageOf } from "../base/errors.ts";
import { loadSettings } from "../project/config/load-settings.ts";
import type { Settings } from "../project/config/settings.ts";
import { isRepository, SourceFiles } from "../project/files/files.ts";
import { noProblems, shownSource } from "../project/files/problem.ts";
import { checkedWorkspace } from "../project/load-project.ts";
import { describeRemote, type Remote } from "../project/repositories/address.ts";
import { diffSnapshots } from "../project/repositories/git.ts";
import { Pins } from "../project/repositories/pins.ts";
import { printable } from "../telemetry/terminal-text.ts";
import { usageError } from "./flag-values.ts";
import type { Invocation } from "./invocation.ts";
import { projectOptions } from "./open-project.ts";
import { count } from "./wording.ts";

const MOST_LINES = 2000;

/** Moves the pins of the repositories that are named, or of all that have one. It runs nothing of theirs. */
export async function update(invocation: Invocation): Promise<number> {
  const { operands, flags, stdout, log } = invocation;
  const stray = operands.find((word) => !isRepository(word));
  if (stray) throw usageError("update", `"${shownSource(stray)}" is no repository.`, "Write it as for --agent-cards.");
  const options = projectOptions(invocation);
  const settings = await loadSettings(options, checkedWorkspace(options), noProblems(), new SourceFiles());
  const pins = new Pins(settings);
  const named = [...operands, ...(flags.agentCards ?? []), ...(flags.cardTools ?? [])].filter(isRepository);
  const sources = named.length > 0 ? named : (settings.options.agentCards ?? []).filter(isRepository);
  const found = [...(named.length > 0 ? [] : pins.all()), ...sources.map((source) => pins.addressOf(source))];
  const remotes = new Map(found.map((remote) => [describeRemote(remote), remote]));
  if (remotes.size === 0) {
    const hint = "Name one with --agent-cards github:owner/repo/path, or give the --workspace or --home of the server.";
    throw new AgentServeError("invalid_input", "No cards here come from a repository.", { hint });
  }
  let code = 0;
  for (const [name, remote] of remotes) {
    try {
      stdout.write(printable(`${name} ${await movePin(remote, pins, settings)}\n`));
    } catch (error) {
      log.error(`${name}: ${messageOf(error)}`);
      code = 1;
    }
  }
  return code;
}

/** Says what it did. */
async function movePin(remote: Remote, pins: Pins, { env }: Settings): Promise<string> {
  const short = (commit: string): string => commit.slice(0, 12);
  const from = pins.commitOf(remote);
  const to = await pins.move(remote);
  if (!from) return `is pinned to ${short(to)}.`;
  if (from === to) return `is up to date, at ${short(to)}.`;
  const diff = (...options: string[]): Promise<string[]> =>
    diffSnapshots(pins.folderOf(remote), from, to, options, env).then(
      (text) => text.split("\n").slice(0, -1),
      () => ["The changes cannot be shown: they are too many, or the earlier commit's files are gone."],
    );
  const [names, patch] = [await diff("--name-status"), await diff("--patch")];
  const more = patch.length - MOST_LINES;
  return [
    `moved from ${short(from)} to ${short(to)}.`,
    ...names.map((line) => `  ${line.replace("\t", " ")}`),
    "",
    ...patch.slice(0, MOST_LINES),
    ...(more > 0
      ? [`And ${count(more, "more line")}. The files of both commits are in ${pins.folderOf(remote)}.`]
      : []),
    "",
    "A server takes the new cards when it starts or reloads, or at once with --watch.",
  ].join("\n");
}
