import { type AssistantMessage, type Message, type ToolCall, textBlocks, textOf } from "../../messages/messages.ts";
import type { ModelReply, ModelRequest } from "../model.ts";
import { assistantMessage, newCallId } from "../reply-parts.ts";
import { mendArguments } from "./arguments.ts";
import { DeltaFilter } from "./delta-filter.ts";
import { RequestForms, wellFormedRequest } from "./request-forms.ts";
import { callsInText } from "./text-calls.ts";
import { splitThoughts } from "./thoughts.ts";
import { mendName } from "./tool-name.ts";

/** A count below this is no window, but a gateway's stand-in. */
const SMALLEST_WINDOW = 250;
/** Text has about 4 characters in a token. Hardly any has more than these. */
const SPARSEST = 8;
const SPARSEST_AT_A_WINDOW = 5;

type Attempt = (request: ModelRequest) => Promise<Omit<ModelReply, "model">>;

/**
 * The layer that every real model passes through, whatever its wire. It mends the slips that have one reading. For
 * the others it leaves a mark (`malformed`, `slip`, a name that no tool has), by which the agent tells the model.
 */
export function mending(attempt: Attempt, warn: (message: string) => void): Attempt {
  const forms = new RequestForms(warn);
  /** A chat template that opens the thoughts itself does so in every reply. */
  let startsInThought = false;
  let warnedOfCut = false;

  return async (request) => {
    const filter = request.onDelta && new DeltaFilter(request, startsInThought);
    const watched = filter ? { ...request, onDelta: filter.take, onRetry: filter.restart } : request;
    const reply = await forms.negotiate(wellFormedRequest(watched), attempt);

    const cut = cutPromptWarning(request, reply.usage.inputTokens);
    if (cut) request.onProgress?.(cut);
    if (cut && !warnedOfCut) warn(cut);
    warnedOfCut ||= cut !== undefined;

    const written = textOf(reply.message.content);
    const { answer, unopened } = splitThoughts(written);
    startsInThought = unopened;
    const found = reply.cutOff ? undefined : callsInText(answer, request);
    const ownCalls = reply.message.toolCalls ?? [];
    const text = found && "calls" in found ? found.text : answer;
    // Some servers parse a call and leave its text in as well.
    const calls = ownCalls.length === 0 && found && "calls" in found ? found.calls : ownCalls;
    filter?.end(text, calls.length > 0);
    const slip = found && "slip" in found ? found.slip : request.toolChoice && "no_call";
    return {
      ...reply,
      message: rebuilt(reply.message, text === written ? undefined : text, mendCalls(calls, reply.message, request)),
      ...(slip && calls.length === 0 && { slip }),
    };
  };
}

function mendCalls(calls: readonly ToolCall[], { opaque }: AssistantMessage, request: ModelRequest): ToolCall[] {
  if (calls.length === 0) return [];
  const used = new Set(request.messages.flatMap(callIdsOf));
  return calls.map((call) => {
    const { name, tool } = mendName(call.name, request.tools);
    // A server that numbers each reply's calls afresh leaves a history that others refuse. A signed id has to stay.
    const isTaken = used.has(call.id) && !JSON.stringify(opaque ?? {}).includes(JSON.stringify(call.id));
    return mendArguments({ ...call, id: isTaken ? newCallId() : call.id, name }, tool?.inputSchema);
  });
}

function callIdsOf(message: Message): string[] {
  return message.role === "tool" ? [message.callId] : [];
}

function rebuilt(message: AssistantMessage, text: string | undefined, calls: readonly ToolCall[]): AssistantMessage {
  const media = message.content.filter((block) => block.type !== "text");
  const content = text === undefined ? message.content : [...(text ? textBlocks(text) : []), ...media];
  return { ...message, ...assistantMessage("", calls, content) };
}

/** A warning, if the provider counted far fewer tokens than it was sent. It is only a hint, as gateways miscount. */
function cutPromptWarning({ system, messages }: ModelRequest, counted: number): string | undefined {
  if (counted < SMALLEST_WINDOW) return undefined;
  const isAtWindow = counted > 2000 && Math.abs(counted - 2 ** Math.round(Math.log2(counted))) <= 8;
  const most = counted * (isAtWindow ? SPARSEST_AT_A_WINDOW : SPARSEST);
  const texts = [system, ...messages.map(({ content }) => textOf(content))];
  const lengthOf = (all: readonly string[]): number => all.reduce((sum, text) => sum + text.length, 0);
  const sent = lengthOf(texts);
  // Indentation and rules take few tokens.
  if (sent <= most || lengthOf(texts.map((text) => text.replace(/[\s=*#_-]{4,}/g, "    "))) <= most) return undefined;
  return `The prompt seems to have been cut: ${sent} characters were sent, and the server counted ${counted} tokens. Raise its context window (Ollama: OLLAMA_CONTEXT_LENGTH or num_ctx; llama.cpp: --ctx-size), and give that size as context_window in the provider's config block, so that histories are compacted to fit.`;
}
