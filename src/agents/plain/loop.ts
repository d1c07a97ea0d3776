import { AgentServeError, hasCode } from "../../base/errors.ts";
import {
  type AssistantMessage,
  isBlank,
  type Message,
  textBlocks,
  textOf,
  userMessage,
} from "../../messages/messages.ts";
import type { ModelReply, Slip } from "../../models/model.ts";
import { callModel } from "../call-model.ts";
import { runTurnHook } from "../hooks.ts";
import { MOST_REPAIRS, readStructured, repairRequest } from "../structured-answer.ts";
import { callTools } from "./call-tool.ts";
import { isCrowded, shrink, tooLong } from "./compaction.ts";
import { checkRepeats } from "./repeated-calls.ts";
import { handOverFiles } from "./tool-files.ts";
import { conversationOf, offeredTools, type TurnContext, type TurnState } from "./turn.ts";

/** What the model is told of each slip, and what the caller is told if it persists. */
const SLIPS: Record<Slip, { readonly request: string; readonly fault?: string }> = {
  stray_call: {
    request:
      "Your reply has a tool call in its text, so the call was not made. Make it as a real tool call, with valid JSON arguments. If you only meant to quote it, put it between backticks.",
    fault: "kept writing a tool call as text that could not be run",
  },
  possible_call: {
    request:
      "Your reply has a tool call in its text, and that call was not made. If you meant to make it, make it now as a real tool call. If it was an example or a quotation, give your whole answer again.",
  },
  no_call: {
    request: "That answer cannot be used, as you have not called a tool. Call the tool that the task needs now.",
    fault: "kept answering without a tool call, which request_params.tool_choice requires",
  },
};

/** A model's reply, and the key of its step. */
type Generated = ModelReply & { readonly key: string };

/** The `model` node: asks the model, and decides what comes next. */
export async function askModel(before: TurnState, turn: TurnContext): Promise<TurnState> {
  const { card } = turn;
  const hooked = { ...before, messages: await runTurnHook(turn, "before_llm_call", before.rounds, before.messages) };
  const { state, reply } = await generateWithinContext(hooked, turn);
  let messages = await runTurnHook(turn, "after_llm_call", state.rounds, [...state.messages, reply.message]);
  const rounds = state.rounds + 1;
  if (!endsInCalls(messages)) {
    const answered = { ...state, messages, rounds };
    return turnDownSlip(reply, answered, turn) ?? judgeAnswer(answered, turn);
  }

  const { maxIterations } = card.requestParams;
  if (maxIterations !== undefined && state.rounds - state.repairs - (state.slips?.total ?? 0) >= maxIterations) {
    throw new AgentServeError(
      "limit_reached",
      `Agent "${card.name}" still wanted tools after ${maxIterations} rounds of them.`,
      {
        hint: "The setting is request_params.max_iterations.",
      },
    );
  }
  // Before approval, so that a person sees the arguments that will be used.
  messages = await runTurnHook(turn, "before_tool_call", rounds, messages);
  if (!endsInCalls(messages)) return judgeAnswer({ ...state, messages, rounds }, turn);
  // Each step of the graph costs CPU, so one does a whole round.
  return answerCalls({ ...state, messages, rounds }, turn);
}

/** The `tools` node: answers each call of the last message. */
export async function answerCalls(before: TurnState, turn: TurnContext): Promise<TurnState> {
  const { card, input } = turn;
  const conversation = conversationOf(before, turn);
  const asking = conversation.pop();
  const requests = asking?.role === "assistant" ? (asking.toolCalls ?? []) : [];
  const { results, anySound } = await callTools(requests, `t${before.rounds}`, conversation, turn);
  const slips = before.slips && { ...before.slips, inRow: 0 };
  const state = { ...before, slips, hasCalled: before.hasCalled || anySound };
  const messages = await runTurnHook(turn, "after_tool_call", state.rounds, [...state.messages, ...results]);
  const passthrough = input.passthrough ?? card.requestParams.toolResultMode === "passthrough";
  // A search for tools or the reading of a skill only prepares the call whose result is the answer.
  const prepares = (name: string): boolean =>
    turn.toolset.byName.get(name)?.source === "skill" || name === turn.search?.name;
  if (!passthrough || results.some(({ isError, name }) => isError || prepares(name))) {
    const shown = handOverFiles(messages.slice(state.messages.length), `t${state.rounds}`, turn);
    return {
      ...state,
      messages: checkRepeats([...messages.slice(0, state.messages.length), ...shown], card.name),
      next: "model",
    };
  }
  const content = messages.slice(state.messages.length).flatMap((message) => message.content);
  return judgeAnswer({ ...state, messages: [...messages, { role: "assistant", content }] }, turn);
}

