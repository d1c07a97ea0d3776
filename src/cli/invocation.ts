import type { Writable } from "node:stream";
import type { Log } from "../base/log.ts";
import type { ProjectOptions } from "../project/project.ts";
import type { Flags, GivenFlag } from "./flags.ts";

/** What a command is given. It resolves to the exit code. */
export interface Invocation {
  readonly operands: readonly string[];
  readonly flags: Flags;
  readonly typed: readonly GivenFlag[];
  readonly definitions: ProjectOptions["definitions"];
  readonly log: Log;
  /** The real stdout. Whatever else is printed in this process goes to stderr. */
  readonly stdout: Writable;
}
