import { MODES } from "../evals/modes.ts";
import { RUN_STATES } from "../run/view.ts";
import { AUDIT_KINDS, DIMENSIONS } from "../store/ledger.ts";
import {
  adminList,
  choose,
  commaList,
  dollars,
  duration,
  each,
  type FlagReader,
  off,
  on,
  once,
  oneOf,
  pastTime,
  rate,
  share,
  spendLimits,
  text,
  times,
  wholeNumber,
} from "./flag-values.ts";

export interface Flag<T = unknown> {
  /** As commander writes it: `-c, --config-path <file>`. */
  readonly spec: string;
  readonly help: string;
  read(typed: string, flag: string, previous: T | undefined): T;
  /** Another spelling of the long name. */
  readonly alias?: string;
  /** Listed in the short help, and ahead of the groups in a command's own. */
  readonly common?: boolean;
  readonly hidden?: boolean;
  /** The value is a path from the workspace, or a URL. */
  readonly path?: boolean;
}

function flag<T>(spec: string, read: FlagReader<T>, help: string, more: Partial<Flag<T>> = {}): Flag<T> {
  return { spec, read, help, ...more };
}

const common = true;
const hidden = true;
const path = true;

// biome-ignore format: a table
const PLACES = {
  workspace: flag("--workspace <folder>", text, "work in this folder; other paths start there"),
  home: flag("--home <folder>", text, "the folder for state (<workspace>/.agent-serve)", { path }),
  noHome: flag("--no-home", on, "read and write nothing in that folder"),
  configPath: flag("-c, --config-path <file>", text, "agent-serve.yaml, or JSON with mcpServers", { path }),
};

// biome-ignore format: a table
const AGENTS = {
  agentCards: flag("--agent-cards <path>", each, "a card, folder, glob or repository", { alias: "--card", common, path }),
  cardTools: flag("--card-tool <path>", each, "cards for the main agent to call; repeatable", { path }),
  agents: flag("--agents <patterns>", commaList, 'publish only these agents: "review*,test*"'),
  trustCards: flag("--trust-cards", on, "a repository's cards may do all that yours may"),
  skipInvalid: flag("--skip-invalid", on, "skip broken cards, and report them"),
  model: flag("--model <model>", text, "the model, if a card names none", { alias: "--models", common }),
  forceModel: flag("--force-model <model>", text, "the model of every card"),
  instruction: flag("-i, --instruction <file>", text, "the system prompt of an agent with no card", { path }),
};

// biome-ignore format: a table
const UPSTREAMS = {
  urls: flag("--url <url>", each, "give an agent this MCP server; repeatable", { common }),
  npx: flag("--npx <command>", once, "give an agent this MCP server from npm", { common }),
  uvx: flag("--uvx <command>", once, "an MCP server from PyPI"),
  stdio: flag("--stdio <command>", once, "an MCP server that this command line starts"),
  servers: flag("--servers <names>", commaList, "MCP servers from the config"),
  auth: flag("--auth <token>", text, "a bearer token for every --url, or '$VARIABLE'"),
  clientMetadataUrl: flag("--client-metadata-url <url>", text, "the OAuth client ID document for every --url"),
  mcpProtocol: flag("--mcp-protocol <era>", oneOf("auto", "modern", "legacy"), "their protocol: auto (default), modern or legacy"),
  shareServers: flag("--share-servers", on, "all instances share one connection to each"),
};

// biome-ignore format: a table
const TOOLS = {
  shell: flag("-x, --shell", times, "let agents run commands; -xx adds --subagents", { common }),
  sandbox: flag("--sandbox", on, "a shell with no network and no writes outside"),
  noShell: flag("--no-shell", on, "no shell, whatever a card says"),
  allowWrite: flag("--allow-write", on, "let file tools change the workspace"),
  allowWeb: flag("--allow-web", on, "allow the tools web_fetch and web_search"),
  missingShellCwd: flag("--missing-shell-cwd <policy>", oneOf("ask", "create", "warn", "error"), "if a card's cwd is missing: warn, create, error"),
  skillsDir: flag("--skills-dir <folder>", text, "the folder of skills", { alias: "--skills", path }),
  subagents: flag("--subagents", on, "give agents the task tool"),
  noSubagents: flag("--no-subagents", on, "no task tool, whatever a card says"),
  subagentModel: flag("--subagent-model <model>", text, "the model of subagents"),
};

