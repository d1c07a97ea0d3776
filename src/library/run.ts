import { EventEmitter, on } from "node:events";
import type { Schema } from "../agents/code-schema.ts";
import { AgentServeError } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import type { Answer, Harness, Principal, RunRequest } from "../harness/harness.ts";
import { type Block, textOf } from "../messages/messages.ts";
import type { OutputFile } from "../run/output-files.ts";
import { type RunResult, type RunUsage, retryAfterSecondsOf } from "../run/record.ts";
import type { RunEvent } from "../run/view.ts";
import type { Source } from "../tools/tool.ts";

export interface RunAnswer<Output = unknown> {
  readonly runId: string;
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
  readonly id: string;
  /** Rejects with an `AgentServeError` if the run is refused, fails or is cancelled. */
  readonly result: Promise<RunAnswer<Output>>;
  /** Gives a person's answer to a `question` event. */
  answer(questionId: string, answer: Answer): Promise<void>;
}

interface Setting {
  readonly harness: Harness;
  readonly log: Log;
  /** The schema that the program wrote, which types the output. */
  readonly outputSchema?: Schema<unknown> | undefined;
}

type OnEvent = (event: RunEvent) => boolean;

export function startRun<Output>(setting: Setting, request: RunRequest & { readonly id: string }): Run<Output> {
  return runOf(setting, request.id, request.principal, async (tell) => {
    const onEvent: OnEvent = (event) => {
      const isRead = tell(event);
      if (event.type === "question" && !isRead) {
        const hint = 'Iterate over the run and give its "question" event to run.answer, or use runs.waiting.';
        setting.log.warn(`${event.question.agent} waits for a person, but nobody reads the run's events. ${hint}`);
      }
      return isRead;
    };
    const run = await setting.harness.run({ ...request, stream: true, onEvent });
    return { result: await run.result, files: run.files() };
  });
}

/** A run that began earlier, perhaps in another process. */
export function followRun(setting: Setting, id: string, principal: Principal, signal: AbortSignal): Run {
  return runOf(setting, id, principal, async (tell) => {
    let result: RunResult | undefined;
    const onEvent: OnEvent = (event) => {
      if (event.type === "finished") result = event.result;
      return tell(event);
    };
    await setting.harness.runs.follow(id, principal, onEvent, signal);
    if (!result) throw new AgentServeError("cancelled", `Run ${id} is no longer followed. It has not been cancelled.`);
    const files = (result.files ?? []).map(({ name }) => setting.harness.runs.file(id, name, principal));
    return { result, files: await Promise.all(files) };
  });
}

function runOf<Output>(
  { harness, outputSchema }: Setting,
  id: string,
  principal: Principal,
  finish: (tell: OnEvent) => Promise<{ result: RunResult; files: readonly OutputFile[] }>,
): Run<Output> {
  const emitter = new EventEmitter();
  const events = on(emitter, "event") as AsyncIterable<[RunEvent | undefined]>;
  let isRead = false;
  const finished = finish((event) => emitter.emit("event", event) && isRead).finally(() => emitter.emit("event"));
  const result = finished.then(async ({ result: ended, files }): Promise<RunAnswer<Output>> => {
    const { content, structured, sources, usage, error } = ended;
    if (error)
      throw new AgentServeError(error.code, textOf(content), { retryAfterSeconds: retryAfterSecondsOf(ended) });
    // The harness has checked it as JSON. Only the schema can give it the type that it promises.
    const parsed = await outputSchema?.["~standard"]?.validate(structured);
    const output = parsed && !parsed.issues ? parsed.value : structured;
    const answer = {
      runId: id,
      text: textOf(content),
      output: output as Output,
      content,
      ...(sources && { sources }),
      usage,
    };
    if (files.length === 0) return answer;
    const { bytesOf } = await import("../run/output-files.ts");
    return {
      ...answer,
      files: files.map((file) => ({ name: file.name, mimeType: file.mimeType, bytes: bytesOf(file) })),
    };
  });
  // A program that only reads the events finds a failure in the last of them.
  result.catch(() => {});
  return {
    id,
    result,
    async answer(questionId, answer) {
      await harness.runs.answer(id, principal, { questionId, answer, by: "person" });
    },
    async *[Symbol.asyncIterator]() {
      isRead = true;
      for await (const [event] of events) {
        // With no `finished`, the run was refused, and this rejects.
        if (!event) return void (await finished);
        yield event;
        if (event.type === "finished") return;
      }
    },
  };
}
