import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { ContentBlock, PromptResponse, SessionUpdate, ToolCallUpdate } from "@agentclientprotocol/sdk/unstable";
import { onAbort, untilAborted, within } from "../../base/abort.ts";
import { AgentServeError } from "../../base/errors.ts";
import type { JsonObject } from "../../base/json.ts";
import {
  type Block,
  isBlank,
  plainBlock,
  type ToolCall,
  type ToolMessage,
  textBlocks,
} from "../../messages/messages.ts";
import type { EngineReply, ModelRequest, Usage } from "../../models/model.ts";
import { assistantMessage, newCallId } from "../../models/reply-parts.ts";
import type { PlainCard } from "../../project/cards/card.ts";
import { workspaceOf } from "../../tools/workspace.ts";
import type { Call } from "../agent.ts";
import { isApproved } from "../plain/approval.ts";
import { ENGINE_SOURCE } from "../plain/offered-tool.ts";
import { matcher } from "../plain/toolset.ts";
import { Actions, argumentsOf, isLent } from "./actions.ts";
import { type EngineLaunch, launchOf } from "./launch.ts";
import { LENT_SERVER, type LentTools, lendTools } from "./lent-tools.ts";
import { judge } from "./permissions.ts";
import { EngineProgram } from "./program.ts";
import { promptOf } from "./prompt.ts";

const START_MS = 120_000;
const MOST_ANSWER_CHARS = 8_000_000;
const MOST_PLANS_AND_REQUESTS = 10_000;
const MOST_WAITING_CALLS = 100;
const MOST_RESTARTS = 3;

const STOPS: Readonly<Record<string, string>> = {
  max_tokens: "reached its limit of tokens",
  max_turn_requests: "reached its limit of model requests",
  refusal: "refused to go on",
  cancelled: "gave up its turn",
};

type Result = Pick<ToolMessage, "content" | "isError">;

/** A call of a lent tool, for which the engine waits. */
interface Waiting {
  readonly call: ToolCall;
  readonly abandoned: AbortSignal;
  answer(result: Result): void;
}

/**
 * An engine as a model, for one turn of an agent. When it calls a lent tool, that is its reply: the agent makes the
 * call as it would any model's, and its next request carries the result, with which the engine goes on.
 */
export class EngineSession {
  readonly #name: string;
  readonly #card: PlainCard | undefined;
  readonly #workspace: string | undefined;
  readonly #actions = new Actions();
  /** The calls that the agent has yet to hear of, and those that it is making. */
  readonly #unreported: Waiting[] = [];
  #reported: Waiting[] = [];
  /** The latest request, and its step. */
  #request: ModelRequest;
  #call: Call;
  #starting: Promise<EngineProgram> | undefined;
  #program: EngineProgram | undefined;
  #lent: LentTools | undefined;
  #tempFolder: string | undefined;
  #takesImages = false;
  #instruction: string | undefined;
  #turn: Promise<PromptResponse> | undefined;
  #hasStopped = false;
  /** The reason for the last refusal, until it has said something more. */
  #refusal: string | undefined;
  #launch: EngineLaunch | undefined;
  /** What it has said since its last tool call. If that is nothing, what it said before. */
  #said: Block[] = [];
  #isInterrupted = false;
  #saidChars = 0;
  #plansAndRequests = 0;
  #wake: () => void = () => {};
  readonly #ending = new AbortController();

  /** With no card, the engine may only answer. */
  constructor(name: string, card: PlainCard | undefined, request: ModelRequest, call: Call) {
    this.#name = name;
    this.#card = card;
    this.#request = request;
    this.#call = call;
    this.#workspace = card && workspaceOf({ host: call.run.request?.host, ...call.run.started }, call.roster.project);
  }

