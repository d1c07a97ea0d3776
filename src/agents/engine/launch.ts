import { writeFile } from "node:fs/promises";
import { delimiter, join, sep } from "node:path";
import type { ToolCallUpdate } from "@agentclientprotocol/sdk/unstable";
import { AgentServeError } from "../../base/errors.ts";
import { isJsonObject, type JsonObject, parseJson } from "../../base/json.ts";
import type { BuiltinTool } from "../../project/cards/card.ts";
import type { Env } from "../../project/config/config.ts";
import { KNOWN_ENGINES } from "../../project/config/engines.ts";
import type { Project } from "../../project/project.ts";
import { childEnvironment } from "../../tools/process/child-environment.ts";
import type { Launch } from "../../tools/process/process-tree.ts";
import { LENT_SERVER } from "./lent-tools.ts";

/** What an engine may do with tools of its own. */
export interface Allowance {
  readonly tools: readonly BuiltinTool[];
  /** Any command, with no rule to check and nobody to ask. */
  readonly runsFreely: boolean;
}

/** What makes a known engine ask before it acts, whatever the user's settings allow it. */
interface Restriction {
  readonly args?: readonly string[];
  readonly env?: Readonly<Record<string, string>>;
  /** The `_meta` of `session/new`. */
  readonly meta?: JsonObject;
  /** The session's mode. */
  readonly mode: string;
  /** For an engine that may go on without lent tools, saying nothing: how to mend that. */
  readonly withoutTools?: string;
  /** Why a request of this engine cannot be judged by what it says. */
  readonly objection?: (action: ToolCallUpdate) => string | undefined;
}

type Restrict = (
  allowance: Allowance,
  env: Env,
  tempFolder: () => Promise<string>,
) => Restriction | Promise<Restriction>;

const CLAUDE_TOOLS: Partial<Record<BuiltinTool, readonly string[]>> = {
  read_file: ["Read"],
  grep: ["Grep", "Glob"],
  write_file: ["Write"],
  edit_file: ["Edit", "NotebookEdit"],
  execute: ["Bash"],
  web_fetch: ["WebFetch"],
  web_search: ["WebSearch"],
};

/** A request to search names only the folder. */
const CLAUDE_UNSEARCHED = [".env", ".env.local", "*.secrets.yaml", ".agent-serve/**"].map((name) => `Read(**/${name})`);

function geminiPolicy({ tools }: Allowance): string {
  // A subagent's requests would not reach us, and a search of the web has the same kind as one of files.
  const denied = ["invoke_agent", "enter_plan_mode", ...(tools.includes("web_search") ? [] : ["google_web_search"])];
  return `[[rule]]
toolName = "*"
decision = "ask_user"
priority = 998

[[rule]]
toolName = ${JSON.stringify(denied)}
decision = "deny"
priority = 999
`;
}

