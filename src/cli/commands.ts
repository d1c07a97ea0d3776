import { existsSync } from "node:fs";
import { isRepository } from "../project/files/files.ts";
import { type FlagKey, GROUPS, type GroupName } from "./flags.ts";
import type { Invocation } from "./invocation.ts";

export interface CommandRow {
  readonly operands: string;
  readonly summary: string;
  /** The short help gives only its name. */
  readonly forHosts?: boolean;
  /** Said in its help, and when it gets the wrong number of operands. */
  readonly note?: string;
  readonly own?: readonly FlagKey[];
  /**
   * In a program of the user's own, a first word may be an agent or a message. There, this is a command only if no
   * agent has its name, and this says so of the words after it.
   */
  readonly inCodeBefore?: (words: readonly string[]) => boolean;
  readonly groups: readonly GroupName[];
  readonly examples: readonly string[];
  readonly load: () => Promise<(invocation: Invocation) => Promise<number>>;
}

const ALL = Object.keys(GROUPS) as GroupName[];
const PROJECT: GroupName[] = ["Agents", "Tools and MCP servers", "Config and folders", "Logs"];
const STORED: GroupName[] = ["Store", "Config and folders", "Logs"];

const CLIENTS_NOTE = "The clients are claude-code, claude-desktop, cursor, vscode, codex, gemini and zed.";

function anyOf(...choices: string[]): CommandRow["inCodeBefore"] {
  return ([next = ""]) => choices.includes(next);
}

