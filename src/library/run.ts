import { EventEmitter, on } from "node:events";
import type { Schema } from "../agents/code-schema.ts";
import { AgentServeError } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import type { Answer, Harness, RunRequest } from "../harness/harness.ts";
import { type Block, textOf } from "../messages/messages.ts";
import type { RunUsage } from "../run/record.ts";
import type { RunEvent } from "../run/view.ts";
import type { Source } from "../tools/tool.ts";

export interface RunAnswer<Output = unknown> {
  readonly text: string;
  /** The checked answer of an agent that has an output schema. */
  readonly output: Output;
  readonly content: readonly Block[];
  /** The passages of `knowledge` that the agent was shown, if there are any. */
  readonly sources?: readonly Source[];
  /** What the agent wrote under `/outputs/`, and its tools' binary results. Unset if there are none. */
  readonly files?: readonly { readonly name: string; readonly mimeType: string; readonly bytes: Uint8Array }[];
  readonly usage: RunUsage;
}

/** One call of an agent. Iterate over it, once, for its events from the start. */
export interface Run<Output = unknown> extends AsyncIterable<RunEvent> {
  /** Rejects with an `AgentServeError` if the run is refused, fails or is cancelled. */
  readonly result: Promise<RunAnswer<Output>>;
  /** Gives a person's answer to a `question` event. */
  answer(questionId: string, answer: Answer): Promise<void>;
}

interface Setting {
  readonly harness: Harness;
  readonly log: Log;
  /** The schema that the program wrote, which types the output. */
  readonly outputSchema: Schema<unknown> | undefined;
}

export function startRun<Output>({ harness, log, outputSchema }: Setting, request: RunRequest): Run<Output> {
  const emitter = new EventEmitter();
  const events = on(emitter, "event");
  let isRead = false;
  function onEvent(event: RunEvent): boolean {
    if (event.type === "question" && !isRead) {
      const hint = 'Iterate over the run, and give its "question" event to run.answer.';
      log.warn(`${event.question.agent} waits for a person, but nobody reads the run's events. ${hint}`);
    }
    emitter.emit("event", event);
    return isRead;
  }
  const started = harness.run({ ...request, stream: true, onEvent });
  const result = started.then(async (run): Promise<RunAnswer<Output>> => {
    const { content, structured, sources, usage, error } = await run.result;
    if (error) throw new AgentServeError(error.code, textOf(content));
    // The harness has checked it as JSON. Only the schema can give it the type that it promises.
    const parsed = await outputSchema?.["~standard"]?.validate(structured);
    const output = parsed && !parsed.issues ? parsed.value : structured;
    const answer = { text: textOf(content), output: output as Output, content, ...(sources && { sources }), usage };
    if (run.files().length === 0) return answer;
    const { bytesOf } = await import("../run/output-files.ts");
    return {
      ...answer,
      files: run.files().map((file) => ({ name: file.name, mimeType: file.mimeType, bytes: bytesOf(file) })),
    };
  });
  // A program that only reads the events finds a failure in the last of them.
  result.catch(() => {});
  return {
    result,
    async answer(questionId, answer) {
      await harness.runs.answer((await started).id, request.principal, { questionId, answer, by: "person" });
    },
    async *[Symbol.asyncIterator]() {
      isRead = true;
      await started;
      for await (const [event] of events as AsyncIterable<[RunEvent]>) {
        yield event;
        if (event.type === "finished") return;
      }
    },
  };
}