const RESTRICTIONS: Readonly<Record<string, Restrict>> = {
  claude({ tools }) {
    const options = {
      tools: tools.flatMap((tool) => CLAUDE_TOOLS[tool] ?? []),
      // An `ask` rule beats an `allow` rule of the user's.
      settings: {
        permissions: {
          deny: CLAUDE_UNSEARCHED,
          ask: Object.values(CLAUDE_TOOLS).flat(),
          allow: [`mcp__${LENT_SERVER}`],
        },
        sandbox: { autoAllowBashIfSandboxed: false },
      },
      // A project's settings can name hooks, which are commands.
      settingSources: ["user"],
      strictMcpConfig: true,
      allowDangerouslySkipPermissions: false,
      // Or "@file" in a caller's text would attach that file.
      verbatimPrompts: true,
      persistSession: false,
      promptSuggestions: false,
    };
    return { mode: "default", meta: { claudeCode: { options } } };
  },

  codex({ tools, runsFreely }, env) {
    const own = objectIn(env.CODEX_CONFIG);
    // Codex does not ask before it searches the web, looks at an image, or runs a command in its read-only sandbox.
    const features = { ...Object(own.features), multi_agent: false, apps: false, view_image: false };
    const config = {
      ...own,
      features: { ...features, ...(!runsFreely && { shell_tool: false }) },
      ...(!tools.includes("web_search") && { web_search: "disabled" }),
    };
    return {
      mode: "read-only",
      env: { INITIAL_AGENT_MODE: "read-only", CODEX_CONFIG: JSON.stringify(config) },
      objection: undiffed,
    };
  },

  async gemini(allowance, _env, tempFolder) {
    const policy = join(await tempFolder(), "ask.toml");
    await writeFile(policy, geminiPolicy(allowance));
    const args = ["--approval-mode", "default", "--policy", policy, "--allowed-mcp-server-names", LENT_SERVER];
    return { mode: "default", args, withoutTools: "Run `gemini` in the workspace once, and trust the folder." };
  },

  opencode(_allowance, env) {
    const own = objectIn(env.OPENCODE_CONFIG_CONTENT);
    // An agent's rules come after the user's. A subagent would go by its own.
    const permission = { "*": "ask", task: "deny", question: "deny", [`${LENT_SERVER}_*`]: "allow" };
    const agent = { ...Object(own.agent), [LENT_SERVER]: { mode: "primary", permission } };
    const experimental = { ...Object(own.experimental), continue_loop_on_deny: true };
    const config = JSON.stringify({ ...own, agent, experimental, default_agent: LENT_SERVER });
    return { mode: LENT_SERVER, env: { OPENCODE_CONFIG_CONTENT: config, OPENCODE_DISABLE_PROJECT_CONFIG: "1" } };
  },
};

/** Codex names the place to which it moves a file only in the diff, and leaves out a diff that is too large. */
function undiffed({ kind, content, locations }: ToolCallUpdate): string | undefined {
  const diffed = new Set(content?.flatMap((part) => (part.type === "diff" ? part.path : [])));
  return kind === "edit" && diffed.size < (locations?.length ?? 0)
    ? "The change is too large to check. Make it in parts."
    : undefined;
}

export interface EngineLaunch
  extends Launch,
    Partial<Pick<Restriction, "meta" | "mode" | "withoutTools" | "objection">> {}

export async function launchOf(
  name: string,
  allowance: Allowance,
  project: Project,
  tempFolder: () => Promise<string>,
): Promise<EngineLaunch> {
  const { acpAgents } = project.config;
  const own = Object.hasOwn(acpAgents, name) ? acpAgents[name] : undefined;
  const known = KNOWN_ENGINES.get(name);
  const { command = "", args = [] } = own ?? known ?? {};
  const env = childEnvironment(project.env, { ...(known && usersVariables()), ...own?.env });

  // PATH is the one variable that every engine passes on to its MCP servers, of which this program may be one.
  const mark = `${sep}agent-serve-engine${sep}${name}`;
  if (project.env.PATH?.split(delimiter).includes(mark)) {
    const reason = `This server was started by the engine "${name}", which would call itself without end.`;
    throw new AgentServeError("limit_reached", reason, { hint: "Give the card another model." });
  }
  const restriction = known && (await RESTRICTIONS[name]?.(allowance, env, tempFolder));
  return {
    ...restriction,
    command,
    args: [...args, ...(restriction?.args ?? [])],
    env: { ...env, ...restriction?.env, PATH: `${env.PATH}${delimiter}${mark}` },
  };
}

/** As in the user's own shell: nothing of `.env`, and none of this server's settings. */
function usersVariables(): Record<string, string> {
  const isTheirs = (name: string): boolean => !/^(AGENT_SERVE_|FAST_AGENT_|PATH$)/i.test(name);
  const entries = Object.entries(process.env);
  return Object.fromEntries(entries.flatMap(([name, value]) => (value && isTheirs(name) ? [[name, value]] : [])));
}

function objectIn(json: string | undefined): JsonObject {
  const value = parseJson(json ?? "");
  return isJsonObject(value) ? value : {};
}
