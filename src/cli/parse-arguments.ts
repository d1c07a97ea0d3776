import { existsSync } from "node:fs";
import { basename, extname } from "node:path";
import { Command, CommanderError, Help, Option } from "commander";
import { choiceHint } from "../base/errors.ts";
import { VERSION } from "../base/version.ts";
import { COMMANDS, type CommandName, type CommandRow } from "./commands.ts";
import { usageError } from "./flag-values.ts";
import { FLAGS, type Flag, type FlagKey, type Flags, type GivenFlag, GROUPS, longName } from "./flags.ts";

export interface CommandLine {
  /** Unset when none was named. */
  readonly command: CommandName | undefined;
  readonly operands: readonly string[];
  readonly typed: readonly GivenFlag[];
}

const FIRST_STEPS = ["init", 'run assistant "Hello"', "install claude-code", "--agent-cards .claude/agents --watch"];
const OPERAND_ERRORS = ["commander.missingArgument", "commander.excessArguments"];

/** Gives nothing when the help or the version was asked for, and has been printed. */
export function parseArguments(argv: readonly string[], agentsInCode?: readonly string[]): CommandLine | undefined {
  const inCode = agentsInCode !== undefined;
  refuseExpandedGlob(argv);
  const typed: GivenFlag[] = [];
  let parsed: CommandLine | undefined;

  const program = new Command("agent-serve")
    .description("Serve markdown AgentCards as an MCP server: one file, one agent, one tool.")
    .usage("[command] [flags]")
    .helpOption("-h, --help", "print this help")
    .helpCommand("help [command]", "list every flag of a command")
    .enablePositionalOptions()
    .allowExcessArguments()
    .exitOverride()
    .configureOutput({ outputError() {} })
    .action(() => {
      parsed = { command: undefined, operands: program.args, typed };
    });

  for (const [name, row] of Object.entries(COMMANDS) as [CommandName, CommandRow][]) {
    const isMeant = (): boolean =>
      !agentsInCode?.includes(name) && !!row.inCodeBefore?.(argv.slice(argv.indexOf(name) + 1));
    if (inCode && row.inCodeBefore && !isMeant()) continue;
    const command = program.command(`${name} ${row.operands}`).description(row.summary);
    command.addHelpOption(new Option("-h, --help").hideHelp());
    // `serve a2a` names a transport.
    command.allowExcessArguments(name === "serve").usage(`${row.operands} [flags]`.trim());
    if (row.note) command.addHelpText("after", `\n${row.note}`);
    command.addHelpText("after", examples(row.examples)).action(() => {
      const known = new Set(flagsOf(row).map(({ key }) => key));
      const foreign = typed.find(({ key }) => !known.has(key));
      if (foreign) throw usageError(longName(foreign.key), `"${name}" has no such flag.`);
      parsed = { command: name, operands: command.args, typed };
    });
    // The flags of all the commands together would be a cost to every start.
    if (argv.includes(name)) addFlags(command, commonFirst(flagsOf(row)), typed);
  }

  // The flags of `serve` may also stand before any command.
  addFlags(program, flagsOf({ ...COMMANDS.serve, own: inCode ? COMMANDS.run.own : [] }), typed);
  program.version(VERSION, "--version", "print the version");
  program
    .configureHelp(shortHelp())
    .addHelpText("after", `${examples(FIRST_STEPS)}\n\nEvery flag: agent-serve serve --help`);

  try {
    program.parse(argv, { from: "user" });
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    if (error.exitCode === 0) return undefined;
    refuseStrayWord();
    const name = program.args[0] ?? "";
    const row = Object.hasOwn(COMMANDS, name) ? COMMANDS[name as CommandName] : undefined;
    const note = OPERAND_ERRORS.includes(error.code) ? row?.note : undefined;
    throw usageError(undefined, reworded(error), note ?? `See agent-serve ${row ? `${name} ` : ""}--help.`);
  }
  refuseStrayWord();
  return parsed;

  /** In a program of the user's own, a word is a message. */
  function refuseStrayWord(): void {
    const [word = "help"] = program.args;
    const commands = [...Object.keys(COMMANDS), "help"];
    if (inCode || word.startsWith("-") || commands.includes(word)) return;
    const hint = /[./\\]/.test(word) ? `Did you mean "--agent-cards ${word}"?` : choiceHint(word, commands);
    throw usageError(undefined, `"${word}" is not a command.`, hint);
  }
}

