import { setMaxListeners } from "node:events";
import { setImmediate as yieldToOthers } from "node:timers/promises";
import { untilAborted } from "../../base/abort.ts";
import { digest } from "../../base/digest.ts";
import { AgentServeError, choiceHint, hasCode, messageOf } from "../../base/errors.ts";
import { holdsBigInt } from "../../base/exact-json.ts";
import { clip } from "../../base/text.ts";
import { exactArguments, lostDigits } from "../../messages/call-arguments.ts";
import { type Message, type ToolCall, type ToolMessage, textBlocks } from "../../messages/messages.ts";
import { hasEnded, step } from "../../run/step.ts";
import type { ToolResult } from "../../tools/tool.ts";
import type { Call } from "../agent.ts";
import { callModel } from "../call-model.ts";
import { visitPage } from "../visit-page.ts";
import { isApproved } from "./approval.ts";
import { AGENT_SOURCE, type OfferedTool, type TurnToolContext } from "./offered-tool.ts";
import { cutResultsOf, shownContent } from "./tool-output.ts";
import { offeredTools, type TurnContext } from "./turn.ts";

/** A call that may run, with its arguments checked, or the reason that the model is given why it may not. */
type Vetted = { request: ToolCall; stepId: string } & ({ tool: OfferedTool } | { refusal: string; isSound?: true });

/** What the model is shown of a result, and the result itself if that is more. */
type ToolOutput = Pick<ToolResult, "content" | "isError" | "sources"> & { readonly whole?: ToolResult };

/** The calls to one server. A read waits for the last write, and a write for that and the reads since. */
interface Lane {
  lastWrite?: Promise<unknown>;
  pending: Promise<unknown>[];
}

const MOST_CALLS = 10_000;
const MOST_AT_ONCE = 256;

const UNKNOWN_OUTCOME =
  "The server restarted while this call was running, so its outcome is unknown. It may have taken effect: check before you repeat it.";

/**
 * Answers every call of one model reply. None starts until all that need approval have their answer. `anySound` if
 * one of them named a tool and had fit arguments.
 */
export async function callTools(
  requests: readonly ToolCall[],
  key: string,
  conversation: readonly Message[],
  turn: TurnContext,
): Promise<{ results: ToolMessage[]; anySound: boolean }> {
  if (requests.length > MOST_CALLS) {
    const reason = `The model asked for ${requests.length} tool calls in one reply, and the limit is ${MOST_CALLS}.`;
    throw new AgentServeError("limit_reached", reason);
  }
  const offered = new Map(offeredTools(turn, conversation).map((tool) => [tool.name, tool]));
  const vetted: Vetted[] = [];
  for (const [index, request] of requests.entries()) {
    if (index % MOST_AT_ONCE === MOST_AT_ONCE - 1) await yieldToOthers();
    vetted.push(await vet(request, `${turn.call.stepId}.${key}-${index}`, offered, turn));
  }
  // Node would warn of a leak at the eleventh call that listens.
  if (requests.length > 1) setMaxListeners(0, turn.call.signal);
  const oneByOne = turn.card.requestParams.parallelToolCalls === false;
  const lanes = new Map<string | undefined, Lane>();
  const results: Promise<ToolMessage>[] = [];
  const schedule = (call: Vetted): Promise<ToolMessage> => {
    const tool = "tool" in call ? call.tool : undefined;
    const ahead = results[results.length - MOST_AT_ONCE];
    const now = (): Promise<ToolMessage> => callOnce(call, conversation, turn);
    const start = ahead ? () => ahead.then(() => yieldToOthers()).then(now) : now;
    if (!oneByOne && tool?.lane === undefined) return start();
    const name = oneByOne ? undefined : tool?.lane;
    const lane = lanes.get(name) ?? { pending: [] };
    lanes.set(name, lane);
    const mayWrite = oneByOne || !tool?.annotations.readOnlyHint;
    const result = Promise.all(mayWrite ? lane.pending : [lane.lastWrite]).then(start);
    if (mayWrite) Object.assign(lane, { lastWrite: result, pending: [] });
    lane.pending.push(result);
    return result;
  };
  for (const call of vetted) results.push(schedule(call));
  return { results: await Promise.all(results), anySound: vetted.some((call) => "tool" in call || call.isSound) };
}

