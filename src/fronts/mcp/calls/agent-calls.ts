import { type InputRequests, MissingRequiredClientCapabilityError } from "@modelcontextprotocol/server";
import { AgentServeError, hasCode } from "../../../base/errors.ts";
import { isJsonObject, type JsonObject } from "../../../base/json.ts";
import type { AgentInfo, Caller, Harness, Principal, RunHandle, RunRequest } from "../../../harness/harness.ts";
import { textBlocks } from "../../../messages/messages.ts";
import { needsApprover, type RunResult } from "../../../run/record.ts";
import type { RunEvent, RunView } from "../../../run/view.ts";
import { type CallResult, isToolResult, type McpCall } from "./call.ts";
import { answerElicitation, canAsk } from "./questions.ts";
import { finishedResult, type Vocabulary, viewResult } from "./results.ts";
import { dismiss, type RelayEnd, type RelayedRun, RunRelay } from "./run-relay.ts";
import { CLIENT_PATIENCE_MS, Samples } from "./samples.ts";

interface StartedRun extends RelayedRun, RunHandle {
  listener?: RunRelay | undefined;
  /** What a model last missed in the client, and the words in which it failed. */
  lack?: { readonly capabilities: JsonObject; readonly reason: string };
}

type RunIdentity = Pick<RunView, "id" | "agent" | "conversationId">;

/** When a run that other replicas may look for is stored. */
export const STORE_AFTER_MS = 1000;

/** Turns tool calls into runs. It knows no server object, so any server's tool can use it. Refusals reject. */
export class AgentCalls {
  readonly #harness: Harness;
  readonly #detachAfterSeconds: number | undefined;
  /** The unfinished runs that began here. */
  readonly #started = new Map<string, StartedRun>();
  #closed = false;

  constructor(harness: Harness, detachAfterSeconds?: number) {
    this.#harness = harness;
    this.#detachAfterSeconds = detachAfterSeconds;
  }

