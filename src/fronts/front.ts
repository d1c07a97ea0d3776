import type { Log } from "../base/log.ts";
import type { Harness } from "../harness/harness.ts";
import type { Problem } from "../project/project.ts";

export interface FrontOptions {
  readonly harness: Harness;
  readonly log: Log;
  /** `--name`. */
  readonly name: string;
  /** `--conversations`. */
  readonly conversations?: boolean | undefined;
  readonly detachAfterSeconds?: number | undefined;
  /** With `search`, MCP clients get two tools in the place of one for each agent. */
  readonly publish?: "all" | "search" | undefined;
  /** `--max-result-chars`. */
  readonly maxResultChars?: number | undefined;
  /** Set with `--client-workspace`. From the URIs of the client's roots to its project, or null if it has none. */
  readonly findClientWorkspace?: ((roots: readonly string[]) => string | null) | undefined;
  /** Loads the cards again, and gives the errors. Set with `--reload`. */
  readonly reload?: ((by?: string) => Promise<readonly Problem[]>) | undefined;
  /** Set where the port is on loopback and no setting speaks of a proxy. */
  readonly isLocal?: boolean | undefined;
  /** How each known client is pointed at this server. */
  readonly clientSetups?: ((target: SetupTarget) => Promise<ClientSetup[]>) | undefined;
  /** Set for middleware, which leaves some of our paths to its app. */
  readonly takesPath?: ((path: string) => boolean) | undefined;
}

export interface SetupTarget {
  readonly name: string;
  /** That of MCP. */
  readonly url: string;
  readonly auth: "none" | "token" | "oauth";
  /** That of the client's machine. */
  readonly platform: NodeJS.Platform;
}

export interface ClientSetup {
  readonly client: string;
  /** Where the text goes. */
  readonly place: string;
  readonly text: string;
  readonly note?: string | undefined;
}

/** A front on this process's stdin and stdout. */
export interface StdioFront {
  /** Resolves when stdin has ended and the calls in flight have been answered or given up. */
  readonly ended: Promise<void>;
  close(): Promise<void>;
}