async function vet(
  asked: ToolCall,
  stepId: string,
  offered: Map<string, OfferedTool>,
  turn: TurnContext,
): Promise<Vetted> {
  const { call, toolset } = turn;
  const request = { ...asked, arguments: structuredClone(asked.arguments) };
  const refuse = (refusal: string): Vetted => ({ request, stepId, refusal });
  const tool = offered.get(asked.name) ?? toolset.byName.get(asked.name) ?? toolset.byOtherName.get(asked.name);
  if (!tool) return refuse(`There is no tool "${asked.name}". ${choiceHint(asked.name, [...offered.keys()])}`);
  if (request.malformed !== undefined)
    return refuse(`The arguments are not a JSON object: ${clip(request.malformed, 200)}`);
  if (lostDigits(asked) || (!tool.takesBigInt && holdsBigInt(exactArguments(asked)))) {
    return refuse(
      "The call was not made: an integer in it is too long to reach this tool with all of its digits. Give it as a string, if the tool takes one.",
    );
  }
  if (!tool.source.startsWith("upstream:")) {
    const fault = await (await call.roster.checks(tool.inputSchema))(request.arguments);
    if (fault) return refuse(`Invalid arguments: ${fault}.`);
  }
  const asking = { card: turn.card, call, isGuarded: toolset.needingApproval.has(tool.name) };
  if (hasEnded(call.run, stepId) || (await isApproved(tool, request, `${stepId}.approval`, asking))) {
    return { request, stepId, tool };
  }
  return { request, stepId, refusal: "The user did not approve this call, so it was not made.", isSound: true };
}

async function callOnce(vetted: Vetted, conversation: readonly Message[], turn: TurnContext): Promise<ToolMessage> {
  const { request, stepId: id } = vetted;
  const { run, signal, roster, agent } = turn.call;
  const tool = "tool" in vetted ? vetted.tool : undefined;
  const outputOf = (result: ToolResult): ToolOutput => {
    const limit = tool === turn.paging ? Number.POSITIVE_INFINITY : roster.project.config.limits.toolResultChars;
    const content = shownContent(result, limit, cutResultsOf(run.keeper.instance, agent));
    const isCut = result.content.some((block) => !content.includes(block));
    const { isError, sources } = result;
    return { content, ...(isError && { isError }), ...(sources && { sources }), ...(isCut && { whole: result }) };
  };
  const attempt = async (): Promise<ToolOutput> => {
    if ("refusal" in vetted) return failure(vetted.refusal);
    // The tool gets its own copy, so that it cannot change the record.
    const calling = async (): Promise<ToolResult> =>
      vetted.tool.call(structuredClone(exactArguments(request)), contextFor(id, conversation, turn));
    const result = await untilAborted(calling(), signal).catch((error) => {
      // The caller lacks a claim that the tool needs. No model can mend that, and it must not answer around it.
      if (vetted.tool.source === "http" && hasCode(error, "forbidden")) run.abort(error);
      return failure(messageOf(error));
    });
    signal.throwIfAborted();
    return outputOf(result);
  };
  const ifCutOff = tool && isRepeatable(tool) ? undefined : () => failure(UNKNOWN_OUTCOME);
  const plan = { id, kind: "tool", name: tool?.name ?? request.name, source: tool?.source, ifCutOff } as const;
  const asked = { input: { arguments: request.arguments }, refused: "refusal" in vetted || undefined };
  const { content, isError } = await step(turn.call, { ...plan, ...asked }, attempt);
  return { role: "tool", callId: request.id, name: request.name, content: [...content], ...(isError && { isError }) };
}

/** An agent has steps of its own, so to call it again is to let it go on. */
function isRepeatable({ source, annotations }: OfferedTool): boolean {
  return source === AGENT_SOURCE || annotations.readOnlyHint === true || annotations.idempotentHint === true;
}

function failure(text: string): ToolResult {
  return { isError: true, content: textBlocks(text) };
}

function contextFor(stepId: string, conversation: readonly Message[], turn: TurnContext): TurnToolContext {
  const call: Call = { ...turn.call, stepId, final: false };
  const { run, roster, signal, agent } = call;
  const { clientWorkspace, baseUrl } = run.started;
  const { caller, host } = run.request ?? {};
  let questions = 0;
  let samples = 0;
  return {
    ...run.identity,
    ...{ call, conversation, signal, agent, clientWorkspace, baseUrl, caller, host },
    instance: run.keeper.instance,
    scratch: run.draft.scratch,
    memory: turn.memory,
    mcpMetadata: turn.card.requestParams.mcpMetadata,
    childLimit: turn.childLimit,
    trace: run.keeper.traceOf(stepId),
    progress: (message) => run.emit({ type: "progress", stepId, message }),
    plan: (entries) => run.plan(entries),
    ask: (question) => run.ask({ ...question, id: `${stepId}.q${questions++}`, agent }, signal),
    visit: (page) => visitPage(call, page),
    async generate(request, { model, maxTokens } = {}) {
      const chosen = await (model
        ? roster.models.get({ model, fallbackModels: [], requestParams: {} })
        : roster.model(turn.card));
      const manner = { key: `m${samples++}`, quiet: true, hash: digest([request.system, request.messages]) };
      return callModel(chosen, { ...request, maxTokens }, call, manner);
    },
  };
}