  /** After one failure every request fails, so that a fallback keeps the turn. */
  async generate(request: ModelRequest, call: Call): Promise<EngineReply> {
    this.#ending.signal.throwIfAborted();
    this.#request = request;
    this.#call = call;
    const unlink = onAbort(request.signal, () => this.#ending.abort(request.signal.reason));
    try {
      return await untilAborted(this.#reply(request), this.#ending.signal);
    } catch (error) {
      this.#ending.abort(error);
      await this.close();
      throw error;
    } finally {
      unlink();
    }
  }

  async close(): Promise<void> {
    this.#ending.abort();
    await this.#starting?.catch(() => {});
    await this.#program?.close();
    await Promise.all([this.#lent?.close(), this.#actions.close()]);
    if (this.#tempFolder) await rm(this.#tempFolder, { recursive: true, force: true });
  }

  async #reply(request: ModelRequest): Promise<EngineReply> {
    const { messages } = request;
    const unseen = this.#starting
      ? messages.slice(messages.findLastIndex(({ role }) => role === "assistant") + 1)
      : messages;
    this.#starting ??= within(START_MS, this.#ending.signal, (signal) => this.#start(signal));
    const program = await this.#starting;

    // An engine stops waiting for a slow tool, or for a slow approval. What it then says is no answer.
    let isBehind = !this.#turn || this.#hasStopped;
    for (const { call, abandoned, answer } of this.#reported.splice(0)) {
      isBehind ||= abandoned.aborted;
      const result = unseen.find((message) => message.role === "tool" && message.callId === call.id);
      answer(result ?? { content: textBlocks("The call was not made."), isError: true });
    }
    if (isBehind) {
      const manner = { instruction: this.#instruction, takesImages: this.#takesImages };
      const prompt = promptOf(unseen, request, manner);
      this.#instruction = undefined;
      this.#hasStopped = false;
      const start = (): Promise<PromptResponse> => this.#play(program, prompt);
      const turn = (this.#turn?.then(start) ?? start()).finally(() => {
        if (this.#turn === turn) this.#hasStopped = true;
        this.#wake();
      });
      turn.catch(() => {});
      this.#turn = turn;
    }

    while (this.#unreported.length === 0 && !this.#hasStopped) {
      await new Promise<void>((wake) => {
        this.#wake = wake;
      });
    }
    const content = this.#said.splice(0);
    if (this.#unreported.length > 0) {
      this.#reported = this.#unreported.splice(0);
      const calls = this.#reported.map(({ call }) => call);
      // It counts its tokens only at the end of its turn.
      return { message: assistantMessage("", calls, content), usage: { inputTokens: 0, outputTokens: 0 } };
    }
    const { stopReason, usage } = await (this.#turn as Promise<PromptResponse>);
    if (stopReason !== "end_turn") {
      const reason = `The engine ${STOPS[stopReason] ?? `stopped (${stopReason})`} before it had an answer.`;
      throw new AgentServeError("model_failed", reason);
    }
    if (this.#lent?.wasUsed === false) {
      const hint = this.#launch?.withoutTools;
      if (hint) throw new AgentServeError("model_failed", "The engine did not load the card's tools.", { hint });
      this.#call.roster.log.warn(
        `acp.${this.#name} answered for "${this.#call.agent}" without loading the card's tools.`,
      );
    }
    return {
      message: assistantMessage("", [], content),
      ...(usage && usage.totalTokens > 0 && { usage: usageOf(usage) }),
    };
  }

  /** Some engines end their turn at a refusal, and wait for the user. They are told why, and go on. */
  async #play(program: EngineProgram, first: ContentBlock[]): Promise<PromptResponse> {
    this.#said = [];
    for (let prompt = first, restarts = 0; ; restarts++) {
      this.#refusal = undefined;
      const response = await program.prompt(prompt);
      const isCutShort = ["cancelled", "end_turn"].includes(response.stopReason) && this.#refusal;
      if (!isCutShort || this.#ending.signal.aborted) return response;
      if (restarts >= MOST_RESTARTS) {
        throw new AgentServeError("model_failed", `The engine kept stopping at what it was refused. ${this.#refusal}`);
      }
      const text = `That was refused. ${this.#refusal} Do not try it again. Go on without it, and say what is left undone.`;
      prompt = [{ type: "text", text }];
      this.#said = [];
    }
  }

  async #start(signal: AbortSignal): Promise<EngineProgram> {
    const { project } = this.#call.roster;
    const { system: instruction, tools: lent } = this.#request;
    // Some engines show their model the tools of a server only once it searches for them.
    const note = `You have these tools on the MCP server "${LENT_SERVER}": ${lent.map(({ name }) => name).join(", ")}.`;
    const system = lent.length > 0 ? `${instruction}\n\n${note}` : instruction;
    const card = this.#workspace === undefined ? undefined : this.#card;
    // No request says that it is for a search of the web, so nobody could be asked about one.
    const tools = (card?.engineTools ?? []).filter((tool) => tool !== "web_search" || !this.#needsApproval([tool]));
    const runsFreely =
      tools.includes("execute") && card?.commandRules.length === 0 && !this.#needsApproval(["execute"]);
    const tempFolder = async (): Promise<string> => {
      this.#tempFolder ??= await mkdtemp(join(tmpdir(), "agent-serve-engine-"));
      return this.#tempFolder;
    };
    const cwd = this.#workspace ?? (await tempFolder());
    const launch = await launchOf(this.#name, { tools, runsFreely }, project, tempFolder);
    this.#launch = launch;
    if (lent.length > 0) {
      this.#lent = await lendTools({ tools: () => this.#request.tools, call: (...args) => this.#lentCall(...args) });
    }
    signal.throwIfAborted();
    const program = new EngineProgram(
      this.#name,
      { ...launch, cwd },
      {
        onUpdate: (update) => this.#hear(update),
        onExcess: (limit) => this.#exceed(limit),
        isAllowed: (call) => this.#isAllowed(call).catch(() => false),
      },
    );
    this.#program = program;
    const { promptCapabilities, mcpCapabilities, sessionCapabilities } = await untilAborted(
      program.initialize(),
      signal,
    );
    this.#takesImages = promptCapabilities?.image === true;
    const takesInstruction = Boolean(sessionCapabilities?.systemPrompt);
    this.#instruction = takesInstruction ? undefined : system;
    const servers = this.#lent ? [this.#lent.entry(mcpCapabilities?.http === true)] : [];
    await untilAborted(program.openSession(servers, takesInstruction ? system.trim() : undefined), signal);
    return program;
  }

  #lentCall(name: string, args: JsonObject, abandoned: AbortSignal): Promise<Result> {
    if (this.#unreported.length >= MOST_WAITING_CALLS) throw new Error("Too many calls are waiting.");
    this.#isInterrupted = true;
    return new Promise((answer) => {
      this.#unreported.push({ call: { id: newCallId(), name, arguments: args }, abandoned, answer });
      this.#wake();
    });
  }

  #hear(update: SessionUpdate): void {
    if (this.#ending.signal.aborted) return;
    switch (update.sessionUpdate) {
      case "agent_message_chunk":
        this.#say(plainBlock(update.content));
        return;
      case "agent_thought_chunk":
        if (update.content.type === "text") this.#request.onDelta?.({ type: "thought", text: update.content.text });
        return;
      case "tool_call":
      case "tool_call_update": {
        if (update.sessionUpdate === "tool_call") this.#isInterrupted = true;
        const action = this.#actions.note(update, this.#call);
        if (action.begun || !isLent(action.told, this.#request.tools)) this.#actions.show(action, this.#call);
        return;
      }
      case "plan":
        if (this.#isOneTooMany()) return;
        this.#call.run.plan(update.entries.map(({ content, status }) => ({ content, status })));
        return;
      default:
    }
  }

  #isOneTooMany(): boolean {
    if (++this.#plansAndRequests <= MOST_PLANS_AND_REQUESTS) return false;
    this.#exceed(`${MOST_PLANS_AND_REQUESTS} plans and permission requests`);
    return true;
  }

  #exceed(limit: string): void {
    if (this.#ending.signal.aborted) return;
    this.#ending.abort(new AgentServeError("limit_reached", `The engine wrote more than ${limit} in one turn.`));
  }

  #say(block: Block): void {
    this.#saidChars += block.type === "text" ? block.text.length : JSON.stringify(block).length;
    if (this.#saidChars > MOST_ANSWER_CHARS) {
      this.#exceed(`${MOST_ANSWER_CHARS} characters`);
      return;
    }
    if (this.#isInterrupted && !isBlank([block])) {
      if (this.#said.splice(0).length > 0) this.#request.onDelta?.({ type: "text", text: "\n\n" });
      this.#isInterrupted = false;
    }
    if (!isBlank([block])) this.#refusal = undefined;
    const last = this.#said.at(-1);
    if (block.type === "text" && last?.type === "text") last.text += block.text;
    else this.#said.push(block);
    if (block.type === "text") this.#request.onDelta?.(block);
  }

  async #isAllowed(asked: ToolCallUpdate): Promise<boolean> {
    if (this.#ending.signal.aborted || this.#isOneTooMany()) return false;
    const [call, card] = [this.#call, this.#card];
    const action = this.#actions.note(asked, call);
    const { told } = action;
    if (!action.begun && isLent(told, this.#request.tools)) return true;
    const stepId = await this.#actions.begin(action, call);
    if (stepId === undefined) return false;
    const verdict = await judge(told, card, this.#workspace, call.roster.project);
    let refusal = "refusal" in verdict ? verdict.refusal : this.#launch?.objection?.(told);
    if (card && !refusal && "tools" in verdict && verdict.tools[0]) {
      const tool = { name: verdict.tools[0], source: ENGINE_SOURCE };
      const request = { id: told.toolCallId, name: tool.name, arguments: argumentsOf(told) };
      const isGuarded = matcher(card.approve);
      const place = { card, call, isGuarded: verdict.tools.some(isGuarded) };
      if (!(await isApproved(tool, request, `${stepId}.approval`, place))) refusal = "The user did not approve it.";
    }
    if (refusal) action.end?.({ content: textBlocks(`Refused. ${refusal}`), isError: true });
    this.#refusal = refusal;
    return refusal === undefined;
  }

  #needsApproval(tools: readonly string[]): boolean {
    return this.#call.run.started.approveAll === true || tools.some(matcher(this.#card?.approve ?? []));
  }
}

/** Engines differ in whether the input includes what was cached, but not in the total. */
function usageOf(usage: NonNullable<PromptResponse["usage"]>): Usage {
  const { totalTokens, inputTokens, outputTokens, cachedReadTokens, cachedWriteTokens } = usage;
  return {
    inputTokens: Math.max(inputTokens, totalTokens - outputTokens),
    outputTokens,
    ...(cachedReadTokens && { cachedTokens: cachedReadTokens }),
    ...(cachedWriteTokens && { cacheWriteTokens: cachedWriteTokens }),
  };
}