const ROWS = {
  serve: {
    operands: "",
    summary: "publish each card as an MCP tool (the default)",
    groups: ALL,
    examples: ["--agent-cards agents --watch", "--npx @playwright/mcp -i tester.md --transport stdio"],
    load: async () => (await import("./serve/serve.ts")).serve,
  },
  run: {
    operands: "[agent] [message...]",
    summary: "call one agent; with no message, chat",
    own: ["input", "attach", "outputDir", "json"],
    groups: [...PROJECT, "Store"],
    examples: [
      'run assistant "What is MCP?"',
      `run weather --input '{"location":"Oslo"}'`,
      'run editor "Fix:" - <a.txt',
      'run reader "Sum it up" --attach bill.pdf',
    ],
    load: async () => (await import("./terminal/run.ts")).run,
  },
  eval: {
    operands: "[files...]",
    summary: "test the cards, live or from recordings",
    note: 'With no files or folders named, it reads evals/*.yaml. "eval add <id>" makes a test of a run.',
    own: [
      "mode",
      "judge",
      "filter",
      "repeat",
      "compare",
      "baseline",
      "threshold",
      "maxCost",
      "concurrency",
      "json",
      "junit",
      "html",
    ],
    groups: [...PROJECT, "Store"],
    examples: [
      "eval --mode record --judge sonnet",
      "eval --mode replay",
      "eval --compare haiku,sonnet --repeat 5",
      "eval add <id>",
    ],
    inCodeBefore: ([next = "evals", id = ""]) =>
      next === "add" ? id.startsWith("run_") : existsSync(next.startsWith("-") ? "evals" : next),
    load: async () => (await import("./eval/eval.ts")).evaluate,
  },
  check: {
    operands: "",
    summary: "find mistakes in cards and config",
    note: "Name the cards with --agent-cards. Only --connect loads their modules.",
    own: ["json", "connect"],
    groups: ALL,
    examples: ["check --agent-cards agents --connect"],
    load: async () => (await import("./check.ts")).check,
  },
  tools: {
    operands: "[agent]",
    summary: "show the tools that a model sees, and their cost",
    own: ["format"],
    groups: PROJECT,
    examples: ["tools researcher --agent-cards agents --format openai"],
    load: async () => (await import("./tools.ts")).tools,
  },
  runs: {
    operands: "[action] [id] [question]",
    summary: "list, show, replay, cancel, approve or deny runs",
    own: ["json", "limit", "agent", "state", "since", "principal", "search", "step"],
    groups: ["Store", ...PROJECT],
    examples: ["runs --state failed --since 1d", "runs show <id> --step 0.m0", "runs replay <id>", "runs approve <id>"],
    load: async () => (await import("./runs.ts")).runs,
  },
  memory: {
    operands: "[action] [agent] [file]",
    summary: "list, show or clear what agents remember",
    inCodeBefore: anyOf("list", "show", "clear"),
    own: ["json", "agent", "principal", "all"],
    groups: [...PROJECT, "Store"],
    examples: ["memory list", "memory show assistant", "memory clear assistant --principal ann"],
    load: async () => (await import("./memory.ts")).memory,
  },
  usage: {
    operands: "",
    summary: "add up runs, tokens and cost",
    forHosts: true,
    inCodeBefore: anyOf("--by"),
    own: ["by", "json", "csv", "since", "principal", "agent"],
    groups: STORED,
    examples: ["usage --by principal --since 30d", "usage --by day,model --csv"],
    load: async () => (await import("./usage.ts")).usage,
  },
  audit: {
    operands: "",
    summary: "print who ran, called and approved what",
    forHosts: true,
    inCodeBefore: anyOf("--principal", "--agent", "--since", "--kind"),
    own: ["json", "principal", "agent", "since", "kind"],
    groups: STORED,
    examples: ["audit --principal ann --since 7d", "audit --kind approval --json"],
    load: async () => (await import("./audit.ts")).audit,
  },
  token: {
    operands: "[action] [name] [scopes...]",
    summary: "create, list or revoke callers' tokens",
    forHosts: true,
    inCodeBefore: anyOf(),
    own: ["tokenFile"],
    groups: ["Config and folders", "Logs"],
    examples: ["token create ann", "token create fay finance:approve --token-file tokens.txt", "token revoke ann"],
    load: async () => (await import("./token.ts")).token,
  },
  principals: {
    operands: "<action> <name>",
    summary: "export or erase all that is stored of a caller",
    forHosts: true,
    note: "Write export or erase, then a name such as ann or oauth:<subject>.",
    inCodeBefore: anyOf("export", "erase"),
    own: ["json", "yes"],
    groups: STORED,
    examples: ["principals export ann >ann.json", "principals erase ann"],
    load: async () => (await import("./principals.ts")).principals,
  },
  login: {
    operands: "<server>",
    summary: "sign in to an upstream server",
    groups: PROJECT,
    examples: ["login linear"],
    load: async () => (await import("./login.ts")).signIn,
  },
  init: {
    operands: "[folder]",
    summary: "write a first card, a config and a test",
    groups: [],
    examples: ["init my-agents"],
    load: async () => (await import("./init.ts")).init,
  },
  install: {
    operands: "<client>",
    summary: "add this server to Claude, Cursor, VS Code...",
    note: CLIENTS_NOTE,
    own: ["scope", "print"],
    groups: ALL.filter((group) => group !== "Authentication and hosting"),
    examples: [
      "install claude-code --agent-cards agents",
      "install codex --name reviewers --print",
      "install vscode --scope project",
    ],
    load: async () => (await import("./install/install.ts")).install,
  },
  uninstall: {
    operands: "<client>",
    summary: "remove this server from a client",
    note: CLIENTS_NOTE,
    own: ["scope"],
    groups: ALL.filter((group) => group !== "Authentication and hosting"),
    examples: ["uninstall claude-code", "uninstall codex --name reviewers"],
    load: async () => (await import("./install/install.ts")).uninstall,
  },
  pack: {
    operands: "",
    summary: "make a Claude Desktop bundle, or a plugin",
    inCodeBefore: anyOf("--format"),
    own: [
      "packFormat",
      "output",
      "include",
      "name",
      "publish",
      "maxResultChars",
      "conversations",
      "detachAfter",
      "instanceScope",
      "record",
    ],
    groups: PROJECT,
    examples: [
      "pack --format mcpb -o team.mcpb",
      "pack --format plugin -o team-plugin --agent-cards agents --allow-write",
    ],
    load: async () => (await import("./pack/pack.ts")).pack,
  },
  update: {
    operands: "[sources...]",
    summary: "fetch newer cards from their repository",
    note: "With none named, it updates every repository that the home has a pin for.",
    inCodeBefore: ([next = ""]) => isRepository(next),
    groups: PROJECT,
    examples: ["update", "update github:acme/agents"],
    load: async () => (await import("./update.ts")).update,
  },
} satisfies Record<string, CommandRow>;

export type CommandName = keyof typeof ROWS;

export const COMMANDS: Readonly<Record<CommandName, CommandRow>> = ROWS;