  /** Text in the place of arguments is the user's message as it is. */
  async call(agent: AgentInfo, args: JsonObject | string, call: McpCall, words: Vocabulary): Promise<CallResult> {
    const seconds = this.#detachAfterSeconds;
    let run: RunIdentity;
    let outcome: RelayEnd;
    if (call.retry) {
      run = await this.#harness.runs.peek(call.retry.runId, call.principal);
      if (run.agent !== agent.name) throw new AgentServeError("unknown_run", "That run belongs to another tool.");
      outcome = await this.#follow(run.id, call, words, seconds);
    } else {
      const started = await this.#start(agent, args, call, words, call.origin);
      run = { id: started.id, agent: agent.name, conversationId: started.conversationId };
      started.listener = new RunRelay(this.#harness.runs, started, call, { seconds, canLeave: !!words.runTools });
      // If that fails, the call only stays tied to this replica.
      const storing = call.origin && setTimeout(() => started.tryDetach(), STORE_AFTER_MS);
      outcome = await started.listener.outcome;
      clearTimeout(storing);
      if (call.namesLacks && outcome.type === "finished") throwIfFailedForLack(started, outcome.result);
    }
    if (outcome.type === "finished") return finishedResult(run, outcome.result, words);
    // When the server stops, the harness hands stored runs over and cancels the others.
    if (outcome.type === "abandoned" && !this.#closed) await this.#harness.runs.cancel(run.id, call.principal);
    const result = await this.#leave(run.id, outcome, call, words);
    // Strict clients refuse a success that lacks the structured content which the tool promised.
    return agent.outputSchema && isToolResult(result) && result.structuredContent === undefined
      ? { ...result, isError: true }
      : result;
  }

  /** Starts a run that outlives the call, and gives its id once it is stored. */
  async detach(agent: AgentInfo, args: JsonObject, call: McpCall, words: Vocabulary): Promise<string> {
    const run = await this.#start(agent, args, call, words, { data: { client: call.client } });
    await run.detach();
    return run.id;
  }

  /** Waits for a run that an earlier call left. `answered` is a question that the caller has just answered. */
  async revisit(id: string, call: McpCall, words: Vocabulary, seconds: number, answered?: string): Promise<CallResult> {
    return this.#leave(id, await this.#follow(id, call, words, seconds, answered), call, words);
  }

  samplesOf(runId: string): Samples | undefined {
    return this.#started.get(runId)?.samples;
  }

  /** Hands a 2026 client's responses to the run, and gives the keys of those taken. The rest are asked again. */
  async respond(runId: string, principal: Principal, responses: JsonObject): Promise<Set<string>> {
    const { runs } = this.#harness;
    const open = new Set((await runs.peek(runId, principal)).questions.map(({ id }) => id));
    const taken = new Set<string>();
    for (const [key, response] of Object.entries(responses)) {
      if (isJsonObject(response)) this.samplesOf(runId)?.open.get(key)?.settle(response);
      if (!open.has(key)) continue;
      try {
        await answerElicitation(runs, { runId, questionId: key, principal }, response);
        taken.add(key);
      } catch (error) {
        if (!hasCode(error, "invalid_input") && !hasCode(error, "not_waiting")) throw error;
      }
    }
    return taken;
  }

  close(): void {
    this.#closed = true;
  }

  async #start(
    agent: AgentInfo,
    args: JsonObject | string,
    call: McpCall,
    words: Vocabulary,
    origin: Pick<RunRequest, "key" | "data"> | undefined,
  ): Promise<StartedRun> {
    const { client, principal, instance, trace, clientWorkspace } = call;
    const samples = client.sampling ? new Samples() : undefined;
    const onEvent = (event: RunEvent): boolean => {
      const isSeen = started.listener?.onEvent(event) ?? false;
      if (event.type === "finished") this.#started.delete(run.id);
      if (event.type !== "question" || words.runTools || needsApprover(event.question)) return isSeen;
      // With no tool by which to come back to the run, an unanswered question would hold its conversation for days.
      const giveUp = (): void => dismiss(this.#harness.runs, run.id, event.question.id, call);
      setTimeout(giveUp, canAsk(client, event.question) ? CLIENT_PATIENCE_MS : 0).unref();
      return isSeen;
    };
    const onLack: Caller["onLack"] = (capabilities, reason) => {
      started.lack = { capabilities, reason };
    };
    const run = await this.#harness.run({
      agent: agent.name,
      input: typeof args === "string" ? { content: textBlocks(args) } : { arguments: args },
      front: "mcp",
      isLocal: call.isLocal,
      caller: {
        ...call.caller,
        onLack,
        ...(samples && { sample: samples.sample, samplesWithTools: client.samplingTools }),
      },
      principal,
      instance,
      trace,
      clientWorkspace,
      embedsFiles: call.embedsFiles,
      ...origin,
      revisits: words.runTools !== undefined,
      onEvent,
    });
    const started: StartedRun = { ...run, samples };
    this.#started.set(run.id, started);
    return started;
  }

  async #follow(id: string, call: McpCall, words: Vocabulary, seconds?: number, replied?: string): Promise<RelayEnd> {
    const { runs } = this.#harness;
    const answered = await this.respond(id, call.principal, call.retry?.responses ?? {});
    if (replied !== undefined) answered.add(replied);
    const run = this.#started.get(id) ?? { id };
    const relay = new RunRelay(runs, run, call, { seconds, answered, canLeave: !!words.runTools });
    const left = new AbortController();
    const followed = runs.follow(id, call.principal, (event) => relay.onEvent(event), left.signal);
    try {
      return await Promise.race([relay.outcome, followed.then(() => relay.outcome)]);
    } finally {
      relay.end({ type: "abandoned" });
      left.abort();
    }
  }

  async #leave(id: string, outcome: RelayEnd, { principal, origin }: McpCall, words: Vocabulary): Promise<CallResult> {
    // The harness itself stores a run that waits for a person.
    const mayOutliveCall = this.#detachAfterSeconds !== undefined || origin !== undefined;
    if (mayOutliveCall && outcome.type !== "abandoned") await this.#started.get(id)?.detach();
    if (outcome.type !== "input") return viewResult(await this.#harness.runs.get(id, principal), words);
    // The id needs no signature: it cannot be guessed, and to another principal it does not exist.
    return { resultType: "input_required", inputRequests: outcome.requests as InputRequests, requestState: id };
  }
}

/** A run can outlive a lack, through a fallback or a parent agent, and then fail for another cause. */
function throwIfFailedForLack({ lack }: StartedRun, { error }: RunResult): void {
  if (!lack || !error?.message.includes(lack.reason)) return;
  throw new MissingRequiredClientCapabilityError({ requiredCapabilities: lack.capabilities }, error.message);
}
