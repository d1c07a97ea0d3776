import type { StopReason } from "@agentclientprotocol/sdk";
import { onAbort } from "../../base/abort.ts";
import { AgentServeError, hasCode, messageOf } from "../../base/errors.ts";
import { ANONYMOUS, type Answer } from "../../harness/harness.ts";
import { type Block, textOf } from "../../messages/messages.ts";
import type { Question, RunResult } from "../../run/record.ts";
import type { RunEvent } from "../../run/view.ts";
import type { SessionContext } from "./context.ts";
import { ask, type QuestionContext } from "./questions.ts";
import { RunUpdates } from "./run-updates.ts";

/** An editor that fills in forms by itself would give the same wrong answer for ever. */
const MOST_ATTEMPTS = 5;

interface OpenPrompt {
  resolve(reason: StopReason): void;
  reject(error: unknown): void;
}

/**
 * One run. It mostly spans one prompt, but a question that the editor has no form for ends the prompt early, and the
 * next prompt is the reply. In between, an editor expects no updates, so they are held.
 */
export class EditorRun {
  /** Never rejects. */
  readonly over: Promise<unknown>;
  readonly #session: SessionContext;
  readonly #stop = new AbortController();
  readonly #open = new Map<string, AbortController>();
  readonly #held: RunEvent[] = [];
  #run!: { readonly id: string; readonly updates: RunUpdates };
  #asking: Promise<void> = Promise.resolve();
  #prompt: OpenPrompt | undefined;
  #reply: ((text: string | undefined) => void) | undefined;
  #ended = false;

  constructor(session: SessionContext, agent: string, content: readonly Block[]) {
    this.#session = session;
    const { harness, noPermissions } = session.options;
    this.over = harness
      .run({
        agent,
        input: { content },
        instance: { conversation: session.id },
        principal: ANONYMOUS,
        front: "acp",
        isLocal: true,
        signal: this.#stop.signal,
        host: session.host,
        approveAll: !noPermissions,
        stream: !harness.agents(ANONYMOUS).find(({ name }) => name === agent)?.outputSchema,
        onEvent: (event) => this.#hear(event),
      })
      .then(
        ({ id, result }) => {
          this.#run = { id, updates: new RunUpdates(session, id) };
          return result;
        },
        (error: unknown) => {
          this.#ended = true;
          this.#prompt?.reject(error);
        },
      );
  }

  get awaitsReply(): boolean {
    return this.#reply !== undefined;
  }

  /** Shows the run until it ends, or asks for a reply. */
  next(): Promise<StopReason> {
    return new Promise((resolve, reject) => {
      this.#prompt = { resolve, reject };
      for (const event of this.#held.splice(0)) this.#pass(event);
    });
  }

  /** With no text, the question goes unanswered. */
  reply(text: string | undefined): Promise<StopReason> {
    const stopReason = this.next();
    this.#reply?.(text);
    return stopReason;
  }

  /** Shows the rest of a run that went on without its reply, and asks nothing more for it in the chat. */
  async finish(): Promise<void> {
    while (!this.#ended) {
      await this.reply(undefined).catch((error: unknown) => this.#run.updates.say(messageOf(error)));
      this.#run.updates.endParagraph();
    }
  }

  cancel(): void {
    this.#stop.abort();
    for (const withdrawal of this.#open.values()) withdrawal.abort();
  }

  showTerminal(terminalId: string, args: readonly string[]): void {
    this.#run.updates.showTerminal(terminalId, args);
  }

  #hear(event: RunEvent): void {
    if (event.type === "question") this.#open.set(event.question.id, new AbortController());
    if (event.type === "answered") this.#open.get(event.questionId)?.abort();
    if (event.type === "finished") this.cancel();
    this.#pass(event);
  }

  #pass(event: RunEvent): void {
    if (!this.#prompt) {
      this.#held.push(event);
      return;
    }
    this.#run.updates.show(event);
    // One at a time, so that an "always" spares the user the same question from a sibling.
    if (event.type === "question") this.#asking = this.#asking.then(() => this.#settle(event.question));
    if (event.type === "finished") this.#end(event.result, this.#prompt);
  }

  async #settle(question: Question): Promise<void> {
    const { harness, log } = this.#session.options;
    if (question.kind === "approval" && question.approvers) {
      const line = harness.runsCommand(`approve ${this.#run.id} ${question.id}`);
      return void this.#run.updates.say(`The call of ${question.tool} waits for an approver, or for: ${line}`);
    }
    const signal = this.#open.get(question.id)?.signal ?? this.#stop.signal;
    const asking: QuestionContext = {
      ...{ session: this.#session, updates: this.#run.updates, signal },
      inChat: (text) => this.#askInChat(text, signal),
      cancelTurn: () => this.cancel(),
    };
    const give = async (answer: Answer): Promise<void> => {
      await harness.runs.answer(this.#run.id, ANONYMOUS, { questionId: question.id, answer, by: "person" });
    };
    for (let attempt = 1; !signal.aborted; attempt++) {
      try {
        const answer = await ask(question, asking);
        return signal.aborted ? undefined : await give(answer);
      } catch (error) {
        if (signal.aborted) return;
        if (hasCode(error, "invalid_input") && attempt < MOST_ATTEMPTS) {
          this.#run.updates.say(error.message);
          continue;
        }
        log.warn(`A question got no answer that could be used, so it was declined: ${messageOf(error)}`);
        return give({ action: "decline" }).catch(() => this.cancel());
      }
    }
  }

  #askInChat(text: string, signal: AbortSignal): Promise<string | undefined> {
    if (signal.aborted) return Promise.resolve(undefined);
    this.#run.updates.say(text);
    this.#run.updates.pause();
    this.#prompt?.resolve("end_turn");
    this.#prompt = undefined;
    return new Promise((resolve) => {
      this.#reply = (reply) => {
        this.#reply = undefined;
        unlink();
        resolve(reply);
      };
      const unlink = onAbort(signal, () => this.#reply?.(undefined));
    });
  }

  #end({ state, error, content, usage }: RunResult, prompt: OpenPrompt): void {
    this.#ended = true;
    const total = this.#session.usage;
    for (const key of Object.keys(total) as (keyof typeof total)[]) total[key] += usage[key];
    if (state === "cancelled") prompt.resolve("cancelled");
    else if (!error) prompt.resolve("end_turn");
    else if (error.code !== "limit_reached") prompt.reject(new AgentServeError(error.code, error.message));
    else {
      this.#run.updates.say(textOf(content));
      prompt.resolve("max_turn_requests");
    }
  }
}