// biome-ignore format: a table
const SERVING = {
  transport: flag("--transport <name>", commaList, "http (default), stdio, acp, a2a or http,a2a", { common }),
  serve: flag("--serve [transport]", (typed) => [typed && typed !== "mcp" ? typed : "http"], "", { hidden }),
  host: flag("--host <address>", text, "the address to bind (127.0.0.1)", { common }),
  port: flag("--port <number>", wholeNumber(0, 65_535), "the port (8000); 0 takes a free one", { common }),
  instanceScope: flag("--instance-scope <scope>", oneOf("shared", "connection", "request"), "history: shared (default), connection or request", { common }),
  clientWorkspace: flag("--client-workspace", on, "stdio: agents work in the client's project"),
  publish: flag("--publish <how>", oneOf("all", "search"), "all (default), or search: two tools for all"),
  maxResultChars: flag("--max-result-chars <number>", wholeNumber(1, 500_000), "how long an answer Claude Code takes whole"),
  name: flag("--name <name>", text, "the server's name (agent-serve)"),
  idleTimeout: flag("--idle-timeout <seconds>", duration(), "release an idle instance after this long (1800)"),
  reload: flag("--reload", on, "reload on SIGHUP or the reload_agent_cards tool"),
  watch: flag("--watch", on, "reload when a card changes", { common }),
  console: flag("--no-console", off, "no web page at /"),
  noPermissions: flag("--no-permissions", on, "acp: ask only where a card has approve"),
  preferLocalShell: flag("--prefer-local-shell", on, "acp: run commands here, not in the editor"),
};

// biome-ignore format: a table
const STORE = {
  store: flag("--store <url>", text, "memory, sqlite:<file> or postgres://..."),
  record: flag("--record <level>", oneOf("content", "metadata", "off"), "what is kept of a run: content, metadata or off"),
  resume: flag("--resume", on, "go on with the last shared history"),
};

// biome-ignore format: a table
const RUNS = {
  retention: flag("--retention <days>", duration({ bareUnit: "d", mostDays: 36_500 }), "keep conversations and runs this long (7)"),
  auditRetention: flag("--audit-retention <days>", duration({ bareUnit: "d", mostDays: 36_500 }), "keep the audit log this long (365)"),
  conversations: flag("--conversations", on, "tools take and give a conversation_id"),
  detachAfter: flag("--detach-after <seconds>", duration({ zero: true }), "give a slower call a run id, and let it go on"),
  maxRuns: flag("--max-runs <number>", wholeNumber(1), "runs at once (256)"),
  maxQueued: flag("--max-queued <number>", wholeNumber(0), "runs that wait (1024)"),
  rateLimit: flag("--rate-limit <runs/period>", rate, "runs for each caller, such as 60/m"),
  spendLimit: flag("--spend-limit <usd/period>", spendLimits, "dollars for each caller: 5/day, 100/month"),
  drainTimeout: flag("--drain-timeout <seconds>", duration({ zero: true }), "how long SIGTERM waits for runs (25)"),
};

// biome-ignore format: a table
const HOSTING = {
  tokens: flag("--token <name:secret>", each, "a bearer token that may call; repeatable"),
  tokenFile: flag("--token-file <file>", text, "a file of such tokens, one on each line", { path }),
  oauthIssuer: flag("--oauth-issuer <url>", text, "accept this issuer's JWTs"),
  oauthAudience: flag("--oauth-audience <value>", text, "the audience that a JWT must name"),
  oauthClientId: flag("--oauth-client-id <id>", text, "the OAuth client for browser sign-in"),
  oauthGroupsClaim: flag("--oauth-groups-claim <claim>", commaList, "the claim whose groups or roles count as scopes"),
  admins: flag("--admins <names>", adminList, "who sees all runs, usage and the audit log"),
  allowAnonymous: flag("--allow-anonymous", on, "require no token on a public address"),
  publicUrl: flag("--public-url <url>", text, "the address that callers use"),
  allowedHosts: flag("--allowed-hosts <hosts>", commaList, "more Host headers to accept"),
  allowedOrigins: flag("--allowed-origins <origins>", commaList, "web pages that may call, with CORS"),
  trustProxy: flag("--trust-proxy [proxies]", (typed) => typed || "true", "believe X-Forwarded-*: all, hops or addresses"),
};

// biome-ignore format: a table
const OUTPUT = {
  quiet: flag("-q, --quiet", on, "log only warnings and errors"),
  verbose: flag("-v, --verbose", on, "log every step, and stack traces"),
  logFormat: flag("--log-format <format>", oneOf("text", "json"), "text (default on a terminal) or json"),
  logContent: flag("--log-content", on, "put messages and arguments in logs and traces"),
  color: flag("--color", on, "", { hidden }),
  noColor: flag("--no-color", on, "", { hidden }),
  noUpdateCheck: flag("--no-update-check", on, "", { hidden }),
};

