import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import type { JsonObject } from "../../base/json.ts";
import type { Env } from "../../project/config/config.ts";
import type { FlagKey } from "../flags.ts";

interface Machine {
  readonly platform: NodeJS.Platform;
  readonly home: string;
  readonly env: Env;
}

export interface ClientApp {
  readonly title: string;
  /** The settings that hold for all of the user's projects. */
  file(machine: Machine): string;
  /** The file that holds for one project, and how an entry there names the project's folder. */
  readonly project?: { readonly file: string; readonly folder: string };
  /** For a client that is not started in a project, and names none. */
  readonly hasNoProjects?: boolean;
  readonly format: "json" | "toml";
  /** The top-level key under which servers are listed by name. */
  readonly key: string;
  /** What an entry has besides `command` and `args`. */
  readonly fields?: JsonObject;
  readonly transport: "stdio" | "acp";
  /** Flags that the entry gets unless the user gave them: `detachAfter` if a call has a fixed time, whatever its progress. */
  readonly flags?: Partial<Record<FlagKey, number>>;
  /** The entry's limits on the start and on the answers of these tools. The user's own values are kept. */
  limits?(tools: readonly string[]): JsonObject;
  /** How it is pointed at a server that is already running. */
  readonly http: {
    /** If it is not the same. */
    readonly key?: string;
    /** For a client whose file is not for people to edit. */
    command?(name: string, url: string, headers: Headers): string;
    entry?(url: string, headers: Headers): JsonObject;
    /** The variable that holds the token, for a client that takes none in its file. */
    readonly tokenVariable?: string;
    readonly note?: string;
  };
}

type Headers = { readonly Authorization: string } | undefined;

const UNDER_A_MINUTE = 45;
const UNDER_TEN_MINUTES = 540;
const START_SECONDS = 60;
const ANSWER_TOKENS = 50_000;
const TOKEN_VARIABLE = "AGENT_SERVE_TOKEN";

const mcp = { format: "json", key: "mcpServers", transport: "stdio" } as const;

const ROWS = {
  "claude-code": {
    ...mcp,
    title: "Claude Code",
    file: ({ env, home }) => join(env.CLAUDE_CONFIG_DIR || home, ".claude.json"),
    project: { file: ".mcp.json", folder: "${CLAUDE_PROJECT_DIR:-.}" },
    flags: { maxResultChars: ANSWER_TOKENS * 4 },
    fields: { type: "stdio" },
    http: {
      command: (name, url, headers) =>
        `claude mcp add --scope user --transport http ${name} ${url}${headers ? ` --header "Authorization: ${headers.Authorization}"` : ""}`,
    },
  },
  "claude-desktop": {
    ...mcp,
    title: "Claude Desktop",
    file: (machine) => join(packagedClaude(machine) ?? join(appData(machine), "Claude"), "claude_desktop_config.json"),
    hasNoProjects: true,
    http: {
      // On Windows, the app passes on an argument that has a space as two.
      entry: (url, headers) => ({
        command: "npx",
        args: [
          ...["-y", "mcp-remote", url],
          ...(url.startsWith("http:") ? ["--allow-http"] : []),
          ...(headers ? ["--header", "Authorization:${AUTHORIZATION}"] : []),
        ],
        env: headers && { AUTHORIZATION: headers.Authorization },
      }),
      note: "Its file takes only commands, so mcp-remote carries the calls. That needs Node.",
    },
    flags: { detachAfter: UNDER_A_MINUTE },
  },
  cursor: {
    ...mcp,
    title: "Cursor",
    file: ({ home }) => join(home, ".cursor", "mcp.json"),
    project: { file: ".cursor/mcp.json", folder: "${workspaceFolder}" },
    http: { entry: (url, headers) => ({ url, headers }) },
    fields: { type: "stdio" },
    flags: { detachAfter: UNDER_A_MINUTE },
  },
  vscode: {
    ...mcp,
    title: "VS Code",
    file: (machine) => join(appData(machine), "Code", "User", "mcp.json"),
    project: { file: ".vscode/mcp.json", folder: "${workspaceFolder}" },
    key: "servers",
    http: { entry: (url, headers) => ({ type: "http", url, headers }) },
    fields: { type: "stdio" },
  },
  codex: {
    ...mcp,
    title: "Codex",
    file: ({ env, home }) => join(env.CODEX_HOME || join(home, ".codex"), "config.toml"),
    project: { file: ".codex/config.toml", folder: "." },
    // Its own limit on an answer is about 12,000 characters, and can be raised only for a tool or for everything.
    limits: (tools) => ({
      startup_timeout_sec: START_SECONDS,
      tools: Object.fromEntries(tools.map((name) => [name, { output_token_limit: ANSWER_TOKENS }])),
    }),
    format: "toml",
    key: "mcp_servers",
    http: {
      entry: (url, headers) => ({ url, ...(headers && { bearer_token_env_var: TOKEN_VARIABLE }) }),
      tokenVariable: TOKEN_VARIABLE,
    },
    flags: { detachAfter: UNDER_A_MINUTE },
  },
  gemini: {
    ...mcp,
    title: "Gemini CLI",
    file: ({ env, home }) => join(env.GEMINI_CLI_HOME || home, ".gemini", "settings.json"),
    project: { file: ".gemini/settings.json", folder: "." },
    http: { entry: (url, headers) => ({ httpUrl: url, headers }) },
    // One limit, for the start and for each call.
    limits: () => ({ timeout: (UNDER_TEN_MINUTES + START_SECONDS) * 1000 }),
    flags: { detachAfter: UNDER_TEN_MINUTES },
  },
  zed: {
    title: "Zed",
    file(machine) {
      const { platform, home } = machine;
      const folder = platform === "darwin" ? join(home, ".config") : appData(machine);
      return join(folder, platform === "win32" ? "Zed" : "zed", "settings.json");
    },
    format: "json",
    key: "agent_servers",
    fields: { type: "custom" },
    transport: "acp",
    http: { key: "context_servers", entry: (url, headers) => ({ url, headers }) },
  },
} satisfies Record<string, ClientApp>;

export const CLIENTS: Readonly<Record<keyof typeof ROWS, ClientApp>> = ROWS;

function appData({ platform, home, env }: Machine): string {
  if (platform === "win32") return env.APPDATA || join(home, "AppData", "Roaming");
  if (platform === "darwin") return join(home, "Library", "Application Support");
  return env.XDG_CONFIG_HOME || join(home, ".config");
}

/** Installed as an MSIX package, the app has a private copy of its folder, and reads that. */
function packagedClaude({ platform, home, env }: Machine): string | undefined {
  const packages = join(env.LOCALAPPDATA || join(home, "AppData", "Local"), "Packages");
  if (platform !== "win32" || !existsSync(packages)) return undefined;
  return readdirSync(packages)
    .filter((name) => name.startsWith("Claude_"))
    .map((name) => join(packages, name, "LocalCache", "Roaming", "Claude"))
    .find(existsSync);
}
