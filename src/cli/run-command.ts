import { hasCode, messageOf } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import type { ProjectOptions } from "../project/project.ts";
import { createLog } from "../telemetry/create-log.ts";
import { printable } from "../telemetry/terminal-text.ts";
import { COMMANDS, type CommandName } from "./commands.ts";
import { usageError } from "./flag-values.ts";
import { type Flags, longName } from "./flags.ts";
import { parseArguments, readFlags } from "./parse-arguments.ts";
import { type ClaimedStdout, claimStdout } from "./standard-streams.ts";

export interface CommandOptions {
  /** Agents made in code. With these, no command and no `--transport`, the program runs in the terminal. */
  readonly definitions?: ProjectOptions["definitions"];
}

/** Runs one command line, and gives the exit code. It takes over stdout and the signals, so exit afterwards. */
export async function runCommand(argv: readonly string[], { definitions }: CommandOptions = {}): Promise<number> {
  let claimed: ClaimedStdout | undefined;
  let log: Log | undefined;
  try {
    const inCode = definitions !== undefined;
    const parsed = parseArguments(
      argv,
      definitions?.map(({ name }) => String(name)),
    );
    claimed = claimStdout();
    if (!parsed) return 0;
    const flags = readFlags(parsed.typed);
    const name = parsed.command ?? (inCode && !flags.transport && !flags.serve ? "run" : "serve");
    const forServing = parsed.typed.find(({ key }) => key === "port" || key === "host");
    if (name === "run" && forServing) throw usageError(longName(forServing.key), "It needs --transport http.");
    log = logFor(name, flags);
    const command = await COMMANDS[name].load();
    return await command({ ...parsed, flags, definitions, log, stdout: claimed.stdout });
  } catch (error) {
    process.stderr.write(`agent-serve: ${printable(messageOf(error))}\n`);
    if (error instanceof Error) log?.debug(error.stack ?? error.message);
    return hasCode(error, "usage") ? 2 : 1;
  } finally {
    await (claimed ?? claimStdout()).flush();
  }
}

function logFor(command: CommandName, flags: Flags): Log {
  const serving = command === "serve";
  const { isTTY = false } = process.stderr;
  return createLog({
    level: flags.verbose ? "debug" : flags.quiet ? "warn" : "info",
    format: flags.logFormat ?? (serving && !isTTY ? "json" : "text"),
    color: !flags.noColor && (flags.color ?? (isTTY && process.stderr.hasColors())),
    showTime: serving,
    stream: process.stderr,
  });
}