async function generateWithinContext(
  start: TurnState,
  turn: TurnContext,
): Promise<{ state: TurnState; reply: Generated }> {
  let state = start;
  while (isCrowded(state, turn)) {
    const smaller = await shrink(state, turn);
    if (!smaller) break;
    state = smaller;
  }
  for (let attempt = 0; ; attempt++) {
    try {
      return {
        state,
        reply: await generate(state, turn, attempt ? `m${state.rounds}-${attempt}` : `m${state.rounds}`),
      };
    } catch (error) {
      if (!hasCode(error, "context_length") || !turn.call.roster.project.config.compaction.auto) throw error;
      const smaller = await shrink(state, turn);
      if (!smaller) throw tooLong(turn, error);
      state = smaller;
    }
  }
}

async function generate(state: TurnState, turn: TurnContext, key: string): Promise<Generated> {
  const { model, engines, system, input, card, call } = turn;
  const messages = conversationOf(state, turn);
  const policy = input.outputSchema && card.requestParams.structuredToolPolicy;
  const tools = policy === "no_tools" ? [] : offeredTools(turn, messages);
  const mustCall = card.requestParams.toolChoice === "required" && tools.length > 0 && !state.hasCalled;
  const deferred = mustCall || (policy === "defer" && tools.length > 0 && state.repairs === 0);
  const outputSchema = deferred ? undefined : input.outputSchema;
  const prompt = { system, messages, tools, outputSchema, ...(mustCall && { toolChoice: "required" as const }) };
  // Whatever it writes before that call is not the answer.
  return { ...(await callModel(model, prompt, mustCall ? { ...call, final: false } : call, { key, engines })), key };
}

/** Tells the model of a slip that could not be mended, so that it tries again. Nothing if the reply may stand. */
function turnDownSlip({ slip, key }: Generated, state: TurnState, { call, card }: TurnContext): TurnState | undefined {
  if (!slip || isBlank(state.messages.at(-1)?.content ?? [])) return undefined;
  const { request, fault } = SLIPS[slip];
  const { total = 0, inRow = 0 } = state.slips ?? {};
  if (!fault && inRow > 0) return undefined;
  if (inRow >= MOST_REPAIRS) {
    throw new AgentServeError("model_failed", `The model of "${card.name}" ${fault}.`, {
      hint: "Use a model that is better at calling tools, or check that its server has tool calling turned on.",
    });
  }
  const message = "The reply made no tool call, so the model is asked again.";
  call.run.emit({ type: "retry", stepId: `${call.stepId}.${key}`, message });
  const slips = { total: total + 1, inRow: inRow + 1 };
  return { ...state, messages: [...state.messages, userMessage(request)], slips, next: "model" };
}

/** Ends the turn if its last message will do as the answer. Otherwise the model is told why not, and tries again. */
async function judgeAnswer(state: TurnState, { input, call, card }: TurnContext): Promise<TurnState> {
  const { messages, repairs } = state;
  const content = messages.at(-1)?.content ?? [];
  if (isBlank(content)) {
    if (repairs > 0) throw new AgentServeError("model_failed", `The model of "${card.name}" gave an empty answer.`);
    // Providers refuse an empty message in a history.
    const blank: AssistantMessage = { role: "assistant", content: textBlocks("(no answer)") };
    const again: Message = { ...userMessage("Your reply was empty. Give your answer."), isRepair: true };
    return { ...state, messages: [...messages.slice(0, -1), blank, again], repairs: repairs + 1, next: "model" };
  }
  if (!input.outputSchema) return { ...state, next: "end" };
  const read = await readStructured(textOf(content), await call.roster.checks(input.outputSchema));
  if ("value" in read) return { ...state, structured: read.value, next: "end" };
  if (repairs >= MOST_REPAIRS) {
    throw new AgentServeError(
      "invalid_output",
      `The answer of "${card.name}" does not fit its output schema: ${read.fault}.`,
    );
  }
  return {
    ...state,
    messages: [...messages, repairRequest(read.fault, input.outputSchema)],
    repairs: repairs + 1,
    next: "model",
  };
}

function endsInCalls(messages: readonly Message[]): boolean {
  const last = messages.at(-1);
  return last?.role === "assistant" && Boolean(last.toolCalls?.length);
}
