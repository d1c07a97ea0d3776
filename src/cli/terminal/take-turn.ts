import { hasCode, messageOf } from "../../base/errors.ts";
import { ANONYMOUS, type Answer, type Harness, type RunRequest } from "../../harness/harness.ts";
import { needsApprover, type Question, type RunResult } from "../../run/record.ts";
import type { Invocation } from "../invocation.ts";
import { askPerson, describeQuestion } from "./ask-person.ts";
import type { Keyboard } from "./keyboard.ts";
import { showRun } from "./show-run.ts";

export interface TerminalCall extends Pick<RunRequest, "agent" | "input" | "attachments" | "instance"> {
  readonly signal: AbortSignal;
  /** Unset when there is no terminal. */
  readonly keyboard: (() => Keyboard) | undefined;
}

const principal = ANONYMOUS;

/** One run, shown as it goes. Its questions are put to the person one at a time. */
export async function takeTurn(harness: Harness, invocation: Invocation, call: TerminalCall): Promise<RunResult> {
  const { log } = invocation;
  const { agent, input, attachments, instance, signal, keyboard } = call;
  const display = showRun(invocation);
  const open = new Map<string, AbortController>();
  let asking = Promise.resolve();

  async function answerOf(question: Question, over: AbortSignal): Promise<Answer> {
    if (keyboard) return askPerson(question, (text) => keyboard().ask(text, over));
    log.warn(`Declined, as there is no terminal to ask on: ${describeQuestion(question)}`);
    return { action: "decline" };
  }

  async function settle(question: Question, over: AbortSignal): Promise<void> {
    while (!over.aborted) {
      const answer = await answerOf(question, over);
      try {
        // Whoever has this terminal could also use `runs approve`.
        const asker = needsApprover(question) ? "operator" : principal;
        await harness.runs.answer(run.id, asker, { questionId: question.id, answer, by: "person" });
        return;
      } catch (error) {
        if (hasCode(error, "not_waiting")) return;
        log.error(messageOf(error));
        if (!hasCode(error, "invalid_input")) return harness.runs.cancel(run.id, principal);
      }
    }
  }

  const run = await harness.run({
    agent,
    input,
    instance,
    attachments,
    isLocal: true,
    signal,
    principal,
    front: "terminal",
    stream: display.streams,
    onEvent(event) {
      display.event(event);
      if (event.type === "answered") open.get(event.questionId)?.abort();
      if (event.type !== "question") return;
      const over = new AbortController();
      open.set(event.question.id, over);
      asking = asking.then(() => settle(event.question, over.signal));
    },
  });
  const result = await run.result;
  for (const over of open.values()) over.abort();
  await asking;
  const folder = invocation.flags.outputDir;
  let shown = result;
  try {
    if (folder && result.files) shown = await (await import("./save-files.ts")).saveInto(folder, result, run.files());
  } finally {
    display.result(shown, run.id);
  }
  return result;
}
