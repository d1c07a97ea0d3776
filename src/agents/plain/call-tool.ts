import { untilAborted } from "../../base/abort.ts";
import { choiceHint, messageOf } from "../../base/errors.ts";
import { clip, visibleText } from "../../base/text.ts";
import { type Message, type ToolCall, type ToolMessage, textBlocks, textOf } from "../../messages/messages.ts";
import type { ToolResult } from "../../tools/tool.ts";
import type { Call } from "../agent.ts";
import { checkBudgets } from "../budget.ts";
import { callModel } from "../call-model.ts";
import { interruptFor } from "../graph.ts";
import { asStep, shownArguments } from "../step.ts";
import { AGENT_SOURCE, LOOP_SOURCE, type OfferedTool, type TurnToolContext } from "./offered-tool.ts";
import { cutResultsOf, shownContent } from "./tool-output.ts";
import { offeredTools, type Turn } from "./turn.ts";

/** A call that may run, with its arguments checked, or the reason that the model is given why it may not. */
type Vetted = { request: ToolCall; stepId: string } & ({ tool: OfferedTool } | { refusal: string });

const UNKNOWN_OUTCOME =
  "The server restarted while this call was running, so its outcome is unknown. It may have taken effect: check before you repeat it.";

/** Answers every call of one model reply. None starts until all that need approval have their answer. */
export async function callTools(
  requests: readonly ToolCall[],
  key: string,
  conversation: readonly Message[],
  turn: Turn,
): Promise<ToolMessage[]> {
  const offered = new Map(offeredTools(turn, conversation).map((tool) => [tool.name, tool]));
  const vetted: Vetted[] = [];
  for (const [index, request] of requests.entries()) {
    vetted.push(await vet(request, `${turn.call.stepId}.${key}-${index}`, offered, turn));
  }
  if (turn.card.requestParams.parallelToolCalls !== false) {
    return Promise.all(vetted.map((call) => callOnce(call, conversation, turn)));
  }
  const results: ToolMessage[] = [];
  for (const call of vetted) results.push(await callOnce(call, conversation, turn));
  return results;
}

async function vet(
  asked: ToolCall,
  stepId: string,
  offered: Map<string, OfferedTool>,
  { call, toolset }: Turn,
): Promise<Vetted> {
  const request = { ...asked, arguments: structuredClone(asked.arguments) };
  const refuse = (refusal: string): Vetted => ({ request, stepId, refusal });
  const tool = offered.get(asked.name) ?? toolset.byName.get(asked.name) ?? toolset.byOtherName.get(asked.name);
  if (!tool) return refuse(`There is no tool "${asked.name}". ${choiceHint(asked.name, [...offered.keys()])}`);
  const { name } = tool;
  if (request.malformed !== undefined)
    return refuse(`The arguments are not a JSON object: ${clip(request.malformed, 200)}`);
  if (!tool.source.startsWith("upstream:")) {
    const fault = (await call.roster.checks(tool.inputSchema))(request.arguments);
    if (fault) return refuse(`Invalid arguments: ${fault}.`);
  }
  const acts = tool.source !== LOOP_SOURCE && tool.source !== AGENT_SOURCE && name !== "write_todos";
  if (toolset.needingApproval.has(name) || (call.run.approveAll && acts)) {
    const id = `${stepId}.approval`;
    const answer = call.run.answerTo(id);
    if (!answer) {
      const { agent } = call;
      const message = visibleText(`Allow ${agent} to call ${name} with ${JSON.stringify(request.arguments)}?`);
      interruptFor({
        id,
        agent,
        kind: "approval",
        message,
        tool: name,
        source: tool.source,
        arguments: request.arguments,
        ...(!toolset.needingApproval.has(name) && { routine: true }),
      });
    }
    if (answer.action !== "accept") return refuse("The user did not approve this call, so it was not made.");
  }
  return { request, stepId, tool };
}

/** The journal marks a call before it starts and keeps its result, so that a resumed run does not make it twice. */
async function callOnce(vetted: Vetted, conversation: readonly Message[], turn: Turn): Promise<ToolMessage> {
  const { request, stepId } = vetted;
  const { run, signal, roster, agent } = turn.call;
  const key = `tool:${stepId}`;
  const recorded = run.journal?.get(key);
  if (recorded) return JSON.parse(recorded);
  const wasInFlight = recorded !== undefined;
  if (!wasInFlight) checkBudgets(turn.call, "tool");

  const attempt = async (): Promise<ToolResult> => {
    if ("refusal" in vetted) return failure(vetted.refusal);
    if (wasInFlight && !isRepeatable(vetted.tool)) return failure(UNKNOWN_OUTCOME);
    run.journal?.set(key, "");
    await run.journal?.flush();
    signal.throwIfAborted();
    try {
      return await untilAborted(vetted.tool.call(request.arguments, contextFor(stepId, conversation, turn)), signal);
    } catch (error) {
      return failure(messageOf(error));
    }
  };
  const answer = async (): Promise<ToolMessage> => {
    const result = await attempt();
    signal.throwIfAborted();
    const paged = "tool" in vetted && vetted.tool === turn.paging;
    const limit = paged ? Number.POSITIVE_INFINITY : roster.project.config.limits.toolResultChars;
    const content = shownContent(result, limit, cutResultsOf(run.instance, agent));
    return { role: "tool", callId: request.id, name: request.name, content, ...(result.isError && { isError: true }) };
  };
  const source = "tool" in vetted ? vetted.tool.source : undefined;
  const start = {
    id: stepId,
    kind: "tool",
    name: "tool" in vetted ? vetted.tool.name : request.name,
    source,
    input: shownArguments(request.arguments),
  } as const;
  const message = await asStep(turn.call, start, answer, ({ isError, content }) => ({
    state: isError ? "failed" : "completed",
    output: textOf(content),
  }));
  run.journal?.set(key, JSON.stringify(message));
  await run.journal?.flush();
  return message;
}

/** An agent has checkpoints of its own, so to call it again is to let it go on. */
function isRepeatable({ source, annotations }: OfferedTool): boolean {
  return source === AGENT_SOURCE || annotations.readOnlyHint === true || annotations.idempotentHint === true;
}

function failure(text: string): ToolResult {
  return { isError: true, content: textBlocks(text) };
}

function contextFor(stepId: string, conversation: readonly Message[], turn: Turn): TurnToolContext {
  const call: Call = { ...turn.call, stepId, final: false };
  const { run, roster, signal, agent } = call;
  const { principal, instance, scratch, caller, host } = run;
  let questions = 0;
  let samples = 0;
  return {
    ...{ call, conversation, signal, agent, principal, instance, scratch, caller, host },
    runId: run.id,
    mcpMetadata: turn.card.requestParams.mcpMetadata,
    childLimit: turn.childLimit,
    trace: run.traceOf(stepId),
    progress: (message) => run.emit({ type: "progress", stepId, message }),
    plan: (entries) => run.emit({ type: "plan", entries }),
    ask: (question) => run.ask({ ...question, id: `${stepId}.q${questions++}`, agent }, signal),
    async generate(request, { model, maxTokens } = {}) {
      const chosen = await (model
        ? roster.models.get({ model, fallbackModels: [], requestParams: {} })
        : roster.model(turn.card));
      return callModel(chosen, { ...request, maxTokens }, call, { key: `m${samples++}`, quiet: true });
    },
  };
}
