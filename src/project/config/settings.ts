import { choiceHint } from "../../base/errors.ts";
import type { SizeLimit, SourceFiles } from "../files/files.ts";
import type { Path, Problems, Report } from "../files/problem.ts";
import type { Config, Env, ServerConfig } from "./config.ts";
import type { References } from "./model-references.ts";
import type { ServerDefaults } from "./server.ts";

/** The flags that decide which agents there are and what they may do, as typed. */
export interface ProjectOptions {
  readonly workspace?: string;
  /** `false` is `--no-home`. */
  readonly home?: string | false;
  readonly configPath?: string;
  readonly agentCards?: readonly string[];
  readonly cardTools?: readonly string[];
  /** Agents made in code, as a card's fields. `code_model`, `code_tools`, `code_servers` and `graph` hold live values. */
  readonly definitions?: readonly Readonly<Record<string, unknown>>[];
  /** Patterns for the names of the agents to publish. The others can still be called by those. */
  readonly agents?: readonly string[];
  readonly skipInvalid?: boolean;
  /** Cards from a repository may do all that the operator's own may. */
  readonly trustCards?: boolean;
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
  readonly allowWeb?: boolean;
  readonly missingShellCwd?: "ask" | "create" | "warn" | "error";
  readonly subagents?: boolean;
  readonly subagentModel?: string;
  readonly skillsDir?: string;
  /** More files that no agent may read. */
  readonly privateFiles?: readonly string[];
  /** Stands in for the process's environment. */
  readonly env?: Env;
}

/** All that the flags and the config say, and that the reading of a card depends on. */
export interface Settings {
  readonly options: ProjectOptions;
  readonly workspace: string;
  readonly hasWorkspace: boolean;
  readonly home: string | undefined;
  readonly env: Env;
  readonly config: Config;
  readonly configFiles: { readonly config?: string; readonly secrets?: string };
  readonly files: SourceFiles;
  readonly cardLimit: SizeLimit;
  readonly privateFiles: readonly string[];
  readonly serverDefaults: ServerDefaults;
  /** What is wrong with each configured server. It matters once something uses the server. */
  readonly serverProblems: ReadonlyMap<string, Problems>;
  readonly references: References;
  /** `--force-model`, `--model`, and the default of the config or the environment, with references followed. */
  readonly models: { readonly forced?: string; readonly flag?: string; readonly configured?: string };
  readonly skillFolders: readonly string[];
  readonly missingShellCwd: NonNullable<ProjectOptions["missingShellCwd"]>;
  /** Set while a card from a repository is read. */
  readonly repository?: { readonly root: string; readonly isTrusted: boolean } | undefined;
  /** Whether the config or the environment has a key for this provider. */
  hasKey(provider: string): boolean;
}

/** The configured server of this name. If there is none that works, the report says why. */
export function configuredServer(name: string, settings: Settings, report: Report, at: Path): ServerConfig | undefined {
  const { config, serverProblems } = settings;
  if (Object.hasOwn(config.servers, name)) return config.servers[name];
  if (serverProblems.has(name)) {
    report.error(at, "invalid_server", `The server "${name}" has a mistake in the config.`);
    return undefined;
  }
  const hint =
    serverProblems.size > 0
      ? choiceHint(name, [...serverProblems.keys()])
      : 'Add it under "mcp.servers" in agent-serve.yaml, or pass --config-path.';
  report.error(at, "unknown_server", `No server is called "${name}".`, hint);
  return undefined;
}