/** Those of a single command. */
// biome-ignore format: a table
export const OWN = {
  json: flag("--json", on, "print JSON"),
  input: flag("--input <json>", text, "arguments for the agent's schema; - reads stdin"),
  attach: flag("--attach <file>", each, "a file for the model to read; repeatable"),
  outputDir: flag("--output-dir <folder>", text, "save the files of the result there"),
  all: flag("--all", on, "clear for every caller and workspace"),
  connect: flag("--connect", on, "also try upstream servers and keys"),
  format: flag("--format <format>", oneOf("table", "json", "openai"), "table (default), json or openai"),
  limit: flag("--limit <number>", wholeNumber(1), "how many to list (20)"),
  scope: flag("--scope <scope>", oneOf("user", "project"), "user (default), or project: the file in this folder"),
  agent: flag("--agent <name>", text, "list only this agent's"),
  state: flag("--state <state>", oneOf(...RUN_STATES), "list only those that are waiting, failed and so on"),
  since: flag("--since <time>", pastTime, "list only those since then, such as 2h or 2026-05-01"),
  principal: flag("--principal <name>", text, "list only this caller's"),
  search: flag("--search <text>", text, "list only those with this in the input or the answer"),
  step: flag("--step <id>", text, "show this step, with its whole input and output"),
  by: flag("--by <what>", (typed, flag) => [...new Set(commaList(typed, flag, undefined).map((name) => choose(name, flag, DIMENSIONS)))], "principal (default), agent, model or day; or several"),
  csv: flag("--csv", on, "print CSV"),
  kind: flag("--kind <kind>", oneOf(...AUDIT_KINDS), "list only run, tool, approval, refusal, reload or admin"),
  yes: flag("-y, --yes", on, "do not ask first"),
  mode: flag("--mode <mode>", oneOf(...MODES), "live (default), record, replay-tools or replay"),
  judge: flag("--judge <model>", text, "the model that decides llm-rubric"),
  filter: flag("--filter <text>", once, "only tests with this in their description"),
  repeat: flag("--repeat <number>", wholeNumber(1, 1000), "run each test this often, for a pass rate"),
  compare: flag("--compare <models>", commaList, "run the tests on each of these models"),
  baseline: flag("--baseline <file>", text, "say what changed since this output of --json"),
  threshold: flag("--threshold <rate>", share, "succeed at this pass rate, such as 0.9"),
  maxCost: flag("--max-cost <dollars>", dollars, "call no model once this is spent"),
  concurrency: flag("--concurrency <number>", wholeNumber(1, 256), "tests at once (4; 1 with --max-cost)"),
  junit: flag("--junit <file>", text, "write a JUnit report"),
  html: flag("--html <file>", text, "write a page that plots quality against cost"),
  packFormat: flag("--format <format>", oneOf("mcpb", "plugin"), "mcpb for Claude Desktop, or plugin for Claude Code"),
  output: flag("-o, --output <path>", text, "the bundle's file, or the plugin's folder"),
  include: flag("--include <path>", each, "a file or folder that no card names; repeatable"),
  print: flag("--print", on, "show the entry, and change nothing"),
};

export const GROUPS = {
  Agents: AGENTS,
  "Tools and MCP servers": { ...TOOLS, ...UPSTREAMS },
  "Config and folders": PLACES,
  Serving: SERVING,
  Store: STORE,
  "Runs and limits": RUNS,
  "Authentication and hosting": HOSTING,
  Logs: OUTPUT,
};

export type GroupName = keyof typeof GROUPS;

export const FLAGS = {
  ...PLACES,
  ...AGENTS,
  ...UPSTREAMS,
  ...TOOLS,
  ...SERVING,
  ...STORE,
  ...RUNS,
  ...HOSTING,
  ...OUTPUT,
  ...OWN,
};

export type FlagKey = keyof typeof FLAGS;

/** Only what was typed: defaults belong to whatever uses the value. */
export type Flags = { readonly [Key in FlagKey]?: ReturnType<(typeof FLAGS)[Key]["read"]> };

/** One flag as it stood on the command line. */
export interface GivenFlag {
  readonly key: FlagKey;
  readonly value: string | undefined;
}

export function longName(key: FlagKey): string {
  return /--[\w-]+/.exec(FLAGS[key].spec)?.[0] ?? key;
}
