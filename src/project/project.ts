import type { AgentCard } from "./cards/card.ts";
import type { Draft } from "./cards/draft.ts";
import type { Config, Env } from "./config/config.ts";

/** Something wrong with a card, the config or a flag. */
export interface Problem {
  readonly file?: string;
  readonly line?: number;
  readonly code: string;
  readonly message: string;
  readonly hint?: string;
}

/** The flags that decide which agents there are and what they may do, as typed. */
export interface ProjectOptions {
  readonly workspace?: string;
  /** `false` is `--no-home`. */
  readonly home?: string | false;
  readonly configPath?: string;
  readonly agentCards?: readonly string[];
  readonly cardTools?: readonly string[];
  /** Agents made in code, as a card's fields. `code_tools`, `code_servers` and `graph` hold live values. */
  readonly definitions?: readonly Readonly<Record<string, unknown>>[];
  readonly skipInvalid?: boolean;
  readonly model?: string;
  readonly forceModel?: string;
  readonly instruction?: string;
  readonly servers?: string;
  readonly urls?: readonly string[];
  readonly auth?: string;
  readonly clientMetadataUrl?: string;
  readonly mcpProtocol?: "auto" | "modern" | "legacy";
  readonly npx?: string;
  readonly uvx?: string;
  readonly stdio?: string;
  readonly shareServers?: boolean;
  /** `false` is `--no-shell`. */
  readonly shell?: boolean;
  readonly sandbox?: boolean;
  readonly allowWrite?: boolean;
  readonly missingShellCwd?: "ask" | "create" | "warn" | "error";
  readonly subagents?: boolean;
  readonly subagentModel?: string;
  readonly skillsDir?: string;
  /** More files that no agent may read. */
  readonly privateFiles?: readonly string[];
  /** Stands in for the process's environment. */
  readonly env?: Env;
}

/** Everything that files and flags say, checked. Making it needs no model and no upstream. */
export interface Project {
  readonly workspace: string;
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
    readonly drafts: ReadonlyMap<string, Draft>;
    /** Whether, since the start, an agent could write in the workspace and nowhere else. */
    readonly isFenced: boolean;
    /** Whether a file or folder that was looked at has changed since. */
    isStale(): boolean;
  };
}
