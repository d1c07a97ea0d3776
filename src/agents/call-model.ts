import { type AssistantMessage, textOf } from "../messages/messages.ts";
import type { Model, ModelReply, ModelRequest } from "../models/model.ts";
import type { Call } from "./agent.ts";
import { checkBudgets } from "./budget.ts";
import { asStep } from "./step.ts";

type Request = Pick<ModelRequest, "system" | "messages" | "tools" | "outputSchema" | "maxTokens">;

/** One model call, as a step that counts against the budgets. Its tokens are passed on unless it is `quiet`. */
export async function callModel(
  model: Model,
  request: Request,
  call: Call,
  { key, quiet = false }: { key: string; quiet?: boolean },
): Promise<ModelReply> {
  checkBudgets(call, "model");
  const { run, signal, final } = call;
  const stepId = `${call.stepId}.${key}`;
  const generate = (): Promise<ModelReply> =>
    model.generate({
      ...request,
      signal,
      caller: run.caller,
      onDelta: run.stream && !quiet ? ({ type, text }) => run.emit({ type, stepId, text, final }) : undefined,
      onProgress: (message) => run.emit({ type: "progress", stepId, message }),
      onRetry: (message) => run.emit({ type: "retry", stepId, message }),
    });
  const start = { id: stepId, kind: "model", name: `${model.provider}.${model.name}` } as const;
  return asStep(call, start, generate, ({ model: name, usage, message }) => ({
    name,
    usage,
    output: textOf(message.content),
  }));
}

/** A quiet call that no checkpoint follows at once, such as a summary. The journal keeps it from being made twice. */
export async function callModelAside(
  model: Model,
  request: Request,
  call: Call,
  key: string,
): Promise<AssistantMessage> {
  const { journal } = call.run;
  const entry = `model:${call.stepId}.${key}`;
  const recorded = journal?.get(entry);
  if (recorded) return JSON.parse(recorded);
  const { message } = await callModel(model, request, call, { key, quiet: true });
  journal?.set(entry, JSON.stringify(message));
  await journal?.flush();
  return message;
}