/** A shell turns `agents/*.md` into several words, and `run` would send all but the first as its message. */
function refuseExpandedGlob(argv: readonly string[]): void {
  for (const [at, flag] of argv.entries()) {
    const [first = "", next = ""] = argv.slice(at + 1, at + 3);
    if (!["--agent-cards", "--card", "--card-tool"].includes(flag) || first === next) continue;
    const isAlike = extname(first) ? extname(first) === extname(next) : basename(first) === basename(next);
    if (!isAlike || !/[./\\]/.test(next) || !existsSync(next)) continue;
    throw usageError(flag, `It takes one path, and "${next}" follows.`, "Put a glob in quotes, or repeat the flag.");
  }
}

interface ListedFlag {
  readonly key: FlagKey;
  readonly heading: string;
}

function flagsOf(row: CommandRow): ListedFlag[] {
  return [
    ...(row.own ?? []).map((key) => ({ key, heading: "Options" })),
    ...row.groups.flatMap((heading) => (Object.keys(GROUPS[heading]) as FlagKey[]).map((key) => ({ key, heading }))),
  ];
}

function commonFirst(flags: readonly ListedFlag[]): ListedFlag[] {
  const isCommon = ({ key, heading }: ListedFlag): boolean => heading === "Options" || "common" in FLAGS[key];
  return [
    ...flags.filter(isCommon).map(({ key }) => ({ key, heading: "Common flags" })),
    ...flags.filter((flag) => !isCommon(flag)),
  ];
}

/** Flags are noted as they come, because commander would fold `--shell` and `--no-shell` into one value. */
function addFlags(command: Command, flags: readonly ListedFlag[], typed: GivenFlag[]): void {
  for (const { key, heading } of flags) {
    const { spec, help, alias, hidden = false }: Flag = FLAGS[key];
    const options = [new Option(spec, alias ? `${help} (or ${alias})` : help).hideHelp(hidden)];
    if (alias) options.push(new Option(`${alias} <value>`).hideHelp());
    for (const option of options) {
      command.addOption(option.helpGroup(`${heading}:`));
      command.on(`option:${option.name()}`, (value?: string | null) => typed.push({ key, value: value ?? undefined }));
    }
  }
}

/** Rare flags are left out of the page but not hidden, since commander suggests only visible ones. */
function shortHelp(): Partial<Help> {
  const rare = new Set(Object.values<Flag>(FLAGS).flatMap((flag) => (flag.common ? [] : [flag.spec])));
  return {
    // Further operands would widen the column until the summaries wrap.
    subcommandTerm: (command) =>
      `${command.name()} ${COMMANDS[command.name() as CommandName]?.operands ?? "[command]"}`
        .split(" ")
        .slice(0, 3)
        .join(" "),
    formatHelp(command, helper) {
      const [usage, description, ...lists] = new Help().formatHelp.call(helper, command, helper).trim().split("\n\n");
      // Commander puts the commands last.
      const more = Object.entries(COMMANDS).flatMap(([name, row]) => (row.forHosts ? name : []));
      return `${[usage, description, `${lists.pop()}\n  For hosting a team: ${more.join(", ")}`, ...lists].join("\n\n")}\n`;
    },
    groupItems(all, visible, groupOf) {
      const shown = visible.filter(
        (item) => !(item instanceof Option ? rare.has(item.flags) : COMMANDS[item.name() as CommandName]?.forHosts),
      );
      return new Help().groupItems(all, shown, groupOf);
    },
  };
}

function examples(lines: readonly string[]): string {
  return `\nExamples:\n${lines.map((line) => `  agent-serve ${line}`).join("\n")}`;
}

function reworded(error: CommanderError): string {
  if (error.code === "commander.help") return "There is no such command.";
  // The value of a mistyped flag may be a secret.
  const [problem = "", suggestion] = error.message
    .replace(/^error: /, "")
    .replace(/('--[\w-]+)=.*'/, "$1'")
    .split("\n");
  const sentence = `${problem.charAt(0).toUpperCase()}${problem.slice(1).replace(/\.?$/, ".")}`;
  return suggestion ? `${sentence} ${suggestion.slice(1, -1)}` : sentence;
}

/** Conflicts among the options of a project are found when it loads. */
const CONFLICTS: readonly (readonly [FlagKey, FlagKey])[] = [
  ["home", "noHome"],
  ["shell", "noShell"],
  ["subagents", "noSubagents"],
  ["transport", "serve"],
  ["quiet", "verbose"],
];

export function readFlags(typed: readonly GivenFlag[]): Flags {
  const flags: Record<string, unknown> = {};
  for (const { key, value } of typed) {
    const flag: Flag = FLAGS[key];
    flags[key] = flag.read(value ?? "", longName(key), flags[key]);
  }
  for (const [one, other] of CONFLICTS) {
    if (one in flags && other in flags) throw usageError(longName(one), `It cannot be used with ${longName(other)}.`);
  }
  return flags;
}
