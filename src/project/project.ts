import type { AgentCard } from "./cards/card.ts";
import type { CardDraft } from "./cards/draft.ts";
import type { Config, Env } from "./config/config.ts";
import type { ProjectOptions } from "./config/settings.ts";
import type { Problem } from "./files/problem.ts";

export type { Problem, ProjectOptions };

/** Everything that files and flags say, checked. Making it needs no model and no upstream. */
export interface Project {
  readonly workspace: string;
  /** False if nobody named one and we were started in `/`. Paths then start there, but no agent works in it. */
  readonly hasWorkspace: boolean;
  /** Absolute, and perhaps not there yet. Unset with `--no-home`. */
  readonly home?: string;
  /** The process's environment over `.env`. */
  readonly env: Env;
  readonly config: Config;
  readonly cards: readonly AgentCard[];
  readonly sandbox: boolean;
  /** The absolute files that may hold keys, which no agent may read: config, secrets, `.env`, cards with a key. */
  readonly privateFiles: readonly string[];
  /** What the server reads or runs, by path as written, with the real path. To change these is to choose one's own rights. */
  readonly sources: ReadonlyMap<string, string>;
  readonly errors: readonly Problem[];
  readonly warnings: readonly Problem[];
  /** For `reloadProject` and `watchProject` alone. */
  readonly origin: {
    /** The last good reading of each card file. */
    readonly drafts: ReadonlyMap<string, CardDraft>;
    /** Whether, since the start, an agent could write in the workspace and nowhere else. */
    readonly isFenced: boolean;
    /** Whether a file or folder that was looked at has changed since. */
    isStale(): boolean;
  };
}
