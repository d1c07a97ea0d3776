import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import type { JsonObject } from "../../base/json.ts";
import type { Env } from "../../project/config/config.ts";

interface Machine {
  readonly platform: NodeJS.Platform;
  readonly home: string;
  readonly env: Env;
}

export interface ClientApp {
  readonly title: string;
  /** The settings that hold for all of the user's projects. */
  file(machine: Machine): string;
  readonly format: "json" | "toml";
  /** The top-level key under which servers are listed by name. */
  readonly key: string;
  /** What an entry has besides `command` and `args`. */
  readonly fields?: JsonObject;
  readonly transport: "stdio" | "acp";
  /** For a client that gives up on a call after a fixed time, whatever progress it is sent. */
  readonly detachAfterSeconds?: number;
}

const UNDER_A_MINUTE = 45;
const UNDER_TEN_MINUTES = 540;

const mcp = { format: "json", key: "mcpServers", transport: "stdio" } as const;

const ROWS = {
  "claude-code": {
    ...mcp,
    title: "Claude Code",
    file: ({ env, home }) => join(env.CLAUDE_CONFIG_DIR || home, ".claude.json"),
    fields: { type: "stdio" },
  },
  "claude-desktop": {
    ...mcp,
    title: "Claude Desktop",
    file: (machine) => join(packagedClaude(machine) ?? join(appData(machine), "Claude"), "claude_desktop_config.json"),
    detachAfterSeconds: UNDER_A_MINUTE,
  },
  cursor: {
    ...mcp,
    title: "Cursor",
    file: ({ home }) => join(home, ".cursor", "mcp.json"),
    fields: { type: "stdio" },
    detachAfterSeconds: UNDER_A_MINUTE,
  },
  vscode: {
    ...mcp,
    title: "VS Code",
    file: (machine) => join(appData(machine), "Code", "User", "mcp.json"),
    key: "servers",
    fields: { type: "stdio" },
  },
  codex: {
    ...mcp,
    title: "Codex",
    file: ({ env, home }) => join(env.CODEX_HOME || join(home, ".codex"), "config.toml"),
    format: "toml",
    key: "mcp_servers",
    detachAfterSeconds: UNDER_A_MINUTE,
  },
  gemini: {
    ...mcp,
    title: "Gemini CLI",
    file: ({ env, home }) => join(env.GEMINI_CLI_HOME || home, ".gemini", "settings.json"),
    detachAfterSeconds: UNDER_TEN_MINUTES,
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
