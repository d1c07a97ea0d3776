import type { Model, ModelReply, ModelRequest, ToolSpec } from "../models/model.ts";
import { requirePrices } from "../run/budget.ts";
import { step } from "../run/step.ts";
import type { Call } from "./agent.ts";
import { Engines } from "./engine/engines.ts";

type Prompt = Omit<ModelRequest, "signal" | "caller" | "askEngine" | `on${string}`>;

interface Manner {
  /** Tells it from the other calls made in the same step. */
  readonly key: string;
  /** Its tokens are not passed on. */
  readonly quiet?: boolean;
  /** A hash of the request, if a resumed run may come to make another one under this key. */
  readonly hash?: string;
  /** Those of an agent's turn. Without them, an engine is started for this call alone, and may only answer. */
  readonly engines?: Engines | undefined;
}

/** One model call, as a step. */
export async function callModel(model: Model, prompt: Prompt, call: Call, manner: Manner): Promise<ModelReply> {
  const { run, signal, final } = call;
  const { key, quiet, hash } = manner;
  const stepId = `${call.stepId}.${key}`;
  const { system: instruction, messages, tools, ...settings } = prompt;
  const input = { instruction, messages: [...messages], tools: specsOf(tools), ...settings };
  await requirePrices(call, stepId, model);
  return step(
    call,
    { id: stepId, kind: "model", name: `${model.provider}.${model.name}`, input, hash },
    async (meter) => {
      const here = { ...call, stepId };
      const own = model.hasEngine && !manner.engines ? new Engines(here) : undefined;
      const engines = manner.engines ?? own;
      const reply = await model
        .generate({
          ...prompt,
          signal,
          caller: run.request?.caller,
          onDelta:
            run.request?.stream && !quiet ? ({ type, text }) => run.emit({ type, stepId, text, final }) : undefined,
          onProgress: (message) => run.emit({ type: "progress", stepId, message }),
          onRetry: (message) => run.emit({ type: "retry", stepId, message }),
          onUsage: meter.used,
          askEngine: engines && ((name, request) => engines.ask(name, request, here)),
        })
        .finally(() => own?.close());
      meter.answeredBy(reply.model);
      return reply;
    },
  );
}

/** The same list each time, which the store then knows without hashing it again. */
const SPECS = new WeakMap<readonly ToolSpec[], readonly ToolSpec[]>();

function specsOf(tools: readonly ToolSpec[]): readonly ToolSpec[] {
  const specs =
    SPECS.get(tools) ?? tools.map(({ name, description, inputSchema }) => ({ name, description, inputSchema }));
  SPECS.set(tools, specs);
  return specs;
}
