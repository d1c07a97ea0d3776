import { messageOf } from "../base/errors.ts";
import type { JsonObject } from "../base/json.ts";
import { clip } from "../base/text.ts";
import type { Step } from "../run/view.ts";
import type { Call } from "./agent.ts";

const SHOWN_CHARS = 2000;

type Start = Pick<Step, "id" | "kind" | "name" | "source" | "input">;
type End = Partial<Pick<Step, "state" | "name" | "output" | "usage">>;

/** Does `work` as a step below `parent`, telling of its start and its end. */
export async function asStep<T>(
  parent: Pick<Call, "run" | "agent"> & { readonly stepId: string | undefined },
  start: Start,
  work: () => Promise<T>,
  describe: (result: T) => End,
): Promise<T> {
  const { run, agent, stepId: parentId } = parent;
  const step: Step = { ...start, parentId, agent, state: "running", startedAt: Date.now() };
  const end = ({ output = "", ...rest }: End): void => {
    const ended: Step = {
      ...step,
      state: "completed",
      endedAt: Date.now(),
      output: clip(output, SHOWN_CHARS),
      ...rest,
    };
    run.emit({ type: "step", step: ended });
  };
  run.emit({ type: "step", step });
  try {
    const result = await work();
    end(describe(result));
    return result;
  } catch (error) {
    end({ state: "failed", output: messageOf(error) });
    throw error;
  }
}

/** Arguments as a step shows them: a record of a run must stay small, whatever the model writes. */
export function shownArguments(args: JsonObject): JsonObject {
  const shorten = (value: unknown): unknown => {
    const text = typeof value === "string" ? value : JSON.stringify(value);
    return text?.length > SHOWN_CHARS ? clip(text, SHOWN_CHARS) : value;
  };
  return Object.fromEntries(Object.entries(args).map(([key, value]) => [key, shorten(value)]));
}
