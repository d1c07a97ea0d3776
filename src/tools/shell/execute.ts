import { stripVTControlCharacters } from "node:util";
import type { PlainCard, Rule } from "../../project/cards/card.ts";
import { resolvePath } from "../../project/files/files.ts";
import type { Project } from "../../project/project.ts";
import { childEnvironment } from "../process/child-environment.ts";
import type { Tool, ToolContext, ToolResult } from "../tool.ts";
import { objectSchema, refusal, textResult } from "../tool-parts.ts";
import { requireWorkspace } from "../workspace.ts";
import { endWithin, type Job, lentJob, localJob } from "./job.ts";
import { Jobs } from "./jobs.ts";
import type { Ruling } from "./judge-command.ts";
import type { Sandbox } from "./sandbox.ts";
import { chooseShell } from "./shell-program.ts";

const MOST_SECONDS = 600;
const LONGEST_TIMER_SECONDS = 2_000_000;
/** Windows allows 32,767 for the whole command line. */
const MOST_COMMAND_CHARS = 30_000;
const POLL_SECONDS = 1;

interface Arguments {
  readonly command?: string;
  readonly timeout_seconds?: number;
  readonly background?: boolean;
  readonly process_id?: string;
  readonly stop?: boolean;
}

/** One tool also polls and stops, so that `approve` and `excluded_tools` have one name for the whole shell. */
export function executeTool(card: PlainCard, project: Project, sandbox: Sandbox | undefined): Tool {
  const { outputByteLimit } = project.config.shell;
  const timeoutSeconds = Math.min(project.config.shell.timeoutSeconds, LONGEST_TIMER_SECONDS);
  const env = childEnvironment(project.env, { NO_COLOR: "1", TERM: "dumb", PAGER: "cat", GIT_TERMINAL_PROMPT: "0" });
  const shell = chooseShell(env.PATH);

  const { commandRules = [] } = card;
  const limits = describeRules(commandRules);
  const judge = async (command: string): Promise<Ruling> =>
    commandRules.length === 0
      ? { effect: "allow" }
      : (await import("./judge-command.ts")).judgeCommand(command, commandRules);

  const start = async (command: string, context: ToolContext): Promise<Job> => {
    if (command.includes("\0")) throw refusal("A command cannot hold a NUL character.");
    const { host } = context;
    const ruling = await judge(command);
    if (ruling.effect === "deny") throw refusal(`Nothing was run: ${ruling.reason}.`, limits);
    const workspace = requireWorkspace(context, project);
    const launch = {
      command: shell.program,
      args: shell.args(command),
      cwd: resolvePath(workspace, card.cwd ?? "."),
      env,
    };
    if (sandbox) return sandbox.start({ ...launch, isReadOnly: card.hasReadOnlyShell }, workspace, outputByteLimit);
    return host?.execute ? lentJob(host.execute, launch, outputByteLimit) : localJob(launch, outputByteLimit);
  };

  const run = async (command: string, args: Arguments, jobs: Jobs, context: ToolContext): Promise<ToolResult> => {
    const { id, job } = await jobs.start(() => start(command, context));
    const seconds = args.background ? POLL_SECONDS : args.timeout_seconds || timeoutSeconds;
    const ending = await endWithin(job.ended, seconds, context.signal);
    if (!ending && args.background && !context.signal.aborted) return report(job, stillRunning(id));
    await jobs.end(id);
    context.signal.throwIfAborted();
    if (ending) return report(job, ending.summary, ending.failed);
    return report(job, `Timed out after ${seconds} s and was stopped. Set timeout_seconds or background.`, true);
  };

  return {
    name: "execute",
    description:
      `Run a ${shell.name} command${sandbox ? " in a sandbox with no network" : ""}. Each call is a new shell. ` +
      "For a server or a long job set background, then pass only process_id to get new output, or add stop." +
      (card.hasReadOnlyShell ? " The workspace is read-only." : "") +
      (limits && ` ${limits}`),
    inputSchema: objectSchema({
      command: { type: "string", maxLength: MOST_COMMAND_CHARS },
      timeout_seconds: { type: "number", minimum: 0, maximum: Math.max(MOST_SECONDS, timeoutSeconds) },
      background: { type: "boolean" },
      process_id: { type: "string" },
      stop: { type: "boolean" },
    }),
    source: "builtin",
    annotations: { readOnlyHint: false, destructiveHint: true, idempotentHint: false, openWorldHint: !sandbox },
    async call(args: Arguments, context) {
      context.signal.throwIfAborted();
      const jobs = context.instance.own(Jobs, () => new Jobs());
      if (args.command) return run(args.command, args, jobs, context);
      if (args.process_id) return poll(args.process_id, args, jobs, context.signal);
      throw refusal("Give a command, or the process_id of a background command.");
    },
  };
}

function describeRules(lists: PlainCard["commandRules"]): string {
  const quoted = (rules: readonly Rule[]): string => rules.map(({ pattern }) => `\`${pattern}\``).join(", ");
  const sentences = lists.flatMap((rules) => {
    const denied = rules.filter(({ effect }) => effect === "deny");
    if (denied.length === 0) return [];
    const others = rules.filter(({ effect }) => effect !== "deny");
    return denied.some(({ pattern }) => pattern === "*")
      ? `Only these may run: ${quoted(others)}.`
      : `These may not run: ${quoted(denied)}.`;
  });
  return sentences.length > 0 ? `${sentences.join(" ")} Use no variable, substitution or redirection.` : "";
}

async function poll(id: string, args: Arguments, jobs: Jobs, signal: AbortSignal): Promise<ToolResult> {
  const job = jobs.get(id);
  const ending = await endWithin(job.ended, args.stop ? 0 : (args.timeout_seconds ?? POLL_SECONDS), signal);
  signal.throwIfAborted();
  if (!ending && !args.stop) return report(job, stillRunning(id));
  await jobs.end(id);
  return report(job, ending?.summary ?? "Stopped.", ending?.failed);
}

function stillRunning(id: string): string {
  return `Still running, with process_id ${id}.`;
}

function report(job: Job, summary: string, failed = false): ToolResult {
  const output = stripVTControlCharacters(job.output.take()).trimEnd();
  return textResult(`${output}${output && "\n"}[${summary}]`, failed);
}
