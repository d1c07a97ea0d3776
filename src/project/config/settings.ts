import type { Files, SizeLimit } from "../files/files.ts";
import type { Problems } from "../files/problem.ts";
import type { ProjectOptions } from "../project.ts";
import type { Config, Env } from "./config.ts";
import type { References } from "./model-references.ts";
import type { ServerDefaults } from "./server.ts";

/** All that the flags and the config say, and that the reading of a card depends on. */
export interface Settings {
  readonly options: ProjectOptions;
  readonly workspace: string;
  readonly home: string | undefined;
  readonly env: Env;
  readonly config: Config;
  readonly files: Files;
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
}
