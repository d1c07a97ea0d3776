import { messageOf, unknownAgent } from "../../base/errors.ts";
import type { Log } from "../../base/log.ts";
import { ANONYMOUS, type Harness, type RunRequest } from "../../harness/harness.ts";
import { textBlocks } from "../../messages/messages.ts";
import { logRuns } from "../../telemetry/log-runs.ts";
import { startTracing } from "../../telemetry/start-tracing.ts";
import type { Invocation } from "../invocation.ts";
import { openProject, projectOptions } from "../open-project.ts";
import { warnOfShell } from "../shell-warning.ts";
import { exitCodeOf } from "../signals.ts";
import { namedStore, withHarness } from "../with-harness.ts";
import { Keyboard } from "./keyboard.ts";
import { readAttachment, readInput } from "./read-input.ts";
import { takeTurn } from "./take-turn.ts";

type Agent = RunRequest["agent"];
type OpenKeyboard = (onInterrupt: () => void) => Keyboard;

export async function run(invocation: Invocation): Promise<number> {
  const { flags, log } = invocation;
  const startedIn = process.cwd();
  const project = await openProject(projectOptions(invocation), log);
  const content = flags.logContent === true;
  const tracing = await startTracing({ env: project.env, log, content });
  const logging = flags.verbose ? logRuns(log, { content, steps: true }) : undefined;
  const observers = [logging, tracing?.observe].filter((observer) => observer !== undefined);
  // Trying an agent out must not replace the history that a server would resume.
  const recordsOnly = !flags.store && !flags.resume;
  const stored = { store: namedStore(flags, project), recordsOnly, record: flags.record, resume: flags.resume };

  // With no home, a copy would end with this process.
  const copiesFiles = flags.outputDir === undefined && project.home !== undefined && stored.store !== "memory";
  if (flags.outputDir !== undefined) await (await import("./save-files.ts")).prepareOutputDir(flags.outputDir);

  // Opened only when needed, so that the command can run in the background.
  let opened: Keyboard | undefined;
  const keyboard: OpenKeyboard = (onInterrupt) => (opened ??= new Keyboard(onInterrupt));
  const options = { project, log: abovePrompt(log, () => opened), ...stored, observers, copiesFiles };

  return withHarness(options, async (harness) => {
    warnOfShell(project, log, { remote: false });
    // Before the agents are looked at, since a harness app names its own when it starts.
    await harness.start();
    const { agent, words } = findAgent(harness, invocation);
    const attached = await Promise.all((flags.attach ?? []).map((given) => readAttachment(given, startedIn, project)));
    const sent = await readInput(words, flags.input, attached);
    return sent
      ? callOnce(harness, invocation, { agent, ...sent }, keyboard)
      : chat(harness, invocation, agent, keyboard);
  }).finally(() => {
    opened?.close();
    return tracing?.close();
  });
}

function abovePrompt(log: Log, keyboard: () => Keyboard | undefined): Log {
  const at =
    (level: keyof Log): Log["info"] =>
    (message, fields) => {
      const print = (): void => log[level](message, fields);
      const opened = keyboard();
      return opened ? opened.above(print) : print();
    };
  return { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error") };
}

/** A first operand that is no agent's name is a mistake if it looks like one, unless the program is the agent. */
function findAgent(
  harness: Harness,
  { operands, definitions }: Invocation,
): { agent?: string; words: readonly string[] } {
  const [first, ...words] = operands;
  const names = harness.agents(ANONYMOUS).map(({ name }) => name);
  if (first !== undefined && names.includes(first)) return { agent: first, words };
  if (first === undefined || definitions || /\s|^-$/.test(first)) return { words: operands };
  throw unknownAgent(first, names);
}

async function callOnce(
  harness: Harness,
  invocation: Invocation,
  request: Pick<RunRequest, "agent" | "input" | "attachments">,
  open: OpenKeyboard,
): Promise<number> {
  const interrupt = new AbortController();
  const instance = { isChat: invocation.flags.resume };
  const keyboard = process.stdin.isTTY ? () => open(() => interrupt.abort()) : undefined;
  const { state } = await takeTurn(harness, invocation, { ...request, instance, keyboard, signal: interrupt.signal });
  if (interrupt.signal.aborted) return exitCodeOf("SIGINT");
  return state === "completed" ? 0 : 1;
}

async function chat(harness: Harness, invocation: Invocation, agent: Agent, open: OpenKeyboard): Promise<number> {
  const { log } = invocation;
  let turn: AbortController | undefined;
  const keyboard: Keyboard = open(() => (turn ? turn.abort() : keyboard.close()));
  const name = agent ?? harness.agents(ANONYMOUS).find(({ isDefault }) => isDefault)?.name;
  log.info(`Chatting with ${name}. Ctrl-C stops an answer, and Ctrl-D leaves.`);
  for (;;) {
    const message = await keyboard.message("> ");
    if (message === undefined) return 0;
    if (!message.trim()) continue;
    turn = new AbortController();
    const input = { content: textBlocks(message) };
    const call = { agent, input, instance: { isChat: true }, keyboard: () => keyboard, signal: turn.signal };
    await takeTurn(harness, invocation, call).catch((error: unknown) => log.error(messageOf(error)));
    turn = undefined;
  }
}
