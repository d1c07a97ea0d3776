import { AgentServeError, type ErrorCode } from "../../base/errors.ts";
import type { JsonSchema } from "../../base/json.ts";
import { type Message, textOf } from "../../messages/messages.ts";
import type { PlannerCard, RouterCard } from "../../project/cards/card.ts";
import type { Call } from "../agent.ts";
import { callModel } from "../call-model.ts";
import { MOST_REPAIRS, readStructured, repairRequest } from "../structured-answer.ts";

/** Asks the card's own model for JSON that fits `outputSchema`, which must describe `T`. */
export async function decide<T>(
  card: RouterCard | PlannerCard,
  request: { system: string; messages: readonly Message[]; outputSchema: JsonSchema },
  call: Call,
  key: string,
  code: ErrorCode = "workflow_failed",
): Promise<T> {
  const model = await call.roster.model(card);
  const check = await call.roster.checks(request.outputSchema);
  const messages = [...request.messages];
  for (let repairs = 0; ; repairs++) {
    const prompt = { ...request, messages: [...messages], tools: [] };
    const { message } = await callModel(model, prompt, call, { key: `${key}-${repairs}`, quiet: true });
    const read = await readStructured(textOf(message.content), check);
    if ("value" in read) return read.value as T;
    if (repairs >= MOST_REPAIRS) {
      throw new AgentServeError(code, `The ${card.type} "${card.name}" made no usable decision: ${read.fault}.`);
    }
    messages.push(message, repairRequest(read.fault, request.outputSchema));
  }
}
